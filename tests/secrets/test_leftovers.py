"""What module code leaves behind, or does to its supervisor. Every path is the test's own."""

import fcntl
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx2
import pytest

from takosumi.base import files
from takosumi.base.errors import Cancelled, Failure
from takosumi.runner import archive, sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor import process
from takosumi.runner.supervisor.backend import Backend, environment, free_address
from takosumi.runner.supervisor.folder import JobFolder
from takosumi.runner.tofu.state import empty_state, read_state
from takosumi.schemas import codec
from tests.support import programs
from tests.support.programs import eventually
from tests.support.snapshots import Snapshots

_AS_A_USER = """
import os, pathlib, tempfile
from takosumi.base import files
from takosumi.runner import archive
from takosumi.runner.supervisor.folder import Job, JobFolder, Step
from takosumi.runner.supervisor.main import Supervisor
from takosumi.runner.supervisor.process import Command
if os.getuid() == 0:  # no permission stops root
    os.setuid(65534)
work = pathlib.Path(tempfile.mkdtemp(dir="/tmp"))
{}
files.remove(work)
assert not work.exists()
"""


def as_a_user(script):
    return subprocess.check_output([sys.executable, "-c", _AS_A_USER.format(script)], text=True)


def test_a_link_is_seen_even_where_its_real_path_is_too_long_to_work_out(tmp_path):
    other, work, long = tmp_path / "other", tmp_path / "work", "d" * 250
    for folder in (other, work):
        folder.mkdir()
    (other / "errored.tfstate").write_text("marker")
    way = work
    for _ in range(17):  # past PATH_MAX, where `realpath` takes a link for a folder
        (way / long).mkdir()
        (way / "s").symlink_to(long)
        way /= "s"
    (way / "up").symlink_to(other.joinpath(*["x"] * 18))
    other.joinpath(*["x"] * 18).mkdir(parents=True)
    (work / "errored.tfstate").symlink_to("s/" * 17 + "up/" + "../" * 18 + "errored.tfstate")

    try:
        assert (work / "errored.tfstate").read_text() == "marker"
        assert archive.collect(work, "errored.tfstate", 100) is None
    finally:
        files.remove(work)


def test_a_long_chain_of_links_is_no_state(tmp_path):
    for number in range(1100):
        (tmp_path / str(number)).symlink_to(str(number + 1))

    assert archive.collect(tmp_path, "0", 100) is None


@pytest.mark.slow
def test_a_folder_that_is_locked_and_very_deep_gives_up_its_state_and_is_removed():
    script = """
state = work / "module/errored.tfstate"
state.parent.mkdir()
state.write_text("kept")
os.chdir(work)
for _ in range(1100):
    os.mkdir("deeper")
    os.chdir("deeper")
    os.chmod("..", 0o100)
for path in (state, state.parent, work):
    path.chmod(0)
print(archive.collect(work, "module/errored.tfstate", 100))
"""

    assert as_a_user(script) == "b'kept'\n"


def test_a_command_that_locks_its_log_is_still_stopped():
    script = """
folder = JobFolder(work / "job")
folder.create()
locking = "chmod 0 events.jsonl; ln -s cancelled stop; exec sleep 30"
step = Step(Command(["/bin/sh", "-c", locking], str(folder.path), {"PATH": os.defpath}))
Supervisor(folder, Job([step], True, time_limit=600, stop_grace=0, output_limit=1000)).run()
print(folder.exit().stopped, folder.exit().code < 0, folder.events_file.read_bytes())
"""

    assert as_a_user(script) == "cancelled True b''\n"


def test_a_build_that_asks_to_outlive_its_parent_has_ended_when_it_is_cancelled(tmp_path):
    work, lock = tmp_path / "work", tmp_path / "lock"
    work.mkdir()
    lock.touch()
    box = Sandbox(programs.tofu(), programs.bubblewrap())
    staying = "exec 3</takosumi/lock; flock 3; touch ready; exec sleep 30"
    argv = ["setpriv", "--pdeathsig", "clear", "sh", "-c", staying]
    command = box.command(work, argv, network=True, read_only={"lock": lock})

    with pytest.raises(Cancelled):
        sandbox.run(command, tmp_path / "scratch", cancelled=(work / "ready").exists)

    assert not files.is_locked(lock)


def test_a_sandbox_that_drops_the_lock_on_its_log_is_not_taken_for_ended(tmp_path):
    folder, box = JobFolder(tmp_path / "job"), Sandbox(programs.tofu(), programs.bubblewrap())
    folder.create()
    argv = ["sh", "-c", "flock -u 2; touch ready; exec sleep 600"]
    command = box.command(folder.work, argv, network=True)
    with folder.events_file.open("ab") as log:  # as a supervisor that then dies
        fcntl.flock(log, fcntl.LOCK_SH)
        child = process.spawn(command, log, log, folder.process_file)
    try:
        eventually((folder.work / "ready").exists)

        folder.end_sandbox(grace=0)

        assert child.wait(60) == 128 + signal.SIGKILL
    finally:
        if child.poll() is None:
            process.send(folder.process_file, signal.SIGKILL)


def test_callers_without_the_password_cannot_use_up_the_state_backend(tmp_path):
    (tmp_path / "base.tfstate").write_text("kept")
    place = free_address()
    with Backend(JobFolder(tmp_path), False, place) as backend, ExitStack() as stack:
        stack.callback(backend.shutdown)
        address, *auth = environment(place).values()
        idle = []
        for _ in range(100):
            idle.append(stack.enter_context(socket.create_connection(backend.server_address, 60)))

        assert idle[0].recv(1) == b""
        assert httpx2.get(address, auth=tuple(auth), trust_env=False, timeout=60).text == "kept"


@pytest.mark.parametrize(
    "odd",
    [
        {"serial": 2**63},
        {"lineage": "a\0b"},
        {"outputs": {"deep": {"value": codec.loads("[" * 300 + "]" * 300)}}},
    ],
)
def test_a_state_that_the_ledger_could_not_record_is_unreadable(odd):
    with pytest.raises(ValueError, match=r"serial|lineage|nested"):
        read_state(codec.dumps(codec.loads(empty_state()) | odd))


def test_a_commit_that_names_a_path_as_both_file_and_link_is_refused(repository, tmp_path):
    code = repository({"a": str(tmp_path / "absent")})
    blob = bytes.fromhex(code.git("rev-parse", "HEAD:a"))
    (tmp_path / "tree").write_bytes(b"100644 a\0" + blob + b"120000 a\0" + blob)
    tree = code.git("hash-object", "-w", "--literally", "-t", "tree", tmp_path / "tree")
    code.git("update-ref", "HEAD", code.git("commit-tree", "-m", "Twice", tree))

    with pytest.raises(Failure, match="'a' twice"):
        Snapshots(code).take()
