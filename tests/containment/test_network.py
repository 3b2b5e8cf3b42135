"""What a Run can reach. Nothing is sent to a metadata address: its routes are read."""

import shlex
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from takosumi.runner.supervisor.folder import JobFolder
from tests.configuration.test_builds_and_actions import ALLOWED, action
from tests.containment.namespaces import (
    FAR,
    FAR6,
    GATEWAY,
    NAME,
    OFFICE,
    OFFICE6,
    WORKER,
    WORKER6,
    on_a_worker,
)
from tests.support import kills
from tests.support.programs import eventually
from tests.support.repository import shell, thing

METADATA = ["169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"]
TEAM = "https://takosumi.example.test"


def tries(*places):
    """A script that prints those that answer."""
    lines = (
        f"timeout 5 bash -c 'true > /dev/tcp/{place}' 2> /dev/null && echo {place}"
        for place in places
    )
    return "\n".join([*lines, "true"])


def routed(*addresses):
    """A script that prints those that have a way out. It only asks the kernel."""
    lines = (f"ip route get {a} 2> /dev/null | grep -q ' via ' && echo {a}" for a in addresses)
    return "\n".join([*lines, "true"])


@pytest.mark.slow
def test_a_run_reaches_other_hosts_and_nothing_of_the_worker(tmp_path):
    others = [f"{host}/8001" for host in (GATEWAY, FAR, FAR6, NAME)]
    own = ["127.0.0.1", "::1", WORKER, WORKER6, f"::ffff:{WORKER}", "0.0.0.0", "192.0.0.1"]
    script = tries(*others, *(f"{host}/8001" for host in own)) + "\n" + routed(FAR, *METADATA)

    assert on_a_worker(tmp_path, script).split() == [*others, FAR]


def test_a_profile_opens_ports_and_the_metadata_route_and_denies_ranges(tmp_path):
    places = [f"{host}/8001" for host in (FAR, FAR6, "127.0.0.1", OFFICE, OFFICE6, WORKER)]
    script = tries(*places, "127.0.0.1/8002") + "\n" + routed(*METADATA)
    denied = ["10.20.0.0/16", "10.20.0.0/24", "2001:db8:20::/48"]

    said = on_a_worker(
        tmp_path, script, loopback_ports=[8001], denied_networks=denied, ambient_credentials=True
    )

    assert said.split() == [*places[:3], *METADATA]


def test_a_run_cannot_change_its_routes_or_go_around_them(tmp_path):
    bound = (
        "use Socket; socket(S, PF_INET, SOCK_STREAM, 0); setsockopt(S, SOL_SOCKET, 25, 'run0');"
        "alarm 2; connect(S, sockaddr_in(8001, inet_aton($ARGV[0]))) and print qq($ARGV[0]\\n)"
    )
    script = "(ip route del 10.20.0.0/16; unshare -r ip route del 10.20.0.0/16) 2> /dev/null\n"
    script += f"for to in {FAR} {OFFICE} {WORKER}; do perl -e {shlex.quote(bound)} $to; done\n"

    said = on_a_worker(tmp_path, script + tries(f"{OFFICE}/8001"), denied_networks=["10.20.0.0/16"])

    assert said.split() == [FAR]


@pytest.mark.parametrize(
    ("worker", "reached"),
    [
        ({"personal": True}, [GATEWAY, FAR, "127.0.0.1", WORKER]),
        ({"network": "shared"}, [GATEWAY, FAR, "127.0.0.1", WORKER]),
        ({"routes": "ipv4"}, [GATEWAY, FAR]),
        ({"routes": "none"}, [GATEWAY]),
    ],
    ids=["personal", "shared", "no IPv6", "no default route"],
)
@pytest.mark.slow
def test_other_workers(tmp_path, worker, reached):
    script = tries(*(f"{host}/8002" for host in (GATEWAY, FAR, "127.0.0.1", WORKER)))

    assert on_a_worker(tmp_path, script, **worker).split() == [f"{h}/8002" for h in reached]


