import base64
import os
import shutil
import signal
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from takosumi.base import keys
from takosumi.base.blobs import Blobs, open_store
from takosumi.base.errors import SetupError
from takosumi.base.settings import Settings
from takosumi.base.vault import Vault
from takosumi.ledger.tables.discards import DiscardRow
from takosumi.server import admin
from takosumi.server.backup import backup, restore
from takosumi.server.compose import open_database
from tests.support.api import Api
from tests.support.leaks import leaks_in
from tests.support.programs import eventually
from tests.support.repository import echo, shell, thing, variable

SECRET = "marker-2f9a6c01d7"


def said(result, code=0):
    text = " ".join((result.stdout + result.stderr).split())
    assert (result.returncode, "Traceback" in text) == (code, False), text
    return text


def same_person(api, server):
    there = Api(server.url, api.token)
    there.workspace, there.home = api.workspace, api.home
    return there


def deploy(api, repository):
    held = api.connect({"KEY": SECRET})
    reference = {"key": {"connectionId": held.id, "key": "KEY"}}
    code = repository(variable("key") + echo("length(var.key)"))
    return api.deploy(code, secretVariables=reference)


def new_key(path):
    path.write_bytes(base64.b64encode(os.urandom(32)))
    return path


@pytest.mark.slow
def test_a_live_server_is_backed_up_rotated_and_restored(new_server, repository, tmp_path):
    old, file = new_server().start(), tmp_path / "backup.tar"
    api, gate, starts = old.api(), old.world / "gate", old.world / "starts"
    capsule = deploy(api, repository)
    open_plan = api.plan(capsule, sync=False)
    api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})
    wait = shell(f"echo once >> {starts}; while [ ! -e {gate} ]; do sleep 0.05; done")
    busy = api.start_apply(api.install(repository(thing("it", "1", wait)), name="busy"))
    eventually(starts.exists)
    queued = api.post(f"/capsules/{busy.capsuleId}/plan").run
    first_key = (old.data / "master.key").read_text().strip()

    try:
        said(old.command("admin", "backup", file))
        assert "master.key.retired" in said(old.command("admin", "rotate-key")).replace(" ", "")
    finally:
        gate.touch()

    assert api.wait(busy).status == "succeeded"
    assert first_key not in (old.data / "master.key").read_text()
    assert not leaks_in({"backup": file.read_bytes()}, [SECRET, first_key, api.token])
    assert file.stat().st_mode & 0o777 == (old.data / "master.key").stat().st_mode & 0o777 == 0o600
    old.stop()
    assert "is not the key" in said(old.command("serve", TAKOSUMI_MASTER_KEY=first_key), 1)

    new = new_server(
        config={"runner_profiles": {"opentofu-default": {"writable_paths": [str(old.world)]}}}
    )
    said(new.command("admin", "restore", file, "--key-file", old.data / "master.key.retired"))
    api = same_person(api, new.start())

    assert api.outputs(capsule) == {"it": len(SECRET)}
    (stopped,) = api.events("capsule.auto_update_failed")
    assert stopped.metadata.reason == "restored_from_backup"
    assert api.capsule(capsule.id).autoUpdate is False
    assert "from a backup" in api.refused(409, "POST", f"/runs/{open_plan.id}/apply").message
    assert api.plan(capsule, sync=False).hasChanges is False
    assert api.wait(busy).errorCode == "interrupted"
    assert api.run(queued.id).status == "cancelled"
    assert starts.read_text() == "once\n"


@pytest.mark.slow
def test_postgresql_is_backed_up_live_and_restored_with_a_key_from_the_settings(
    new_server, repository, postgres, tmp_path
):
    first, second = new_key(tmp_path / "first"), new_key(tmp_path / "second")
    old = new_server(database_url=postgres.new_database(), master_key=first.read_text()).start()
    api, file = old.api(), tmp_path / "backup.tar"
    capsule = deploy(api, repository)
    live = Settings(
        data_dir=old.data,
        database_url=old.env["TAKOSUMI_DATABASE_URL"],
        master_key=first.read_text(),
    )

    with pytest.raises(SetupError, match="--new-key-file"):
        admin.rotate_key(live, None)
    with pytest.raises(SetupError, match="do not have the new key"):
        admin.rotate_key(live, second)
    backup(live, earlier := tmp_path / "earlier.tar")
    old.env["TAKOSUMI_MASTER_KEY"] = f"{second.read_text()},{first.read_text()}"
    old.restart()
    admin.rotate_key(live, second)
    api.apply(api.plan(capsule, sync=False))
    live = Settings(
        data_dir=old.data,
        database_url=old.env["TAKOSUMI_DATABASE_URL"],
        master_key=second.read_text(),
    )
    with pytest.raises(SetupError, match="lacks 2 of 2 states"):
        backup(live.model_copy(update={"data_dir": tmp_path / "elsewhere"}), file)
    backup(live, file)

    there = {"database_url": postgres.new_database(), "master_key": second.read_text()}
    new = new_server(**there)
    assert restore(Settings(data_dir=new.data, **there), file, None)
    restored = same_person(api, new.start())
    for route in (f"/capsules/{capsule.id}", f"{api.home}/runs", f"{api.home}/activity"):
        assert restored.get(route) == api.get(route)
    assert restored.plan(capsule, sync=False).hasChanges is False
    assert not (new.data / "master.key").exists()

    last = new_server(master_key=second.read_text())
    said(last.command("admin", "restore", earlier, "--key-file", old.data / "master.key.retired"))
    assert same_person(api, last.start()).outputs(capsule) == {"it": len(SECRET)}


