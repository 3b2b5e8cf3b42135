"""Approval rules and policy rules in the dashboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, is_headed, press, run_shown, says, signed_in
from tests.support.markup import MARKUP
from tests.support.repository import echo, thing


@pytest.mark.slow
def test_an_owner_sets_rules_and_the_run_page_holds_to_them(
    server, owner, repository, visit, check
):
    code, settings = repository(echo()), f"/w/{owner.workspace.handle}/settings"
    capsule = owner.deploy(code)
    page = visit(owner, f"{settings}/rules")
    form = page.locator("#new")
    form.get_by_text("Write a rule").click()
    form.get_by_label("Name").fill("mind-the-data")
    form.get_by_label("Effect").select_option("warn")
    form.get_by_label("Message").fill(MARKUP)
    form.get_by_label("Condition").fill("resource.type ==")
    press(form, "Add this rule")
    expect(page.get_by_role("alert")).to_contain_text("mind-the-data")
    form.get_by_label("Condition").fill("resource.type == 'terraform_data'")
    press(form, "Try without saving")
    expect(form.get_by_role("status")).to_contain_text("terraform_data.it")
    assert "policy" not in owner.get(owner.home).workspace
    check(page)
    press(form, "Add this rule")
    says(page, "Saved.")

    page.goto(f"{settings}/approvals")
    form.get_by_text("Add an approval rule").click()
    form.get_by_label("Environments").fill("prod*, live")
    form.get_by_label("Approvals needed").fill("2")
    form.get_by_label("Members may plan").select_option("yes")
    form.get_by_label("cannot approve it").check()
    check(page)
    press(form, "Add this rule")
    says(page, "2 approvals · every plan · not by the requester · members may plan")

    code.commit({"main.tf": echo('"two"') + thing("spare")})
    theirs = visit(server.member(owner, "member", session=True), f"/capsules/{capsule.id}", **PHONE)
    theirs.get_by_role("button", name="Plan", exact=True).click()
    run = run_shown(theirs, owner)
    says(theirs, "0 of 2 given")
    says(theirs, f"{MARKUP} mind-the-data")
    expect(theirs.locator("main").get_by_role("button", name="Approve")).to_have_count(0)
    check(theirs)
    page.goto(f"/runs/{run.id}")
    press(page, "Approve")
    says(page, "1 of 2 given")
    expect(page.get_by_role("button", name=re.compile("Approve|Apply"))).to_have_count(0)
    ada = server.member(owner, "admin", session=True)
    ada.post(f"/runs/{run.id}/approve")
    page.reload()
    press(page, "Apply this plan")
    is_headed(page, "Applied")

    state = owner.state(capsule.id)
    del state.resources[1]
    state["serial"] += 1
    edit = owner.post(f"/capsules/{capsule.id}/state-versions?generation=2", state, 202).run
    page.goto(f"/runs/{edit.id}")
    says(page, "You asked for it, so someone else must approve.")
    says(page, "It leaves the state, and is not destroyed.")
    check(page)
    for approver in (ada, server.member(owner, "admin", session=True)):
        approver.post(f"/runs/{edit.id}/approve")
    page.reload()
    press(page, "Apply this plan")
    is_headed(page, "Applied")
    assert owner.addresses(capsule.id) == {"terraform_data.it"}


@pytest.mark.slow
def test_each_person_is_offered_only_what_the_rules_let_them_do(server, owner, repository):
    capsule, home = owner.deploy(repository(echo())), f"/w/{owner.workspace.handle}"
    rule = {"alwaysRequire": True, "notByRequester": True, "membersMayPlan": True}
    owner.set_policy(approvalRules=[rule])
    ada, member = (server.member(owner, role, session=True) for role in ("admin", "member"))
    mine, hers, theirs = (signed_in(server, api) for api in (owner, ada, member))
    owner.call("PATCH", f"/capsules/{capsule.id}", {"status": "stale"})
    group = mine.post(f"{home}/plan-update").headers["location"]
    run = owner.wait(owner.runs(capsule)[0])

    assert "Approve 1 plan" in hers.get(group).text and "Approve 1 plan" not in mine.get(group).text
    seen = {run.id: run.planDigest}
    assert mine.post(f"{group}/approve", data=seen).status_code == 403
    assert mine.post(f"{group}/apply", data=seen).status_code == 409
    assert mine.post(f"/runs/{run.id}/apply", data={"digest": run.planDigest}).status_code == 409
    owner.post(f"/runs/{run.id}/cancel")
    assert "Plan again" in mine.get(f"/runs/{run.id}").text
    assert "Plan again" not in theirs.get(f"/runs/{run.id}").text

    removal = {"generation": 1, "remove": ["terraform_data.it"]}
    edit = owner.post(f"/capsules/{capsule.id}/state-edits", removal, 202).run
    ada.post(f"/runs/{edit.id}/approve")
    waiting = mine.get(f"{home}/runs", params={"status": "open"}).text
    assert edit.id in waiting and "Ready to apply" in waiting
    assert "asked to edit the state" in mine.get(f"{home}/activity").text


def test_only_an_owner_changes_rules_and_only_those_that_they_saw(server, owner):
    owner.set_policy(approvalRules=[{"approvals": 2}], quota={"capsules": 9})
    url, visitor = f"/w/{owner.workspace.handle}/settings/approvals", signed_in(server, owner)
    seen = re.search(r'name="key" value="(.+?)"', visitor.get(url).text)[1]
    removal = {"key": seen, "remove": "yes"}
    admin = signed_in(server, server.member(owner, "admin", session=True))

    assert admin.post(url, data=removal).status_code == 403
    assert visitor.post(url, data={"key": "new"}).status_code == 400
    for form in 2 * [{"key": "new", "approvals": "3"}] + 2 * [{"key": seen, "approvals": "4"}]:
        assert visitor.post(url, data=form).status_code == 303
    assert visitor.post(url, data=removal).status_code == 409

    policy = owner.get(owner.home).workspace.policy
    assert [rule.approvals for rule in policy.approvalRules] == [4, 3] and policy.quota.capsules