@pytest.mark.parametrize("routes", ["both", "ipv4", "none"])
@pytest.mark.slow
def test_an_open_port_is_open_on_both_loopback_addresses(tmp_path, routes):
    places = ["127.0.0.1/8001", "::1/8001"]
    said = on_a_worker(tmp_path, tries(*places, "::1/8002"), routes=routes, loopback_ports=[8001])

    assert said.split() == places


@pytest.mark.slow
def test_a_teams_server_keeps_its_loopback_from_builds_runs_and_actions(new_server, repository):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "ab"]
        opened, closed = (listener.getsockname()[1] for listener in listeners)
        profiles = {"opentofu-default": {"loopback_ports": [opened]}}
        server = new_server(config={"runner_profiles": profiles}, public_url=TEAM).start()
        api, script = (
            server.api(),
            tries(*(f"127.0.0.1/{p}" for p in (opened, closed, server.port))),
        )
        code = repository({"main.tf": thing("it", "1", shell("bash try.sh")), "try.sh": script})
        build = {"commands": [{"argv": ["bash", "try.sh"]}], "outputs": ["try.sh"]}
        api.set_policy(lifecycleActions=ALLOWED)
        after = action("try", "post_apply", "bash try.sh")

        run = api.apply(api.install(code, sourceBuild=build, lifecycleActions=[after]))

    log = api.log(run)
    assert (log.count("127.0.0.1/"), log.count(f"127.0.0.1/{opened}")) == (3, 3), log


@pytest.mark.slow
def test_each_run_has_a_backend_that_no_other_can_reach_and_leaves_no_pasta(
    api, server, repository
):
    gate = server.world / api.workspace.id
    wait = shell(f"readlink /proc/self/ns/net >> {gate}; until [ -e {gate}-go ]; do sleep .1; done")
    code = repository(thing("it", "1", wait))
    runs = [api.start_apply(api.install(code, name=name)) for name in "ab"]
    try:
        eventually(lambda: gate.exists() and gate.read_text().count("\n") == 2)
        folders = [JobFolder(server.job(run)) for run in runs]
        anchors = {str(pid) for f in folders for pid in kills.children(kills.supervisor(f))}
        pastas = [path for path in Path("/proc").glob("[0-9]*") if last_argument(path) in anchors]

        assert len({*gate.read_text().split(), str(Path("/proc/self/ns/net").readlink())}) == 3
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", folders[0].job().backend.port))
    finally:
        Path(f"{gate}-go").touch()

    assert [api.wait(run).status for run in runs] == ["succeeded"] * 2 and len(pastas) == 2
    eventually(lambda: not any(map(last_argument, pastas)), "pasta to end")


def last_argument(process):
    try:
        return (process / "cmdline").read_text().strip("\0").rpartition("\0")[2]
    except (OSError, ValueError):
        return ""


@pytest.mark.slow
def test_without_pasta_a_teams_server_refuses_runs_and_a_persons_warns(
    new_server, repository, tmp_path
):
    broken = tmp_path / "pasta"
    broken.write_text("#!/bin/sh\necho 'Failed to open() /dev/net/tun' >&2; exit 1\n")
    broken.chmod(0o755)
    profiles = {"runner_profiles": {"as-before": {"network": "shared"}}}
    team = new_server(config=profiles, pasta=broken, sandbox="auto", public_url=TEAM).start()
    alone, code = new_server(pasta=broken, sandbox="auto").start(), repository(thing("it"))
    api = team.api()

    body, once = api.install_body(code), {"Idempotency-Key": "first"}
    refusal = api.refused(409, "POST", f"{api.home}/install-plans", body, headers=once)
    assert "/dev/net/tun" in refusal.message and 'network = "shared"' in refusal.message
    assert api.deploy(code, runnerId="as-before").status == "active"
    assert "Runs are refused" in " ".join(team.command("doctor").stdout.split())

    assert alone.api().deploy(code).status == "active"
    assert "They share this machine's" in alone.log.read_text()
