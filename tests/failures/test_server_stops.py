"""The server ends, or is lost, during an apply."""

import fcntl
import shutil
import signal

import pytest

from takosumi.ledger import nodes
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from tests.configuration.test_builds_and_actions import ALLOWED, action
from tests.support import kills
from tests.support.programs import eventually
from tests.support.repository import echo


def logged(server, text):
    eventually(lambda: text in server.log.read_text(), text)


def checkpointed(server, apply):
    with server.database.read() as db:
        return db.get(RunRow, apply.run.id).checkpoint_ref


@pytest.mark.slow
def test_a_kill_a_time_limit_and_a_drain_each_leave_the_state_true(new_server, slow):
    server = new_server(drain_seconds=600).start()
    api = server.api()
    orphan, drained = slow(server, api).hold(), slow(server, api).hold()
    late = slow(server, api)

    server.stop(signal.SIGKILL)
    orphan.finish_unattended()
    config = server.folder / "server.toml"  # the limit holds for jobs that begin from now on
    config.write_text(config.read_text() + "time_limit_seconds = 2\n")
    server.start()
    api.start_apply(late.run)
    orphan.succeeds()
    assert late.end() == ("failed", "time_limit")
    # How far it got depends on the machine.
    assert late.on_disk == late.in_state and "unsettledResources" not in late.run

    server.process.send_signal(signal.SIGTERM)
    logged(server, "Waiting up to")
    drained.release()
    assert server.process.wait() == 0 and drained.on_disk == "abc"
    with server.database.read() as db:
        run = db.get(RunRow, drained.run.id)
        assert run.stage == "succeeded"
        assert db.get(StateVersionRow, run.state_version_id).resource_count == 3


@pytest.mark.slow
def test_sigterm_lets_an_apply_end_and_leaves_a_longer_one_to_the_next_start(new_server, slow):
    server = new_server(drain_seconds=600, on_stop="detach").start()
    short, long = slow(server).hold(), slow(server).hold()
    waiting = slow(server)

    server.process.send_signal(signal.SIGTERM)
    logged(server, "Waiting up to")
    waiting.api.start_apply(waiting.run)
    short.release()
    short.succeeds()
    assert server.stop(signal.SIGTERM) == 0  # a second signal leaves at once
    assert long.job.sandbox_alive and not waiting.folder.exists()

    server.start()
    long.release()
    long.succeeds()
    eventually((waiting.folder / "held").exists)
    waiting.release()
    waiting.succeeds()


@pytest.mark.slow
def test_a_shutdown_stops_opentofu_in_time_to_save(new_server, slow):
    server = new_server(drain_seconds=0, on_stop="interrupt").start()
    stopped = slow(server).hold()
    assert server.stop() == 0
    assert not stopped.job.path.exists()  # committed before leaving

    server.start()
    stopped.stops_in_order("failed", "shutdown")


@pytest.mark.slow
def test_the_restarted_server_records_whatever_became_of_each_apply(new_server, slow):
    server = new_server().start()
    api = server.api()
    finished, running, killed, rebooted, wiped = (slow(server, api).hold() for _ in range(5))
    eventually(lambda: checkpointed(server, wiped))

    server.stop(signal.SIGKILL)
    finished.finish_unattended()
    for apply in (killed, rebooted, wiped):
        assert kills.kill(apply.job.path, kills.supervisor, kills.opentofu) == 2
    rebooted.job.started_file.write_text("the id of an earlier boot")
    wiped.job.end_sandbox(grace=0)  # its provider, which nobody could find afterwards
    shutil.rmtree(wiped.job.path)
    server.start()

    finished.succeeds()
    running.release()
    running.succeeds()
    for apply, unsettled in ((killed, "b"), (rebooted, "bc"), (wiped, "bc")):
        assert apply.end() == ("failed", "interrupted")
        assert (apply.on_disk, apply.in_state) == ("ab", "a")
        assert apply.unsettled == dict.fromkeys(unsettled, "unknown")
    eventually(lambda: not any((server.data / "blobs/checkpoints").iterdir()))


