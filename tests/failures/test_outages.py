"""What the server stores in is out of reach, or full, for a while."""

import os
import re
import signal
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import kills, programs
from tests.support.api import Api
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.repository import echo
from tests.support.server import TAKOSUMI


def complains(server, apply):
    """Until the server has tried, and failed, to carry on with this Run."""
    line = rf"will be tried again.* run_id={apply.run.id}"
    eventually(lambda: re.search(line, server.log.read_text()), "a failed attempt")


@pytest.mark.slow
def test_an_apply_waits_for_blob_storage_and_then_for_the_database(
    new_server, slow, repository, tmp_path
):
    (tmp_path / "postgres").mkdir()
    postgres = Postgres(tmp_path / "postgres")
    postgres.start()
    try:
        server = new_server(database_url=postgres.new_database()).start()
        first, second = slow(server).hold(), slow(server).hold()
        stored = first.api.deploy(repository(echo())).currentStateVersionId

        blobs, away = server.data / "blobs", server.data / "away"
        blobs.rename(away)
        blobs.touch()
        first.finish_unattended()
        complains(server, first)
        assert first.api.run(first.run.id).status == "running" and first.job.state_file.exists()
        assert first.api.request("GET", f"/state-versions/{stored}/state").status_code == 503
        blobs.unlink()
        away.rename(blobs)
        first.succeeds()

        postgres.stop()
        second.finish_unattended()
        complains(server, second)
        assert second.api.refused(503, "GET", f"/runs/{second.run.id}").message
        postgres.start()
        second.succeeds()
        assert second.api.plan(second.capsule, sync=False).hasChanges is False
    finally:
        postgres.stop()


@pytest.fixture
def small_disk(new_server):
    """A server whose data folder is a tmpfs."""
    # bubblewrap only provides the mount here. It does not nest everywhere.
    server = new_server(sandbox="none")
    server.data.mkdir()
    mount = ["--dev-bind", "/", "/", "--size", str(96 << 20), "--tmpfs", server.data]
    server.launcher = [programs.bubblewrap(), *mount, *TAKOSUMI]
    (pid,) = kills.children([server.start().process.pid])
    server.data = Path(f"/proc/{pid}/root{server.data}")
    yield server
    os.kill(pid, signal.SIGKILL)


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as filler:
        while filler.write(bytes(1 << 20)):
            pass


@pytest.mark.slow
def test_state_waits_in_memory_while_the_disk_is_full(small_disk, slow):
    server = small_disk
    token = tomllib.loads(next(server.folder.rglob("profile.toml")).read_text())["token"]
    api = Api(server.url, token).new_workspace()
    apply = slow(server, api).hold()

    fill(server.data / "filler")
    apply.release()
    eventually(lambda: not apply.job.sandbox_alive, "OpenTofu to give up")
    assert not apply.job.log_whole
    (server.data / "filler").unlink()

    assert apply.end() == ("failed", "apply_failed") and "disk was full" in apply.run.error
    assert apply.on_disk == apply.in_state and "b" in apply.in_state
    api.apply(api.plan(apply.capsule, sync=False))
    assert apply.on_disk == apply.in_state == "abc"
