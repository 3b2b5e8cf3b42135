"""What module code can see. Every path tried here belongs to the test's own server."""

import socket
from pathlib import Path

import pytest

from takosumi.base.settings import Limits, RunnerProfile
from takosumi.runner import archive, sandbox
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.module import scan_module
from tests.support import programs
from tests.support.programs import eventually
from tests.support.repository import Link, block, output, shell, thing, variable
from tests.support.snapshots import Snapshots


def box(hidden=(), **profile):
    return Sandbox(programs.tofu(), programs.bubblewrap(), hidden, RunnerProfile(**profile))


def sh(box, tmp_path, script, network=True):
    (tmp_path / "work").mkdir(exist_ok=True)
    command = box.command(tmp_path / "work", ["/bin/bash", "-c", script], network=network)
    return sandbox.run(command, tmp_path / "scratch").stdout.decode()


@pytest.mark.slow
def test_a_module_sees_neither_the_data_folder_nor_another_job(api, server, repository):
    gate, report = (server.world / f"{api.workspace.id}-{name}" for name in ("gate", "report"))
    wait = shell(f"touch {gate}-waiting; while [ ! -e {gate} ]; do sleep 0.05; done")
    other = api.start_apply(api.install(repository(thing("it", "1", wait)), name="other"))
    eventually(Path(f"{gate}-waiting").exists)
    paths = {
        "key": server.data / "master.key",
        "database": server.data / "takosumi.db",
        "settings": server.folder / "server.toml",
        "other_job": next(server.job(other).rglob("main.tf")),
        "server": Path(f"/proc/{server.process.pid}/environ"),
        "allowed": Path(f"{gate}-waiting"),
    }
    assert all(path.exists() for path in paths.values())
    looks = "".join(output(name, f'fileexists("{path}")') for name, path in paths.items())
    looking = shell(f"(env; cat /proc/[0-9]*/comm) > {report}")

    try:
        capsule = api.deploy(repository(looks + thing("it", "1", looking)))
    finally:
        gate.touch()

    assert [name for name, seen in api.outputs(capsule).items() if seen] == ["allowed"]
    lines = report.read_text().splitlines()
    assert "AWS_EC2_METADATA_DISABLED=true" in lines
    assert lines.count("tofu") == 1
    assert not [line for line in lines if line.startswith(("TAKOSUMI_", "python"))]
    assert api.wait(other).status == "succeeded"


def test_a_scan_cannot_read_the_machines_files(tmp_path):
    key, source = tmp_path / "master.key", tmp_path / "source"
    key.write_text("./marker")
    source.mkdir()
    (source / "main.tf").write_text(block('module "m"', source=f'file("{key}")'))

    def scan(box):
        return scan_module(box, source, ".", tmp_path / "scratch").model_dump_json()

    assert "./marker" in scan(Sandbox(programs.tofu(), None))
    assert "./marker" not in scan(box(read_only_paths=[tmp_path]))


def test_the_data_folder_stays_hidden_inside_a_folder_that_is_shared(tmp_path):
    shared = tmp_path / "shared"
    (shared / "data").mkdir(parents=True)
    for name in ("data/master.key", "server.toml", "notes"):
        (shared / name).write_text(f"{name}\n")
    (tmp_path / "link").symlink_to(shared)
    made = box([shared / "data", shared / "server.toml"], read_only_paths=[shared])
    made.profile.read_only_paths.append(tmp_path / "link")  # as /lib leads into /usr
    script = (
        "for top in {}; do cd $top; cat data/* server.toml notes; touch new && echo wrote; done"
    )

    assert sh(made, tmp_path, script.format(f"{shared} {tmp_path}/link")) == "notes\nnotes\n"


def test_a_scan_has_no_network_and_a_run_has(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f"true > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo reached"

        assert sh(box(), tmp_path, script, network=False) == ""
        assert sh(box(), tmp_path, script) == "reached\n"


def test_a_command_inherits_no_descriptor_but_the_standard_three(tmp_path):
    assert sh(box(), tmp_path, "ls /proc/2/fd; true").split() == ["0", "1", "2"]


def test_a_link_left_by_one_command_opens_nothing_to_the_next(tmp_path):
    private = tmp_path / "private"
    (private / "modules").mkdir(parents=True)
    (private / "modules/key").write_text("marker")
    swap = f"cd /takosumi/work; mv tmp old; ln -s {private} tmp; ln -s {private} data"

    assert sh(box(), tmp_path, f"{swap}; echo swapped") == "swapped\n"
    assert sh(box(), tmp_path, "cat /tmp/modules/key; touch /tmp/new && echo wrote") == "wrote\n"
    archive.pack_changes(tmp_path / "work", {}, tmp_path / "kept.tar", Limits())

    assert b"marker" not in (tmp_path / "kept.tar").read_bytes()
    assert not (private / "new").exists()


def test_a_link_that_climbs_out_of_the_path_and_back_stays_in_the_snapshot(repository):
    files = {"ops/all/common.tf": variable("shared"), "ops/all/also": Link("../../ops/all")}
    files["ops/prod/common.tf"] = Link("../../ops/all/also/common.tf")

    snapshot = Snapshots(repository(files)).take("ops")

    unpacked = snapshot.folder / "files"
    assert (unpacked / "prod/common.tf").resolve() == unpacked / "all/common.tf"
    assert [item.name for item in snapshot.graph("prod").root.variables] == ["shared"]