@pytest.mark.slow
def test_without_a_sandbox_a_kill_leaves_no_process_and_the_same_account(new_server, slow):
    server = new_server(sandbox="none").start()
    killed, cancelled = slow(server).hold(), slow(server).hold()

    assert kills.kill(killed.job.path, kills.opentofu)
    cancelled.api.post(f"/runs/{cancelled.run.id}/cancel")

    assert killed.end() == ("failed", "interrupted")
    assert (killed.on_disk, killed.in_state, killed.unsettled) == ("ab", "a", {"b": "unknown"})
    cancelled.stops_in_order("cancelled")


def two_nodes(new_server, postgres, tmp_path, **settings):
    shared = {"database_url": postgres.new_database(), "storage_url": (tmp_path / "blobs").as_uri()}
    shared["public_url"] = "https://takosumi.example.test"
    first = new_server(**shared, **settings).start()
    second = new_server(**shared, **settings, master_key=(first.data / "master.key").read_text())
    return first, second


@pytest.mark.slow
def test_a_lost_nodes_state_is_kept_when_it_turns_up(
    new_server, slow, repository, postgres, tmp_path
):
    lost, other = two_nodes(new_server, postgres, tmp_path)
    api = lost.api()
    untouched, moved_on = applies = [slow(lost, api).hold() for _ in range(2)]
    eventually(lambda: all(checkpointed(lost, apply) for apply in applies))
    lost.stop(signal.SIGKILL)
    lost.expire_lease()
    api.http.base_url = f"{other.start().url}/api/v1"
    api.deploy(repository(echo()))  # by now it has looked at the leases
    assert {api.run(apply.run.id).status for apply in applies} == {"running"}
    other.end_patience()

    for apply in applies:
        apply.run = api.wait(apply.run)
        assert apply.run.errorCode == "interrupted" and "may still be running" in apply.run.error
        assert (apply.in_state, apply.unsettled) == ("a", {"b": "unknown", "c": "unknown"})
    edit = {"generation": 1, "remove": ["local_file.a"]}
    route = f"/capsules/{moved_on.capsule_id}/state-edits"
    assert api.refused(409, "POST", route, edit).details.reason == "capsule_locked"
    api.post(f"/runs/{moved_on.run.id}/acknowledge")
    api.post(route, edit)

    for apply in applies:
        apply.finish_unattended()
    lost.start()

    for apply in applies:
        assert apply.end() == ("failed", "interrupted")
        assert api.run(apply.run.id).needsAcknowledgement
    assert untouched.on_disk == untouched.in_state == "abc"
    assert untouched.unsettled == {} and "lacks nothing" in untouched.run.error
    assert "import or delete" not in str(api.get(f"/runs/{untouched.run.id}/logs").diagnostics)
    assert moved_on.unsettled == {"b": "not_in_state", "c": "not_in_state"}
    assert api.capsule(moved_on.capsule_id).condition.reason == "acknowledgement_required"
    assert moved_on.in_state == ""
    late = api.state_versions(moved_on.capsule_id)[-1]
    assert late.beside and len(api.get(f"/state-versions/{late.id}/state").resources) == 3


@pytest.mark.slow
def test_an_action_that_is_lost_with_its_node_is_named(new_server, repository, postgres, tmp_path):
    lost, other = two_nodes(new_server, postgres, tmp_path)
    api, began, gate = lost.api(), lost.world / "began", lost.world / "gate"
    api.set_policy(lifecycleActions=ALLOWED)
    script = f"touch {began}; until [ -e {gate} ]; do sleep 0.05; done; exit 1"
    migrate = action("migrate", "post_apply", script)
    run = api.install(repository(echo()), lifecycleActions=[migrate])
    api.start_apply(run)
    eventually(began.exists)
    lost.stop(signal.SIGKILL)
    lost.expire_lease()
    api.http.base_url = f"{other.start().url}/api/v1"

    eventually(lambda: other.end_patience() or api.run(run.id).status == "failed")

    gate.touch()
    run = api.run(run.id)
    assert run.needsAcknowledgement and '"migrate" was not seen to finish' in run.error
    assert api.capsule(run.capsuleId).status == "error"
    lost.start()
    eventually(lambda: "for a time" in api.run(run.id).error)
    assert '"migrate"' in api.run(run.id).error