@pytest.fixture
def small(tmp_path):
    """A data folder with one blob, and a backup of it."""
    settings = Settings(data_dir=tmp_path / "old")
    ref = blobs(settings).put("states", b"the state")
    with open_database(settings).write() as db:
        db.insert(DiscardRow, id=ref)  # the simplest row that names a blob
    backup(settings, tmp_path / "backup.tar")
    return settings, ref, tmp_path / "backup.tar"


def blobs(settings):
    database = open_database(settings)
    vault = Vault(lambda: keys.load_data_keys(database, settings))
    return Blobs(open_store(settings), vault, settings.scratch_dir)


def test_a_restore_that_cannot_work_says_why_and_changes_nothing(small, tmp_path):
    old, ref, file = small
    new, whole = Settings(data_dir=tmp_path / "new"), file.read_bytes()
    with tarfile.open(file) as archive:
        database, blob = (member.offset_data for member in archive.getmembers()[:2])

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    for content, target, key, cause in [
        (b"hello", new, old.key_file, "not a whole backup"),
        (whole[: blob + 10], new, old.key_file, "not a whole backup"),
        (flipped(database), new, old.key_file, "database in the backup is damaged"),
        (flipped(blob + 70), new, old.key_file, f"{ref} in the backup is damaged"),
        (whole, new, new_key(tmp_path / "other"), "is not the key"),
        (whole, new, tmp_path / "missing", "Cannot read the key file"),
        (whole, old, None, "already holds data"),
    ]:
        (tmp_path / "try.tar").write_bytes(content)
        with pytest.raises(SetupError, match=cause):
            restore(target, tmp_path / "try.tar", key)

    assert not new.data_dir.exists()
    with pytest.raises(SetupError, match="exists"):
        backup(old, file)
    with pytest.raises(SetupError, match="no Takosumi data"):
        backup(new, tmp_path / "second.tar")


@pytest.mark.slow
def test_a_blob_that_an_earlier_installation_left_does_not_spoil_a_backup(small, tmp_path):
    old, ref, _ = small
    (old.data_dir / "blobs" / "states" / "blob_0123").write_bytes(b"under another key")
    backup(old, tmp_path / "mixed.tar")
    new = Settings(data_dir=tmp_path / "new")

    assert restore(new, tmp_path / "mixed.tar", old.key_file)
    assert blobs(new).read(ref) == b"the state"


def test_data_without_its_key_is_never_given_a_new_one(small, tmp_path):
    old, ref, file = small
    new = Settings(data_dir=tmp_path / "new")

    assert restore(new, file, None) is False
    with pytest.raises(SetupError, match=r"master\.key\) is missing"):
        blobs(new)
    shutil.copy(old.key_file, new.key_file)
    assert blobs(new).read(ref) == b"the state"


def test_old_data_is_read_after_rotations_also_one_that_was_cut_short(small):
    settings, ref, _ = small
    running = blobs(settings)
    keys.add_master_key(settings, os.urandom(32))  # as far as a rotation gets before it commits

    for _ in range(2):
        assert blobs(settings).read(ref) == b"the state"
        admin.rotate_key(settings, None)

    assert running.read(blobs(settings).put("states", b"newer")) == b"newer"
    assert len(keys.master_keys(settings)) == 1
    with pytest.raises(SetupError, match="the one in use"):
        admin.rotate_key(settings, settings.key_file)


def test_a_backup_that_is_killed_leaves_nothing_beside_its_target(small, new_server, tmp_path):
    old, ref, _ = small
    (target := tmp_path / "backups").mkdir()
    with (old.data_dir / "blobs" / ref).open("ab") as blob:
        blob.truncate(1 << 33)  # sparse, and long to copy
    server = new_server(data_dir=old.data_dir)
    server.spawn("admin", "backup", target / "new.tar")

    def is_writing():
        held = Path(f"/proc/{server.process.pid}/fd").iterdir()
        with suppress(FileNotFoundError):  # it closed one meanwhile
            return any(os.path.realpath(path).startswith(str(target)) for path in held)

    eventually(is_writing)
    server.stop(signal.SIGKILL)

    assert list(target.iterdir()) == []
