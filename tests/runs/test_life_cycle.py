"""A Capsule's life, through the real server, git and OpenTofu."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import programs
from tests.support.api import binding, key, parse
from tests.support.repository import DICE, echo, output, shell, thing, variable


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_capsule_is_installed_changed_replaced_and_destroyed(
    database, request, new_server, repository
):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    server = new_server(database_url=url).start()
    api, witness = server.api(), server.world / "created"

    def version(value, generation):
        note = shell(f"echo {generation} >> {witness}")
        return {"main.tf": echo(f'"{value}"', note, triggers_replace=generation)}

    repo = repository(version("one", 1))
    plan = api.install(repo)
    assert (plan.type, plan.status, plan.summary.add) == ("plan", "succeeded", 1)
    assert api.capsule(plan.capsuleId).status == "pending" and not witness.exists()

    # What is applied is what was reviewed, whatever became of the server and the branch since.
    changed = repo.commit(version("two", 1))
    server.restart(signal.SIGKILL)
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: api.post(f"/runs/{plan.id}/apply", None, 201), range(20)))
    assert {(answer.run.id, answer.run.type) for answer in answers} == {(plan.id, "apply")}
    assert api.wait(plan).status == "succeeded"
    events = [event.type for event in api.get(f"/runs/{plan.id}/events").auditEvents]
    assert (events.count("apply.queued"), events.count("apply.started")) == (1, 1)
    capsule = api.capsule(plan.capsuleId)
    assert (capsule.status, capsule.currentStateGeneration) == ("active", 1)
    assert api.outputs(capsule) == {"it": "one"} and witness.read_text() == "1\n"

    outdated, update = api.plan(capsule), api.plan(capsule, sync=False)
    assert update.id in api.refused(409, "POST", f"/runs/{outdated.id}/apply").message
    assert api.run(outdated.id).status == "expired"
    other_plan = {"planDigest": plan.planDigest}  # two plans of one second can be the same file
    mismatch = api.refused(409, "POST", f"/runs/{update.id}/apply", other_plan)
    assert mismatch.details.reason == "plan_digest_mismatch"
    assert "requiresApproval" not in update and update.summary.change == 1
    api.apply(update)
    assert api.capsule(capsule.id).adoptedSourceRevision.resolvedCommit == changed
    assert api.outputs(capsule) == {"it": "two"}

    repo.commit(version("two", 2))
    replace = api.plan(capsule)
    assert replace.status == "waiting_approval"
    (change,) = api.diff(replace).resources
    assert [a.path for a in change.attributes if "forcesReplacement" in a] == ["triggers_replace"]
    early = api.refused(409, "POST", f"/runs/{replace.id}/apply")
    assert early.details.reason == "approval_required"
    assert api.apply(replace).approvals[0].planDigest == replace.planDigest
    assert witness.read_text() == "1\n2\n"

    destroy = api.wait(api.call("DELETE", f"/capsules/{capsule.id}").run)
    assert (destroy.type, destroy.status) == ("destroy_plan", "waiting_approval")
    assert api.addresses(capsule.id) == {"terraform_data.it"}
    assert api.apply(destroy).type == "destroy_apply"
    assert api.capsule(capsule.id).status == "destroyed" and api.addresses(capsule.id) == set()
    assert sorted(v.generation for v in api.state_versions(capsule.id)) == [1, 2, 3, 4]
    assert server.stop() == 0 and "Traceback" not in server.log.read_text()


def frames(api, run, **headers):
    answer = api.request("GET", f"/runs/{run.id}/stream", headers=headers)
    assert answer.headers["Content-Type"].startswith("text/event-stream")
    blocks = [block for block in answer.text.split("\n\n") if block.startswith("id: ")]
    return [(b.split("\n")[0][4:], parse(b.partition("\ndata: ")[2])) for b in blocks]


def test_a_run_keeps_the_evidence_of_what_it_did(server, api, repository):
    hidden = thing("hidden", 'sensitive("marker-${"5d"}1e")')
    repo = repository(DICE + hidden + output("dice", "random_integer.dice.result"))
    connection = api.connect({"DICE_TOKEN": "marker-77aa01"})
    plan = api.install(repo, providerBindings=[binding(connection, "random")])
    planned_lines, plan_end = api.log(plan).splitlines(), frames(api, plan)[-1][0]
    admin = server.member(api, "admin")

    admin.start_apply(plan)
    streamed = [event for _, event in frames(api, plan, **{"Last-Event-ID": plan_end})]

    run = api.run(plan.id)
    assert streamed[-1].run == run and run.status == "succeeded"
    apply_lines = [line.message for event in streamed for line in event.get("lines", [])]
    assert planned_lines + apply_lines == api.log(run).splitlines()
    assert any(line.startswith("random_integer.dice: Created") for line in apply_lines)

    snapshots = api.get(f"/sources/{run.sourceId}/snapshots").snapshots
    (snapshot,) = [item for item in snapshots if item.id == run.sourceSnapshotId]
    assert snapshot.resolvedCommit == run.resolvedCommit == repo.git("rev-parse", "HEAD")
    assert run.applyExpected.sourceDigest == snapshot.archiveDigest
    assert run.opentofuVersion == programs.tofu().version
    assert run.providerVersions == {"registry.opentofu.org/hashicorp/random": "3.9.0"}
    assert run.providerLockDigest == plan.applyExpected.providerLockDigest
    assert [item.connectionId for item in run.providerResolutions] == [connection.id]
    assert run.injectedEnvNames == ["DICE_TOKEN"]
    assert (run.planDigest, run.summary) == (plan.planDigest, {"add": 2, "change": 0, "destroy": 0})
    assert [version.id for version in api.state_versions(run.capsuleId)] == [run.stateVersionId]
    outputs = api.get(f"/capsules/{run.capsuleId}/outputs").output
    assert (outputs.id, outputs.workspaceOutputs) == (run.outputId, {"dice": 4})
    planner, applier = api.workspace.ownerUserId, admin.member.accountId
    assert (run.createdBy, run.appliedBy) == (planner, applier)
    assert [(e.type, e.get("actor")) for e in api.get(f"/runs/{run.id}/logs").auditEvents] == [
        ("plan.requested", planner),
        ("plan.started", None),
        ("plan.policy_evaluated", None),
        ("plan.completed", None),
        ("apply.queued", applier),
        ("apply.started", None),
        ("apply.completed", None),
    ]
    activity = [e.action for e in api.get(f"{api.home}/activity").events if e.targetId == run.id]
    assert activity == ["run.applied", "run.apply_requested", "run.plan_created"]

    (masked,) = [item for item in api.diff(run).resources if item.type == "terraform_data"]
    assert {"path": "input", "action": "create", "sensitive": True} in masked.attributes
    assert not [text for text in api.seen if "marker-" in text]


def test_an_install_request_can_be_repeated_and_a_failed_one_frees_its_name(api, repository):
    repo = repository(variable("size", type="number") + echo("var.size"))
    assert '"mian"' in api.refusal_to_install(repo, ref="mian")
    assert "size" in api.refusal_to_install(repo)
    repo.commit({"more.tf": output("broken", "var.undeclared")})
    assert "more.tf:2" in api.refusal_to_install(repo, variables={"size": 1})
    repo.commit({"more.tf": None})

    route, once = f"{api.home}/install-plans", key()
    body = api.install_body(repo, variables={"size": 1})
    plan = api.reconcile(api.post(route, body, 201, headers=once))

    assert plan.phase == "reviewable"
    assert api.post(route, body, 200, headers=once).installPlan == plan
    api.refused(409, "POST", route, body | {"variables": {"size": 2}}, headers=once)
    assert api.call("DELETE", f"/capsules/{plan.capsuleId}").abandoned
    api.refused(409, "POST", f"/runs/{plan.planRunId}/apply")