def given_up(lost, other, apply):
    eventually(lambda: checkpointed(lost, apply))
    apply.api.http.base_url = f"{other.start().url}/api/v1"
    freeze(lost)

    def has_ended():
        lost.expire_lease()
        other.end_patience()
        return apply.api.run(apply.run.id).status == "failed"

    eventually(has_ended)


def freeze(node):
    """Between two transactions, or the others would first wait for its locks."""
    with node.database.write() as db:
        db.connection.exec_driver_sql("LOCK TABLE nodes, runs, capsules, jobs")
        node.process.send_signal(signal.SIGSTOP)
        others = "datname = current_database() AND wait_event_type = 'Lock'"
        db.connection.exec_driver_sql(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"
        )


@pytest.mark.slow
def test_a_node_that_thaws_stops_what_was_given_up_and_nobody_acknowledges_before(
    new_server, slow, postgres, tmp_path
):
    lost, other = two_nodes(new_server, postgres, tmp_path)
    apply = slow(lost).hold()
    given_up(lost, other, apply)
    api, route = apply.api, f"/runs/{apply.run.id}/acknowledge"
    kills.kill(apply.job.path, kills.opentofu, number=signal.SIGSTOP)

    lost.process.send_signal(signal.SIGCONT)

    eventually(lambda: apply.job.stop_requested, "the node to ask OpenTofu to stop")
    eventually(lambda: is_live(other, lost))
    assert api.refused(409, "POST", route).details.reason == "apply_still_running"
    kills.kill(apply.job.path, kills.opentofu, number=signal.SIGCONT)
    eventually(lambda: not apply.job.path.exists())
    assert apply.end() == ("failed", "interrupted")
    assert (apply.on_disk, apply.in_state, apply.unsettled) == ("ab", "ab", {})
    api.post(route)


def is_live(server, node):
    with server.database.read() as db:
        return nodes.is_live(db, node.id)


@pytest.mark.slow
def test_the_checkpoint_of_a_node_that_is_lost_twice_becomes_a_state_version(
    new_server, slow, postgres, tmp_path
):
    lost, other = two_nodes(new_server, postgres, tmp_path)
    apply = slow(lost).hold()
    given_up(lost, other, apply)
    assert apply.in_state == "a"
    # OpenTofu ends, and its supervisor seems not to, so the node has only a checkpoint to give.
    kills.kill(apply.job.path, kills.opentofu, number=signal.SIGINT)
    eventually(lambda: not apply.job.supervised)
    apply.job.exit_file.unlink()
    with apply.job.lock_file.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = checkpointed(other, apply)
        lost.process.send_signal(signal.SIGCONT)
        eventually(lambda: checkpointed(other, apply) not in (None, before))
        lost.stop(signal.SIGKILL)
    shutil.rmtree(apply.job.path)
    lost.expire_lease()

    eventually(lambda: apply.in_state == "ab")


@pytest.mark.slow
def test_a_node_that_restarts_commits_its_apply_whoever_gets_the_job(
    new_server, slow, postgres, tmp_path
):
    node, other = two_nodes(new_server, postgres, tmp_path, concurrent_runs=1)
    apply = slow(node).hold()
    node.stop(signal.SIGKILL)
    # What a restart does first. Done here, the other node is sure to win the job.
    with node.database.write() as db:
        requeue = "UPDATE dbos.workflow_status SET status = 'ENQUEUED' WHERE status = 'PENDING'"
        db.connection.exec_driver_sql(requeue)
    logged(other.start(), f"is applying Run {apply.run.id}")

    node.start()
    apply.release()
    apply.succeeds()
