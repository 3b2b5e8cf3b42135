import pytest

from tests.support.repository import echo, thing

STRICT = {"environments": ["Prod*"], "alwaysRequire": True, "approvals": 2, "notByRequester": True}


def reason(api, status, route, body=None):
    return api.refused(status, "POST", route, body).details.reason


@pytest.mark.slow
def test_production_needs_two_approvals_from_people_who_still_may_give_them(
    server, api, repository, cli
):
    ada, bob, eve = (server.member(api, "admin") for _ in range(3))
    cli("policy", "approvals", "-e", "Prod*", "--always", "--count", 2, "--not-by-requester")
    assert api.get(api.home).workspace.policy.approvalRules == [STRICT]
    assert "owner" in ada.refused(403, "PATCH", api.home, {"policy": {}}).message
    ada.set_policy(approvalRules=[STRICT], quota={"capsules": 9})
    code = repository(echo())
    assert api.install(code, name="dev", capsule={"environment": "dev"}).status == "succeeded"

    run = api.install(code)
    approve, apply = f"/runs/{run.id}/approve", f"/runs/{run.id}/apply"
    assert (run.status, run.review.required, run.review.given) == ("waiting_approval", 2, 0)
    assert reason(api, 403, approve) == "approver_is_requester"
    assert "2 approvals, not from" in cli("apply", "app", "--yes", "--approve", code=3).err
    assert reason(ada, 409, approve, {"planDigest": "sha256:0"}) == "plan_digest_mismatch"
    for _twice in range(2):
        assert ada.post(approve).run.status == "waiting_approval"
    assert reason(api, 409, apply) == "approval_required"
    assert bob.post(approve).run.status == "succeeded"

    api.call("DELETE", f"{api.home}/members/{bob.member.accountId}")
    assert api.run(run.id).status == "waiting_approval"
    api.set_policy()
    assert reason(api, 409, apply) == "approval_required"
    assert reason(api, 403, approve) == "approver_is_requester"
    eve.post(approve)
    assert api.apply(run).review.given == 2


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.slow
def test_a_lapsed_approval_does_not_come_back_with_its_giver(is_removed, server, api, repository):
    api.set_policy(approvalRules=[STRICT])
    run, ada, bob = api.install(repository(echo())), *(server.member(api, "admin") for _ in "ab")
    her = f"{api.home}/members/{ada.member.accountId}"
    for admin in (ada, bob):
        admin.post(f"/runs/{run.id}/approve")
    api.call("PATCH", f"{api.home}/members/{bob.member.accountId}", {"role": "owner"})
    api.call("DELETE", her) if is_removed else api.call("PATCH", her, {"role": "viewer"})

    api.post(f"{api.home}/members", {"accountId": ada.member.accountId, "role": "admin"})

    assert reason(api, 409, f"/runs/{run.id}/apply") == "approval_required"
    assert ada.post(f"/runs/{run.id}/approve").run.status == "succeeded"
    assert api.apply(run).review.given == 2


@pytest.mark.slow
def test_a_new_rule_holds_for_open_plans_groups_and_auto_update(server, api, repository):
    code, ada = repository(echo("1")), server.member(api, "admin")
    capsule = api.deploy(code)
    code.commit({"main.tf": echo("2")})
    run = api.plan(capsule)
    api.set_policy(approvalRules=[STRICT | {"approvals": 1}])
    assert reason(api, 409, f"/runs/{run.id}/apply") == "approval_required"

    api.call("PATCH", f"/capsules/{capsule.id}", {"autoUpdate": True})
    api.sync(capsule.sourceId, intent="observe")
    automatic = api.wait(api.runs(capsule)[0])
    assert automatic.id != run.id and automatic.status == "waiting_approval"

    group = api.post(f"{api.home}/plan-update")
    member = api.wait(group.runs[0])
    approve = f"/run-groups/{group.runGroup.id}/approve"
    assert reason(api, 403, approve) == "approver_is_requester"
    assert api.outputs(capsule) == {"it": 1}
    assert ada.post(approve).runGroup.status == "succeeded"
    api.apply(member)


@pytest.mark.slow
def test_members_plan_the_followed_ref_where_a_rule_lets_them(server, api, repository, cli):
    code, member = repository(echo("1")), server.member(api, "member")
    capsule, viewer = api.deploy(code), server.member(api, "viewer")
    plan, sync = f"/capsules/{capsule.id}/plan", f"/sources/{capsule.sourceId}/sync"
    member.refused(403, "POST", plan)
    api.set_policy(approvalRules=[{"membersMayPlan": True}])
    code.git("branch", "other")
    code.commit({"main.tf": echo("2")})

    run = cli("plan", "app", "--json", deploy_control_token=member.token).json.run
    assert run.summary.change == 1
    viewer.refused(403, "POST", plan)
    member.refused(403, "POST", f"/runs/{run.id}/apply")
    member.refused(403, "POST", f"/capsules/{capsule.id}/destroy-plan")
    member.refused(403, "POST", plan, {"runnerId": "opentofu-default"})
    member.refused(403, "POST", sync, {"capsuleId": capsule.id, "ref": "other"})
    other = api.sync(capsule.sourceId, ref="other").sourceSnapshotId
    check = {"capsuleId": capsule.id, "sourceSnapshotId": other}
    report = api.post(f"/sources/{capsule.sourceId}/compatibility-check", check).report
    member.refused(403, "POST", plan, {"compatibilityReportId": report.id})
    member.post(f"/runs/{run.id}/cancel")
    member.refused(403, "POST", f"/runs/{api.plan(capsule, sync=False).id}/cancel")

    closed = {"environments": ["production"], "membersMayPlan": False}
    api.set_policy(approvalRules=[{"membersMayPlan": True}, closed])
    member.refused(403, "POST", plan)


@pytest.mark.slow
def test_a_state_edit_waits_for_approval_and_shows_no_value(server, api, repository, cli):
    capsule = api.deploy(repository(thing("a", '"hunter2"') + thing("b") + thing("c")))
    ada, document = server.member(api, "admin"), api.state(capsule.id)
    api.set_policy(approvalRules=[{"notByRequester": True}])

    moved = cli("state", "mv", "app", "terraform_data.a", "terraform_data.z", code=3)
    assert "moved from terraform_data.a" in moved.out and "takosumi approve" in moved.err
    document.resources[0].instances[0].attributes["id"] = "swapped"
    del document.resources[1]
    document["serial"] += 1
    pushed = api.post(f"/capsules/{capsule.id}/state-versions?generation=1", document, 202).run
    changes = [
        (r.action, r.address, [a.path for a in r.attributes]) for r in api.diff(pushed).resources
    ]
    assert changes == [("forget", "terraform_data.b", []), ("update", "terraform_data.a", ["id"])]
    assert "hunter2" not in str(api.diff(pushed)) and "swapped" not in str(api.diff(pushed))
    assert reason(api, 409, f"/runs/{pushed.id}/apply") == "approval_required"
    assert api.capsule(capsule.id).currentStateGeneration == 1

    edit = moved.suggestion()[-1]
    for id in (edit, pushed.id):
        ada.post(f"/runs/{id}/approve")
    ada.refused(403, "POST", f"/runs/{edit}/apply")
    assert "edited" in cli("apply", edit, "--yes").out
    assert api.addresses(capsule.id) == {f"terraform_data.{name}" for name in "bcz"}
    assert reason(api, 409, f"/runs/{pushed.id}/apply") == "state_generation_mismatch"
