"""Reviewing, applying and recovering Runs in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, is_headed, press
from tests.failures.slow import MODULE, SlowApply
from tests.support import kills
from tests.support.interfaces import declaration, from_output, surface
from tests.support.markup import MARKUP, stays_text
from tests.support.repository import block, echo, output, thing, variable

pytestmark = pytest.mark.slow
TEXT = json.dumps(MARKUP)


def release(number):
    script = [f"line {n}" for n in range(20)] + [f"{MARKUP} {number}"]
    return (
        thing("script", json.dumps("\n".join(script)))
        + thing("policy", f"jsonencode({{ effect = {TEXT}, version = {number} }})")
        + thing("server", TEXT, triggers_replace=number, for_each=f"toset([{TEXT}])")
        + thing(f"only_{number}")
        + output("url", f'"https://127.0.0.1/{number}"')
    )


def test_an_owner_reviews_approves_and_applies_while_a_viewer_reads(
    owner, viewer, repository, visit, axe
):
    code = repository(release(1))
    capsule = owner.deploy(code)
    owner.post("/interfaces", declaration(owner, surface(from_output("url")), capsule, "console"))
    code.commit({"main.tf": release(2)})
    older, run = owner.plan(capsule), owner.plan(capsule, sync=False)

    page = visit(owner, f"/runs/{older.id}")
    is_headed(page, "This plan has expired")
    page.get_by_role("link", name="Open the newest plan").click()
    is_headed(page, "This plan needs approval")
    counts = page.locator(".run-counts li")
    expect(counts).to_have_text(["1 Create", "2 Update", "1 Replace", "1 Destroy", "1 Output"])
    changes = page.locator("#change-list > details")
    expect(changes.first).to_contain_text("It is no longer in the code.")
    expect(changes.nth(1).locator(".run-forcing")).to_contain_text("triggers_replace")
    expect(page.locator(".run-lines ins", has_text='"version": 2')).to_be_visible()
    expect(page.locator(".run-lines ins", has_text=f"{MARKUP} 2")).to_be_visible()
    expect(page.get_by_text("This Interface reads url, and will follow.")).to_be_visible()
    stays_text(page)
    axe(page)
    press(page, "Collapse all")
    expect(page.locator("#change-list > details[open]")).to_have_count(0)
    page.get_by_label("Address or attribute").fill("policy")
    expect(changes).to_have_count(1)

    reading = visit(viewer, f"/runs/{run.id}", **PHONE)
    expect(reading.get_by_text("Only an owner or an admin")).to_be_visible()
    assert reading.locator("main form[method=post]").count() == 0
    axe(reading)

    page.get_by_label("Note (optional)").fill(MARKUP)
    press(page, "Approve")
    expect(page.locator(".run-approval")).to_contain_text(MARKUP)
    assert "appliedBy" not in owner.run(run.id)
    press(page, "Apply this plan")
    is_headed(page, "Applied")
    expect(page.get_by_text("5 of 5 done")).to_be_visible()
    assert owner.outputs(capsule) == {"url": "https://127.0.0.1/2"}
    stays_text(page)
    axe(page)
    page.get_by_role("link", name="Whole log").click()
    expect(page.locator(".run-log")).to_contain_text("terraform_data.only_2: Created")
    stays_text(page)
    axe(page)

    reading.goto(f"/w/{owner.workspace.handle}/runs")
    expect(reading.locator(".run-list li")).to_have_count(3)
    axe(reading)
    reading.get_by_label("Status").select_option("expired")
    expect(reading.locator(".run-list li")).to_have_count(1)


def test_an_interrupted_apply_is_followed_live_and_then_acknowledged(
    server, owner, repository, visit, axe
):
    apply = SlowApply(server, owner, repository(MODULE))
    page = visit(owner, f"/runs/{apply.run.id}")
    press(page, "Apply this plan")
    states = page.locator(".run-state")
    expect(states).to_contain_text(["Done", "Running", "Waiting"])
    expect(page.locator("#log")).to_contain_text("local_file.b: Creating")
    axe(page)

    assert kills.kill(apply.job.path, kills.opentofu)

    is_headed(page, "The apply was interrupted")
    expect(states).to_contain_text(["Done", "Unfinished", "Not started"])
    axe(page)
    blocked = owner.plan(apply.capsule, sync=False)
    page.goto(f"/runs/{blocked.id}")
    is_headed(page, "This plan cannot be applied now")
    page.get_by_role("link", name="Open that Run").click()
    expect(page.get_by_text("Outcome unknown")).to_be_visible()
    page.get_by_label("What you found and did").fill(MARKUP)
    press(page, "Acknowledge")
    expect(page.locator(".run-history")).to_contain_text(MARKUP)
    stays_text(page)

    (apply.folder / "held").unlink(missing_ok=True)
    page.get_by_role("link", name="Open the newest plan").click()
    press(page, "Apply this plan")
    expect(states).to_contain_text(["Running", "Waiting"])
    press(page, "Cancel Run")
    is_headed(page, "This Run was cancelled")


def test_a_failed_plan_names_the_line_and_can_be_planned_again_without_javascript(
    owner, repository, visit, axe
):
    code = repository(echo())
    capsule = owner.deploy(code)
    check = block("precondition", condition='path.module == ""', error_message=TEXT)
    code.commit({"main.tf": echo('"two"', block("lifecycle", check))})
    failed = owner.plan(capsule)

    page = visit(owner, f"/runs/{failed.id}")
    expect(page.locator(".run-diagnostics")).to_contain_text("main.tf:5")
    expect(page.locator(".run-diagnostics")).to_contain_text(MARKUP)
    stays_text(page)
    axe(page)

    code.commit({"main.tf": echo('"two"')})
    owner.sync(capsule.sourceId)
    page = visit(owner, f"/runs/{failed.id}", java_script_enabled=False)
    press(page, "Plan again")
    press(page, "Apply this plan")
    is_headed(page, "Applied")
    assert owner.outputs(capsule) == {"it": "two"}


def test_a_workspace_update_is_taken_through_producers_first(owner, viewer, repository, visit, axe):
    code = repository(echo(triggers_replace=1))
    producer = owner.deploy(code, name="network")
    takes = {"producerCapsuleId": producer.id, "outputs": {"given": {"from": "it", "to": "given"}}}
    consumer = owner.deploy(repository(variable("given") + echo("var.given")), dependencies=[takes])
    page = visit(owner, f"/w/{owner.workspace.handle}/run-groups")
    press(page, "Plan stale Capsules")
    expect(page.get_by_role("alert")).to_contain_text("No Capsule is stale")
    code.commit({"main.tf": echo('"two"', triggers_replace=2)})
    owner.sync(producer.sourceId)

    press(page, "Plan stale Capsules")
    is_headed(page, "Step 1: Needs approval")
    axe(page)
    reading = visit(viewer, page.url, **PHONE)
    assert reading.locator("main form").count() == 0
    axe(reading)
    reading.get_by_role("link", name="Plan · network").click()
    expect(reading.get_by_text("This Capsule reads it, and will need a new plan.")).to_be_visible()
    first, origin = owner.runs(producer)[0], {"Origin": owner.url}
    approve = page.url.partition("?")[0] + "/approve"
    for who, digest, status in ((reading, first.planDigest, 403), (page, "sha256:other", 409)):
        assert who.request.post(approve, form={first.id: digest}, headers=origin).status == status

    press(page, "Approve 1 plan")
    press(page, "Apply 1 plan")
    is_headed(page, "Step 2: Ready to apply")
    press(page, "Apply 1 plan")
    is_headed(page, "Nothing on this page waits for a decision")
    assert owner.outputs(consumer) == {"it": "two"}

    page.get_by_role("link", name="RunGroups").click()
    axe(page)
    press(page, "Check all for drift")
    is_headed(page, "Nothing on this page waits for a decision")
    page.get_by_role("link", name="Drift check · network").click()
    is_headed(page, "No drift")
