"""A Run that takes too much of the worker is stopped, and its neighbours go on."""

import os
import signal
import tomllib
from pathlib import Path

import pytest

from takosumi.runner.supervisor.folder import JobFolder
from tests.failures.test_outages import fill
from tests.support import kills
from tests.support.api import Api, key
from tests.support.programs import eventually
from tests.support.repository import block, echo, shell, thing
from tests.support.server import TAKOSUMI

pytestmark = pytest.mark.slow
GREEDY = {
    "memory_limit": "perl -e '$x = q(a); $x x= 7e8; sleep 600'",
    "process_limit": "for n in $(seq 200); do sleep 600 & done; wait",
}


def after_one_resource(script):
    return thing("first") + thing("greedy", "terraform_data.first.id", shell(script))


def test_past_a_limit_a_run_is_stopped_with_its_state_and_the_cause(new_server, repository):
    limits = {"memory_limit": "500MiB", "process_limit": 100}
    api = new_server(config={"runner_profiles": {"opentofu-default": limits}}).start().api()

    forks = "perl -e '$x = q(a); $x x= 1e8; fork; fork; fork; sleep 1; 1 while wait > 0'"
    assert api.deploy(repository(after_one_resource(forks))).status == "active"

    for limit, script in GREEDY.items():
        code = repository(after_one_resource(script))
        run = api.apply(api.install(code, name=limit[:6], source={"name": limit[:6]}), "failed")

        assert run.errorCode == limit and limit in run.error
        assert "terraform_data.first" in api.addresses(run.capsuleId)
        assert not run.get("needsAcknowledgement")


@pytest.fixture
def small_disk(new_server):
    server = new_server()
    server.data.mkdir()
    mount = 'mount -t tmpfs -o size=200m,mode=700 small "$0" && exec "$@"'
    own = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount]
    plain = ["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]
    server.launcher = [*own, server.data, *plain, *TAKOSUMI]
    server.data = Path(f"/proc/{server.start().process.pid}/root{server.data}")
    token = tomllib.loads(next(server.folder.rglob("profile.toml")).read_text())["token"]
    return server, Api(server.url, token)


def test_a_run_is_still_found_out_once_the_disk_is_quite_full(tmp_path):
    folder = JobFolder(tmp_path)
    folder.started_file.write_text("boot")
    os.utime(folder.started_file, (1, 1))

    folder.distrust_log()

    assert folder.started_file.stat().st_mtime == 1 and not folder.log_whole


def test_the_run_that_fills_the_disk_is_stopped_and_no_other(small_disk, repository):
    server, api = small_disk
    gate = server.world / "go"
    waits = echo('"one"', shell(f"echo waiting; until [ -e {gate} ]; do sleep 0.1; done"))
    neighbour = api.start_apply(api.new_workspace().install(repository(waits)))
    eventually(lambda: "waiting" in api.log(neighbour))

    try:
        for script in (
            "cat /dev/zero > /tmp/all; sleep 600",
            "for n in $(seq 999); do head -c 1000000 /dev/zero > /var/tmp/$n; done; sleep 600",
            "cat /dev/zero > /dev/shm/all",
            "cat /dev/zero > in-the-checkout",
            "mkdir small; cd small; cat /dev/zero | split -b 40k -a 5",
        ):
            plan = api.new_workspace().install(repository(after_one_resource(script)))
            run = api.apply(plan, "failed")
            assert run.errorCode == "disk_limit", (script, run.error)
            assert "terraform_data.first" in api.addresses(run.capsuleId)
            eventually(lambda: not server.job(run).exists())  # noqa: B023
    finally:
        gate.touch()
    assert api.wait(neighbour).status == "succeeded"

    def readiness():
        return api.http.get(f"{server.url}/readyz")

    assert readiness().status_code == 200
    fill(server.data / "someone-elses")
    eventually(lambda: readiness().status_code == 503)
    assert readiness().json()["error"]["details"]["unavailable"] == ["disk"]


def test_a_plan_that_has_lost_its_worker_twice_is_not_made_a_third_time(new_server, repository):
    server = new_server(drain_seconds=0).start()
    api, pipe = server.api(), server.world / "pipe"
    capsule = api.deploy(code := repository(echo()))
    os.mkfifo(pipe)
    code.commit({"main.tf": block('data "local_file" "never"', filename=f'"{pipe}"')})
    api.sync(capsule.sourceId)
    run, seen = api.post(f"/capsules/{capsule.id}/plan").run, set()

    # An orderly stop is no crash.
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        seen.add(eventually(lambda: next(iter(planning(server, run) - seen), None)))
        server.restart(number)

    assert api.wait(run).errorCode == "worker_crashed"
    assert not planning(server, run)


def planning(server, run):
    try:
        return set(kills.opentofu(JobFolder(server.job(run))))
    except OSError:
        return set()


def test_a_workspace_whose_applies_fill_every_slot_shuts_no_other_out(new_server, repository):
    server = new_server(concurrent_runs=2).start()
    busy, quiet, gate = server.api(), server.api(), server.world / "go"
    code = repository(echo('"one"', shell(f"until [ -e {gate} ]; do sleep 0.1; done")))
    plans = [busy.install(code, name=name) for name in "abcd"]
    applies = [busy.start_apply(plan) for plan in plans]

    def statuses():
        return sorted(busy.run(run.id).status for run in applies)

    try:
        eventually(lambda: statuses().count("running") == 2)
        assert quiet.deploy(repository(echo())).status == "active"
        assert statuses() == ["queued", "queued", "running", "running"]
    finally:
        gate.touch()
    assert {busy.wait(run).status for run in applies} == {"succeeded"}


def test_a_profile_is_kept_for_the_workspaces_that_it_names(new_server, repository):
    profiles = {"runner_profiles": {"vault": {"workspaces": ["platform"]}}}
    server, code = new_server(config=profiles).start(), repository(echo())
    other, named = server.api(), server.sign_up(operator=True)
    made = named.post("/workspaces", {"handle": "platform", "type": "organization"}).workspace
    named.home = f"/workspaces/{made.id}"
    capsule = other.deploy(code)

    assert named.deploy(code, runnerId="vault").status == "active"
    for route, body in (
        (f"{other.home}/install-plans", other.install_body(code, name="b", runnerId="vault")),
        (f"/capsules/{capsule.id}/plan", {"runnerId": "vault"}),
    ):
        refusal = other.refused(403, "POST", route, body, headers=key())
        assert refusal.details.reason == "runner_not_allowed"


def test_no_token_syncs_a_path_in_the_data_folder(api, server, repository, tmp_path):
    api.deploy(repository(echo()))
    mirror = next((server.data / "cache").rglob("HEAD")).parent
    (link := tmp_path / "link").symlink_to(mirror)
    spelled = [mirror, link, f"{server.world}/../data/cache", f"/proc/self/root{mirror}"]
    spelled.append(str(mirror).replace("data", "d%61ta"))

    for path in spelled:
        body = {"workspaceId": api.workspace.id, "name": "theirs", "url": f"file://{path}"}
        assert "data folder" in api.refused(400, "POST", "/sources", body).message

    later = repository(echo())
    source = api.post("/sources", body | {"url": later.url}).source
    later.path.rename(tmp_path / "moved")
    later.path.symlink_to(mirror)
    assert "data folder" in api.wait(api.post(f"/sources/{source.id}/sync", {}).run).error
