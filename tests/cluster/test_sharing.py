"""Servers and workers that share nothing but PostgreSQL and S3."""

import os
import shlex
import signal
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from takosumi.base.keys import DataKeyRow
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from tests.support.api import Api
from tests.support.oauth import static_client
from tests.support.programs import eventually
from tests.support.repository import echo, shell, variable

pytestmark = pytest.mark.slow


def gated(folder):
    return echo('"one"', shell(f"echo at the gate; until [ -e {folder}/go ]; do sleep 0.1; done"))


def node_of(cluster, run):
    return next(row.node_id for row in cluster.rows(RunRow) if row.id == run.id)


def test_processes_start_together_one_worker_plans_and_another_applies(
    new_cluster, repository, receiver
):
    cluster = new_cluster(profiles={"inside": {"pool": "private"}})
    nodes = cluster.server(), cluster.server(), cluster.worker(), cluster.worker(pools="private")
    *servers, general, planner = cluster.ready(*nodes)
    assert len(cluster.rows(DataKeyRow)) == len(cluster.rows(AccountRow)) == 1
    api = cluster.api()
    api.post(
        f"{api.home}/notification-channels", {"name": "n", "kind": "webhook", "url": receiver.url}
    )
    plan = api.wait(api.install(repository(gated(cluster.world)), runnerId="inside"))
    capsule = api.capsule(plan.capsuleId)
    assert node_of(cluster, plan) == planner.id
    eventually(lambda: receiver.received)
    assert receiver.received[0].json.data.url == f"{cluster.url}/runs/{plan.id}"

    assert planner.stop() == 0
    assert api.start_apply(plan).waitingForPool == "private"
    behind = api.post(f"/capsules/{capsule.id}/plan", {"runnerId": "opentofu-default"}).run
    assert (behind.status, behind.waitingForPool) == ("queued", "private")

    (applier,) = cluster.ready(cluster.worker(pools="private"))
    for server in servers:
        with Api(server.url, api.token).http.stream("GET", f"/runs/{plan.id}/stream") as stream:
            assert any('at the gate"' in line for line in stream.iter_lines())
    assert api.run(behind.id).status == "queued" and "waitingForPool" not in api.run(behind.id)
    (cluster.world / "go").touch()
    assert api.wait(plan).status == "succeeded" and node_of(cluster, plan) == applier.id
    assert api.wait(behind).hasChanges is False and node_of(cluster, behind) == general.id

    # A Run that is cancelled in a pool without workers stands in the way of no other.
    applier.stop(signal.SIGKILL)
    applier.expire_lease()
    stuck = api.post(f"/capsules/{capsule.id}/plan").run
    eventually(lambda: api.run(stuck.id).get("waitingForPool"))
    api.post(f"/runs/{stuck.id}/cancel")
    assert api.plan(capsule, sync=False, runnerId="opentofu-default").status == "succeeded"
    assert not list(cluster.folder.glob("*/data/blobs"))

    for settings, advice in (
        ({"master_key": None}, "needs the same TAKOSUMI_MASTER_KEY"),
        ({"storage_url": cluster.s3.new_url()}, "same TAKOSUMI_STORAGE_URL"),
        ({"pools": "privat"}, 'names the pool "privat"'),
    ):
        refused = cluster.node(**settings).command("worker")
        assert refused.returncode == 1 and advice in " ".join(refused.stderr.split())


def test_a_commit_locks_an_older_consumer_before_its_producer(new_server, postgres, repository):
    server = new_server(database_url=postgres.new_database()).start()
    api = server.api()
    code = repository(variable("given", default='"none"') + echo("var.given"))
    consumer = api.install(code, name="consumer").capsuleId
    plan = api.wait(api.install(repository(gated(server.world)), source={"name": "other"}))
    takes = {
        "producerCapsuleId": plan.capsuleId,
        "outputs": {"given": {"from": "it", "to": "given"}},
    }
    api.post(f"/capsules/{consumer}/dependencies", takes)
    api.start_apply(plan)
    eventually(lambda: "at the gate" in api.log(plan))

    with server.database.write() as db:  # as a RunGroup does
        db.get(CapsuleRow, consumer, lock=True)
        (server.world / "go").touch()
        eventually(lambda: postgres.query("SELECT 1 FROM pg_locks WHERE NOT granted"))
        db.get(CapsuleRow, plan.capsuleId, lock=True)

    assert api.wait(plan).status == "succeeded" and "Deadlock" not in server.log.read_text()


@contextmanager
def signing_up(server):
    """A command like `takosumi admin token`, which does not load the server each time."""

    class Issue(socketserver.StreamRequestHandler):
        def handle(self):
            email = self.rfile.readline().decode().strip()
            self.wfile.write(
                server.sign_up(operator=True, session=True, email=email).token.encode()
            )

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Issue) as issuer:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        ask = f'exec 3<>/dev/tcp/127.0.0.1/{issuer.server_address[1]}; echo "$0" >&3; cat <&3'
        yield ["bash", "-c", ask]
        issuer.shutdown()


@pytest.mark.timeout(900)
def test_the_conformance_suite_passes(new_cluster, tmp_path, request):
    cluster = new_cluster()
    first, *_ = cluster.ready(*(cluster.server() for _ in "ab"), *(cluster.worker() for _ in "abc"))
    client, suite = static_client(first), ["tests/conformance", f"--basetemp={tmp_path}/in"]
    with signing_up(first) as command:
        settings = {"URL": cluster.url, "SIGN_UP": shlex.join(command)}
        settings |= {"CLIENT_ID": client.id, "CLIENT_SECRET": client.secret}
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-n2", *suite],
            cwd=request.config.rootpath,
            env=os.environ | {f"TAKOSUMI_CONFORMANCE_{name}": v for name, v in settings.items()},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout[-5000:]
