"""OpenTofu ends early, while the server is well."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from takosumi.workflows.apply.job import SAVES_EVERY_RESOURCE
from tests.failures.slow import MODULE, file
from tests.support import kills, programs
from tests.support.programs import eventually
from tests.support.repository import block, thing


@pytest.mark.slow
def test_after_a_resource_error_only_a_destroy_uses_the_code_that_wrote_the_state(server, slow):
    apply = slow(server).hold()
    api, written_by = apply.api, apply.run.sourceSnapshotId
    assert api.refused(409, "DELETE", f"/capsules/{apply.capsule_id}").details.reason == (
        "capsule_locked"
    )
    apply.release(code=3)
    apply.stops_in_order("failed", "apply_failed")
    assert "local-exec" in apply.run.error and apply.capsule.status == "error"
    assert "adoptedSourceRevision" not in apply.capsule
    assert (
        "not interrupted" in api.refused(409, "POST", f"/runs/{apply.run.id}/acknowledge").message
    )

    newest = slow.repository.commit({"main.tf": MODULE + file("d")})
    again = api.plan(apply.capsule)
    assert again.resolvedCommit == newest
    assert {item.address for item in again.planResources} == {f"local_file.{n}" for n in "bcd"}

    destroy = api.wait(api.call("DELETE", f"/capsules/{apply.capsule_id}").run)
    assert destroy.sourceSnapshotId == written_by
    api.apply(destroy)
    assert apply.on_disk == "" and apply.capsule.status == "destroyed"


@pytest.mark.slow
def test_a_failed_apply_keeps_the_last_good_outputs_and_revision(server, slow):
    apply = slow(server).hold()
    apply.release()
    apply.succeeds()
    api, before = apply.api, apply.capsule
    broken = block('resource "local_file" "e"', filename='"${local_file.d.filename}/e"', content=1)
    moved = MODULE.replace("local_file.c.filename", "local_file.d.filename")
    slow.repository.commit({"main.tf": moved + file("d") + broken})

    failed = api.apply(api.plan(before), expect="failed")

    assert apply.on_disk == apply.in_state == "abcd"
    assert api.outputs(before) == {"last": str(apply.folder / "c")}
    assert apply.capsule.adoptedSourceRevision == before.adoptedSourceRevision
    version = api.state_versions(before.id)[-1]
    assert version.partial and version.sourceSnapshotId == failed.sourceSnapshotId


def test_state_is_saved_after_every_resource_and_cancel_keeps_what_was_made(server, slow):
    assert {programs.tofu().version} == SAVES_EVERY_RESOURCE
    apply = slow(server).hold()
    # By default nothing is saved in the first 20 seconds, however many resources are done.
    saved = json.loads(apply.job.state_file.read_bytes())
    assert [resource["name"] for resource in saved["resources"]] == ["a"]

    apply.api.post(f"/runs/{apply.run.id}/cancel")
    apply.stops_in_order("cancelled")


def test_a_running_plan_can_be_cancelled(server, api, repository):
    gate = server.world / api.workspace.id
    gate.touch()
    code = repository(block('data "local_file" "gate"', filename=f'"{gate}"'))
    first = api.install(code)
    gate.unlink()
    os.mkfifo(gate)  # reading it blocks, and the provider does not heed a stop

    run = api.post(f"/capsules/{first.capsuleId}/plan", {}, 201).run
    eventually(lambda: "Reading" in api.log(run))
    api.post(f"/runs/{run.id}/cancel")
    eventually(lambda: (server.job(run) / "stop").is_symlink())
    with suppress(OSError):  # nothing reads it once the provider has been killed
        os.close(os.open(gate, os.O_WRONLY | os.O_NONBLOCK))

    assert api.wait(run).status == "cancelled"
    assert api.run(first.id).status == "succeeded"  # a cancelled plan supersedes nothing
    eventually(lambda: not server.job(run).exists())


@pytest.mark.slow
def test_after_opentofu_is_killed_the_capsule_waits_for_an_acknowledgement(server, slow):
    apply = slow(server).hold()
    api = apply.api
    assert kills.kill(apply.job.path, kills.opentofu)

    assert apply.end() == ("failed", "interrupted")
    assert (apply.on_disk, apply.in_state, apply.unsettled) == ("ab", "a", {"b": "unknown"})
    assert f"takosumi acknowledge {apply.run.id}" in api.log(apply.run)
    again = api.plan(apply.capsule, sync=False)
    refusal = api.refused(409, "POST", f"/runs/{again.id}/apply")
    assert refusal.details.reason == "acknowledgement_required" and apply.run.id in refusal.message
    server.member(api, "viewer").refused(403, "POST", f"/runs/{apply.run.id}/acknowledge")

    (apply.folder / "b").unlink()
    for _ in range(2):
        run = api.post(f"/runs/{apply.run.id}/acknowledge", {"reason": "Removed b"}).run
        assert "needsAcknowledgement" not in run
    events = api.get(f"/runs/{run.id}/events").auditEvents
    assert [event.type for event in events].count("apply.acknowledged") == 1
    apply.release()
    api.apply(again)
    assert apply.on_disk == apply.in_state == "abc"


def too_large_to_save_often(slow):
    many = thing("many", "local_file.c.id", count=100)
    slow.repository.commit({"many.tf": many})


def test_a_large_apply_that_is_killed_names_what_it_made_and_never_saved(server, slow):
    too_large_to_save_often(slow)
    apply = slow(server).hold()
    assert kills.kill(apply.job.path, kills.opentofu)

    assert apply.end() == ("failed", "interrupted")
    # OpenTofu's own timer saves `a` if the machine is slow enough.
    missing = {} if apply.in_state == "a" else {"a": "not_in_state"}
    assert (apply.on_disk, apply.unsettled) == ("ab", missing | {"b": "unknown"})
    refusal = apply.api.request("DELETE", f"/capsules/{apply.capsule_id}")
    assert refusal.status_code == 409 or "run" in refusal.json()  # never abandoned


def test_a_state_that_cannot_be_read_is_kept_and_never_a_success(server, slow):
    apply = slow(server).hold()
    strange = {"version": 5, "lineage": "from a future OpenTofu"}
    kills.kill(apply.job.path, kills.supervisor, number=signal.SIGSTOP)
    kills.kill(apply.job.path, kills.opentofu)
    apply.job.state_file.write_text(json.dumps(strange))
    apply.job.exit_file.write_text(json.dumps({"code": 0, "stopped": None, "log_whole": True}))
    supervisor = int(apply.job.pid_file.read_text())
    try:
        assert apply.end() == ("failed", "interrupted")
    finally:
        os.kill(supervisor, signal.SIGKILL)

    kept = apply.api.state_versions(apply.capsule_id)[-1]
    assert kept.beside and apply.api.get(f"/state-versions/{kept.id}/state") == strange
    assert kept.id in apply.api.log(apply.run) and apply.run.needsAcknowledgement


def test_cancel_while_opentofu_starts_makes_nothing_or_records_it(server, slow):
    apply = slow(server)
    apply.api.start_apply(apply.run)
    eventually(lambda: (job := apply.job.job()) and job.writes_state and apply.job.started)
    apply.job.request_stop("cancelled")

    assert apply.end() == ("cancelled", None)
    assert apply.on_disk == apply.in_state


@pytest.mark.slow
def test_without_its_supervisor_opentofu_is_stopped_and_its_last_state_is_found(server, slow):
    too_large_to_save_often(slow)
    apply = slow(server).hold()
    assert kills.kill(apply.job.path, kills.supervisor)

    assert apply.end() == ("failed", "interrupted")
    assert (apply.on_disk, apply.in_state, apply.unsettled) == ("ab", "ab", {})


def test_a_supervisor_that_is_told_to_stop_lets_opentofu_save(server, slow):
    apply = slow(server).hold()
    assert kills.kill(apply.job.path, kills.supervisor, number=signal.SIGTERM)
    apply.stops_in_order("failed", "shutdown")


@pytest.mark.slow
def test_an_apply_outlives_the_process_that_forked_its_supervisor(server, slow):
    apply, own = slow(server).hold(), kills.children([server.process.pid])
    (launcher,) = (p for p in own if b"supervisor.main" in Path(f"/proc/{p}/cmdline").read_bytes())

    os.kill(launcher, signal.SIGKILL)

    apply.release()
    apply.succeeds()
    assert apply.api.plan(apply.capsule, sync=False).hasChanges is False
