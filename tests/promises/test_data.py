"""What a release stored opens, whole, in this version."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa

from takosumi.base.ids import now
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner import packed, tools
from takosumi.workflows.maintenance import old_snapshots
from tests.operating.services import services
from tests.promises.installation import SECRET
from tests.promises.releases import RELEASES
from tests.support import programs
from tests.support.api import Api, parse
from tests.support.programs import eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name),
]
FOR_EVER = {"log_days": 0, "plan_days": 0}


def unpack(release, folder, name="installation"):
    shutil.unpack_archive(release / f"{name}.tar.xz", folder)
    return parse((folder / "facts.json").read_text())


def as_far_as(old, new):
    """The new answer, without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


@pytest.fixture(params=["sqlite", "postgresql"])
def move(request, tmp_path):
    """Leaves a stopped server where it is, or moves its ledger to PostgreSQL."""

    def to_postgresql(server):
        server.env["TAKOSUMI_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        (tmp_path / "storage").mkdir()
        server.env["TAKOSUMI_STORAGE_URL"] = (tmp_path / "storage").as_uri()
        server.env["TAKOSUMI_MASTER_KEY"] = (server.data / "master.key").read_text()
        moved = server.command("admin", "migrate-store")
        assert moved.returncode == 0, moved.stderr

    return to_postgresql if request.param == "postgresql" else lambda server: None


def with_its_opentofu(server, facts):
    tools.install(f"opentofu={facts.opentofu}")
    server.env["XDG_CACHE_HOME"] = str(tools.install(tools.OPENTOFU).parents[2])


def replaces_the_server(api, plan):
    assert plan.status == "waiting_approval"
    assert plan.changes.replace == api.diff(plan).changes.replace == 1
    before = api.state(plan.capsuleId)
    capsule = api.capsule(api.apply(plan).capsuleId)
    assert api.outputs(capsule) == {"release": "v2"}
    kept, replaced = api.state(capsule.id).resources
    assert kept == before.resources[0] and replaced.instances[0].attributes.input.value == SECRET


def test_its_data_folder_opens_and_the_plan_that_waited_is_applied(release, new_server, move):
    server = new_server(config={"retention": FOR_EVER})
    with_its_opentofu(server, facts := unpack(release, server.folder))
    with closing(sqlite3.connect(server.data / "takosumi.db")) as db, db:
        # A plan lasts a week, so this one is made young again.
        renew = "UPDATE runs SET planned_at = datetime('now') || '.000000' WHERE id = ?"
        assert db.execute(renew, [facts.planId]).rowcount == 1
    move(server)
    api = Api(server.start("--no-worker").url, facts.token)

    for route, answer in facts.answers.items():
        assert as_far_as(answer, api.get(route)) == answer, route

    server.restart()
    queued = api.wait(api.run(facts.queuedId))
    assert (queued.status, queued.hasChanges) == ("succeeded", False)
    if facts.platform != programs.tofu().platform:
        pytest.skip(f"Its plan can be applied only on {facts.platform}.")
    replaces_the_server(api, api.run(facts.planId))


def test_the_apply_in_its_job_folder_is_committed_and_its_secret_stays_hidden(release, new_server):
    server = new_server(config={"retention": FOR_EVER})
    facts = unpack(release, server.folder, "job-folder")
    folder = server.data / "jobs" / facts.runId
    assert f"it is {SECRET}" in (folder / "events.jsonl").read_text()
    api = Api(server.start().url, facts.token)

    run = api.wait(api.run(facts.runId))

    assert run.status == "succeeded" and api.addresses(run.capsuleId) == {"terraform_data.it"}
    assert api.outputs(api.capsule(run.capsuleId)) == {"plain": "one"}
    assert "it is [REDACTED]" in api.log(run) and SECRET not in api.log(run)
    assert api.state(run.capsuleId).outputs.word.value == SECRET
    eventually(lambda: not folder.exists(), "the job folder to go")


def test_its_backup_is_restored_and_what_waited_is_planned_again(
    release, new_server, tmp_path, move
):
    server, facts = new_server(config={"retention": FOR_EVER}), unpack(release, tmp_path)

    key = tmp_path / "data/master.key"
    restored = server.command("admin", "restore", tmp_path / "backup.tar", "--key-file", key)

    assert restored.returncode == 0, restored.stderr
    move(server)
    api = Api(server.start().url, facts.token)
    states = {route: state for route, state in facts.answers.items() if route.endswith("/state")}
    assert len(states) == 3 and {route: api.get(route) for route in states} == states
    waited = api.run(facts.planId)
    assert waited.status == "expired"  # it may have been applied since the backup was made
    again = api.plan(api.capsule(waited.capsuleId), sync=False)
    assert again.resolvedCommit == waited.resolvedCommit
    replaces_the_server(api, again)


def test_its_snapshots_that_are_deployed_outlive_retention_and_can_be_compared(release, tmp_path):
    unpack(release, tmp_path)
    s = services(tmp_path / "data")
    with s.database.write() as db:
        assert old_snapshots.expire_some(db, now() + timedelta(days=1), 100)
        deployed = sa.select(StateVersionRow.source_snapshot_id)
        rows = db.all(sa.select(SnapshotRow).where(SnapshotRow.id.in_(deployed)))

    assert rows and not any(row.files_removed for row in rows)
    for row in rows:
        with s.blobs.open(row.archive_ref) as stream:
            assert any(name.endswith(".tf") for name in packed.digests(stream))
