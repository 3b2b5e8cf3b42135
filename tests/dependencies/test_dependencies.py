import json

import pytest

from tests.support.repository import block, echo, output, variable

CONSUMER = variable("given") + echo("var.given")


def takes(producer, name="it", to="given", **rest):
    mapping = {"from": name, "to": to} | rest.pop("mapping", {})
    return {"producerCapsuleId": producer.id, "outputs": {to: mapping}} | rest


def needs(capsule):
    return f"/capsules/{capsule.id}/dependencies"


@pytest.mark.slow
def test_a_workspace_update_plans_a_consumer_on_its_producers_new_outputs(api, repository):
    code = repository(echo(12345678901234567890123))
    producer = api.deploy(code, name="network")
    consumer = api.deploy(repository(CONSUMER), dependencies=[takes(producer)])
    assert api.outputs(consumer) == {"it": 12345678901234567890123}
    code.commit({"main.tf": echo('"two"')})
    api.sync(producer.sourceId)
    api.set_policy(approvalRules=[{"notByRequester": True}])
    removal = {"generation": 1, "remove": ["terraform_data.it"]}
    edit = api.post(f"/capsules/{consumer.id}/state-edits", removal, 202).run
    api.set_policy(approvalRules=[])

    group = api.post(f"{api.home}/plan-update", status=201)

    first, early = map(api.wait, group.runs)
    assert json.loads(group.runGroup.graphJson) == {
        "order": [[producer.id], [consumer.id]],
        "runs": {producer.id: first.id, consumer.id: early.id},
    }
    assert not early.hasChanges and early.dependencySnapshotId
    api.apply(first)
    assert api.capsule(consumer.id).status == "stale"
    assert (
        api.refused(409, "POST", f"/runs/{early.id}/apply").details.reason
        == "dependency_snapshot_stale"
    )
    again = api.wait(api.get(f"/run-groups/{group.runGroup.id}").runs[1])
    assert api.run(edit.id).status == "waiting_approval"  # until the state itself moves
    api.apply(again)
    assert api.run(edit.id).errorCode == "state_generation_mismatch"
    assert api.outputs(consumer) == {"it": "two"} and api.capsule(consumer.id).status == "active"
    assert api.get(f"/run-groups/{group.runGroup.id}").runGroup.status == "succeeded"

    (edge,) = api.get(f"{api.home}/graph").edges
    assert [d.id for d in api.get(needs(producer)).asProducer] == [edge.id]
    assert "cycle" in api.refused(409, "POST", needs(producer), takes(consumer)).message
    api.refused(400, "POST", needs(producer), takes(producer))
    assert "already sets" in api.refused(409, "POST", needs(consumer), takes(producer)).message

    # The consumer can still be taken down once its producer has gone.
    farewell = api.wait(api.call("DELETE", f"/capsules/{producer.id}").run)
    assert "still used by app" in api.log(farewell)
    api.apply(farewell)
    refusal = api.refused(409, "POST", f"/capsules/{consumer.id}/plan")
    assert refusal.details.reason == "dependency_outputs_unavailable"
    api.apply(api.wait(api.call("DELETE", f"/capsules/{consumer.id}").run))


@pytest.mark.slow
def test_a_sensitive_output_crosses_only_when_asked_for_and_stays_hidden(server, api, repository):
    secret = output("password", 'strrev("drowssap-eht-si-siht")', sensitive="true")
    producer = api.deploy(repository(echo() + secret), name="shared-db")
    state = block(
        'data "terraform_remote_state" "db"',
        backend='"local"',
        config="{ path = var.shared_db_state }",
    )
    reader = (
        variable("shared_db_state")
        + state
        + output("seen", "data.terraform_remote_state.db.outputs")
    )
    checker = variable("given", sensitive="true") + output(
        "size", "nonsensitive(length(var.given))"
    )
    code = repository(reader + checker + echo("var.given"))

    assert "sensitive" in api.refusal_to_install(
        code, variables={"shared_db_state": ""}, dependencies=[takes(producer, "password")]
    )
    both = takes(producer, "password", mapping={"sensitive": True}, mode="remote_state")
    assert api.outputs(api.deploy(code, dependencies=[both])) == {"seen": {"it": "one"}, "size": 20}

    other = server.api()
    offer = {
        "fromWorkspaceId": api.workspace.id,
        "toWorkspaceId": other.workspace.id,
        "producerCapsuleId": producer.id,
    }
    api.refused(400, "POST", "/output-shares", offer | {"outputs": [{"name": "password"}]})
    share = api.post(
        "/output-shares", offer | {"outputs": [{"name": "it", "alias": "db"}]}, 201
    ).share
    across = {"mode": "published_output", "visibility": "cross_workspace"}
    run = other.install(
        repository(CONSUMER + variable("more", default=1)), variables={"given": "placeholder"}
    )
    consumer = other.capsule(run.capsuleId)
    other.refused(404, "POST", needs(consumer), takes(producer))
    other.refused(409, "POST", needs(consumer), takes(producer, "db", **across))
    api.refused(403, "POST", f"/output-shares/{share.id}/approve")
    assert other.post(f"/output-shares/{share.id}/approve").share.status == "active"
    other.refused(409, "POST", needs(consumer), takes(producer, "password", **across))
    dependency = other.post(needs(consumer), takes(producer, "db", **across), 201).dependency
    other.refused(409, "POST", f"/runs/{run.id}/apply")
    run = other.plan(consumer, sync=False)
    assert '"one"' in json.dumps(other.diff(run))

    as_number = takes(producer, "db", mapping={"to": "more", "type": "number"}, **across)
    misfit = other.post(needs(consumer), as_number, 201).dependency
    refusal = other.refused(409, "POST", f"/capsules/{consumer.id}/plan").message
    assert "shared-db@production" in refusal  # the receiver of a share is told its giver
    other.call("DELETE", f"/dependencies/{misfit.id}", status=204)

    other.refused(403, "POST", f"/output-shares/{share.id}/revoke")
    api.post(f"/output-shares/{share.id}/revoke")

    assert other.run(run.id).status == "expired"
    assert (
        other.refused(409, "POST", f"/runs/{run.id}/apply").details.reason == "output_share_revoked"
    )
    assert other.events("output_share.revoked") and api.events("output_share.revoked")
    other.call("DELETE", f"/dependencies/{dependency.id}", status=204)
    assert "this-is-the-password" not in "".join(api.seen + other.seen)


@pytest.mark.slow
def test_approving_a_group_applies_nothing_and_one_broken_member_holds_up_no_other(api, repository):
    code = repository({"a/main.tf": echo(), "b/main.tf": echo()})
    capsules = [api.deploy(code, name=name, modulePath=name) for name in "ab"]
    code.commit({"a/main.tf": echo(triggers_replace=1), "b/main.tf": "{"})
    api.sync(capsules[0].sourceId)
    group = api.post(f"{api.home}/plan-update", status=201)
    assert [api.wait(run).status for run in group.runs] == ["waiting_approval", "failed"]

    approve, waiting = f"/run-groups/{group.runGroup.id}/approve", api.run(group.runs[0].id)
    for unseen in ({waiting.id: "sha256:other"}, {"run_other": waiting.planDigest}, {}):
        api.refused(409, "POST", approve, {"planDigests": unseen})

    after = api.post(approve, {"planDigests": {waiting.id: waiting.planDigest}})

    assert [(run.type, run.status) for run in after.runs] == [
        ("plan", "succeeded"),
        ("plan", "failed"),
    ]
    assert after.runGroup.status == "failed"
