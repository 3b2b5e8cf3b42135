"""A rule protects what it seems to protect, and every page says the same of it."""

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.policy import Policy
from tests.dashboard.steps import PHONE, press, says, signed_in
from tests.support.repository import echo

TYPO = {"name": "old", "effect": "deny", "when": "resource.action == 'destroy'", "message": "No."}


@pytest.fixture
def home(owner):
    return f"/w/{owner.workspace.handle}"


def policy(owner):
    return owner.get(owner.home).workspace.policy


def unfold(page, text):
    form = page.locator(".ws-rule", has=page.locator("summary", has_text=text))
    form.locator("summary").first.click()
    return form


@pytest.mark.slow
def test_a_form_in_an_old_tab_changes_only_the_rule_that_it_showed(owner, home, visit):
    owner.set_policy(approvalRules=[{"environments": [n]} for n in ("dev", "staging", "live")])
    page = visit(owner, f"{home}/settings/approvals")
    other = page.context.new_page()

    def save_staging_after_removing(name, count):
        form = unfold(page, "staging")
        form.get_by_label("Approvals needed").fill(count)
        other.goto(page.url)
        press(unfold(other, name), "Remove this rule")
        says(other, "Saved.")
        press(form, "Save")

    def rules():
        return [(*rule.environments, rule.approvals) for rule in policy(owner).approvalRules]

    save_staging_after_removing("dev", "2")
    says(page, "2 approvals · only destructive plans")
    assert rules() == [("staging", 2), ("live", 1)]
    save_staging_after_removing("staging", "3")
    says(page, "Someone changed or removed this rule")
    press(page, "Add this rule")
    says(page, "Saved.")
    assert rules() == [("live", 1), ("staging", 3)]


@pytest.mark.slow
def test_a_form_says_what_its_rule_covers_and_does_and_lists_agree_when_an_approval_lapses(
    server, owner, home, repository, visit, check
):
    code = repository(echo())
    capsule = owner.deploy(code)
    owner.install(code, capsule={"environment": "us east"})
    page = visit(owner, f"{home}/settings/approvals")
    form = unfold(page, "Add an approval rule")
    says(page, "It covers 2 Capsules: app@production, app@us east")
    form.get_by_label("Environments").fill("staging production")
    says(page, "It covers 1 Capsule: app@production")
    says(page, "No Capsule is in “staging” now.")
    form.get_by_label("cannot approve it").check()
    says(page, "Every plan will need 1 approval before it is applied. Its requester cannot")
    form.get_by_label("Every plan needs approval").uncheck()
    says(page, "can apply any other plan alone")
    check(page)
    form.get_by_label("Every plan needs approval").check()
    press(form, "Add this rule")
    says(page, "Saved.")
    assert policy(owner).approvalRules[0].environments == ["staging", "production"]

    code.commit({"main.tf": echo('"two"')})
    owner.sync(capsule.sourceId)
    mine, ada = signed_in(server, owner), server.member(owner, "admin")
    group = mine.post(f"{home}/plan-update").headers["location"]
    run = owner.wait(owner.runs(capsule)[0])
    ada.post(f"/runs/{run.id}/approve")
    assert run.id in mine.get(f"{home}/runs?status=planned").text
    owner.call("PATCH", f"{owner.home}/members/{ada.member.accountId}", {"role": "viewer"})
    page.goto(f"/runs/{run.id}")
    says(page, f"The approval by {ada.email} no longer counts.")
    expect(page.get_by_text("Approved")).to_have_count(0)
    assert owner.run(run.id).approvals[0].lapsed
    assert run.id in mine.get(f"{home}/runs?status=waiting_approval").text
    assert run.id not in mine.get(f"{home}/runs?status=planned").text

    owner.set_policy(approvalRules=[{"alwaysRequire": True}], driftChecks=[{"everyHours": 720}])
    for path in (home, group, f"{home}/runs", f"{home}/run-groups", f"/capsules/{capsule.id}"):
        text = mine.get(path).text
        assert "Needs approval" in text and "Ready to apply" not in text, path
    assert "No Run matches" in mine.get(f"{home}/runs?status=planned").text

    assert owner.get(f"{owner.home}/drift-schedule").checks
    owner.new_workspace()
    owner.call("PATCH", f"/workspaces/{capsule.workspaceId}", {"archived": True})
    plain = visit(owner, f"{home}/settings/drift", java_script_enabled=False, **PHONE)
    expect(plain.locator("#timetable")).to_contain_text("archived, so nothing is checked")
    form = unfold(plain, "Add a schedule")
    form.get_by_label("Environments").fill("us east")
    press(form, "Show what it covers")
    expect(form).to_contain_text("It covers 1 Capsule: app@us east")


@pytest.mark.slow
def test_old_mistakes_are_pointed_out_new_ones_are_refused_and_enter_saves(
    server, owner, home, repository, visit, check
):
    owner.install(repository(echo()))
    old = {"rules": [TYPO], "approvalRules": [{"environments": ["staging production"]}]}
    with server.database.write() as db:
        its = sa.update(WorkspaceRow).filter_by(id=owner.workspace.id)
        db.execute(its.values(policy=Policy.model_validate(old)))
    owner.set_policy(**old, quota={"capsules": 9})

    page = visit(owner, f"{home}/settings/rules")
    expect(unfold(page, "Faulty")).to_contain_text("never has `destroy`")
    form = unfold(page, "Write a rule")
    condition, name = form.get_by_label("Condition"), form.get_by_label("Name")
    example = condition.get_attribute("placeholder")
    form.get_by_label("Message").fill("Keep it.")
    condition.fill("resource.typ == 'aws_s3_bucket'")
    name.fill("keep")
    name.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Its fields are address, module, type")
    form.get_by_text("Fields and their values").click()
    check(page)
    condition.fill(example)
    name.press("Enter")
    says(page, "Saved.")
    assert "'delete' in resource.actions" in policy(owner).rules[1].when

    page.goto(f"{home}/settings/approvals")
    form = unfold(page, "Faulty")
    expect(form).to_contain_text("is saved as one name")
    press(form, "Save")
    says(page, "staging, production 1 Capsule")


def test_the_api_and_the_cli_refuse_what_could_never_match(api, cli):
    together = {"environments": ["staging production"]}
    channel = {"name": "a", "kind": "webhook", "url": "http://127.0.0.1:9/"} | together

    for method, path, body, said in (
        ("PATCH", "", {"policy": {"rules": [TYPO]}}, "Its values are"),
        ("PATCH", "", {"policy": {"driftChecks": [together | {"everyHours": 1}]}}, "on its own"),
        ("POST", "/notification-channels", channel, "on its own"),
    ):
        assert said in api.refused(400, method, api.home + path, body).message
    assert "on its own" in cli("policy", "approvals", "-e", "a,b", "--always", code=1).err
    assert "add --always" in cli("policy", "approvals", "-e", "us*east", "--not-by-requester").err
