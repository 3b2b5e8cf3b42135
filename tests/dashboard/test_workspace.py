"""The pages of a Workspace and of tokens, in Chromium."""

import httpx2
import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import SECRET, follow, press, says
from tests.support.api import Api, unique
from tests.support.markup import MARKUP, stays_text
from tests.support.repository import echo, output, variable

pytestmark = pytest.mark.slow


def confirm(page, name):
    press(page, name)
    page.get_by_role("dialog").get_by_role("button").last.click()


def test_an_owner_makes_a_workspace_and_manages_its_people(server, owner, visit, check):
    page, handle = visit(owner, "/workspaces/new", color_scheme="dark"), unique()
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Handle").fill("Not A Handle")
    press(page, "Create the Workspace")
    says(page, "2 to 39 lower-case letters")
    expect(page.get_by_label("Name")).to_have_value(MARKUP)
    check(page)
    page.get_by_label("Handle").fill(handle)
    press(page, "Create the Workspace")
    page.wait_for_url(f"**/w/{handle}")

    guest = server.sign_up(session=True)
    page.goto(f"/w/{handle}/members")
    for email in ("late@example.test", guest.email):
        page.get_by_label("Email address").fill(email)
        press(page, "Make an invitation link")
        link = page.get_by_label(f"Invitation link for {email}").input_value()
    check(page)
    press(page, "Withdraw : late")
    says(page, "The invitation is withdrawn.")
    assert link not in page.content()
    theirs = visit(guest, link)
    theirs.get_by_role("main").get_by_role("button").click()
    says(theirs, "You have joined")

    page.reload()
    page.get_by_label(f"Role of {guest.email}").select_option("admin")
    press(page, "Change role")
    says(page, "The role is changed.")
    confirm(page, "Remove")
    says(page, "The member is removed.")
    assert theirs.goto(f"/w/{handle}/members").status == 404

    follow(page, "Activity")
    says(page, f"{owner.email} gave {guest.email} the role Admin")
    check(page)
    follow(page, "Settings")
    confirm(page, "Archive")
    says(page, "This Workspace is archived.")
    check(page)
    follow(page, "Policy")
    page.get_by_label("Limit providers").check()
    page.get_by_label("Allowed providers").fill(MARKUP)
    press(page, "Save the policy")
    expect(page.get_by_label("Allowed providers")).to_have_attribute("aria-invalid", "true")
    check(page)


def test_an_owner_wires_capsules_within_and_across_workspaces(
    server, owner, repository, visit, check
):
    secret = output("key", f'"{SECRET}"', sensitive="true")
    code = repository(variable("given", default='"one"') + echo("var.given") + secret)
    network, app = (owner.deploy(code, name=name) for name in ("network", "app"))
    page = visit(owner, f"/w/{owner.workspace.handle}/graph")
    follow(page, "Add a Dependency")
    page.get_by_label("Producer").select_option(network.id)
    page.get_by_label("Consumer").select_option(app.id)
    check(page)
    press(page, "Continue")
    page.get_by_label("given").select_option("key")
    press(page, "Add the Dependency")
    says(page, "A chosen Output is sensitive.")
    check(page)
    page.get_by_label("given").select_option("it")
    press(page, "Add the Dependency")
    expect(page.get_by_role("row").last).to_contain_text("it → given")
    expect(page.locator("svg a").first).to_have_attribute("href", f"/capsules/{network.id}")
    assert owner.capsule(app.id).status == "stale"
    check(page)
    confirm(page, "Remove")
    says(page, "No Dependencies yet")

    other = server.sign_up(operator=True, session=True).new_workspace()
    consumer = other.install(repository(variable("given", default="1", sensitive="true"))).capsuleId
    follow(page, "OutputShares")
    follow(page, "Offer Outputs")
    page.get_by_label("Producer").select_option(network.id)
    press(page, "Continue")
    page.get_by_label("key (sensitive)").check()
    page.get_by_label("Receiving Workspace").fill(other.workspace.id)
    press(page, "Make the offer")
    says(page, "Give a reason")
    check(page)
    page.get_by_label("Reason").fill(MARKUP)
    press(page, "Make the offer")
    says(page, "The offer is made.")

    theirs = visit(other, f"/w/{other.workspace.handle}/shares", java_script_enabled=False)
    press(theirs, "Accept")
    follow(theirs, "Add a Dependency")
    theirs.get_by_label("Consumer").select_option(consumer)
    press(theirs, "Continue")
    theirs.get_by_label("given").select_option("key")
    theirs.get_by_label("Pass on sensitive Outputs").check()
    press(theirs, "Add the Dependency")
    says(theirs, "Another Workspace")
    says(theirs, "network@")
    confirm(theirs, "Remove")
    says(theirs, "The Dependency is removed.")

    check(page)
    confirm(page, "Revoke")
    says(page, "The share is revoked.")
    follow(page, "Activity")
    says(page, f"offered Outputs of network@production {MARKUP}")
    assert other.email not in page.content()
    check(page)


def test_an_owner_syncs_a_source_and_sets_up_its_webhook(owner, repository, visit, check):
    code = repository(echo())
    commit = code.commit(message=MARKUP)
    body = {"workspaceId": owner.workspace.id, "name": MARKUP, "url": code.url}
    made = owner.post("/sources", body)
    page = visit(owner, f"/w/{owner.workspace.handle}/sources")
    check(page)
    follow(page, MARKUP)
    press(page, "Sync now")
    says(page, commit[:8])
    press(page, "Turn on")
    says(page, "Auto-sync is on")

    confirm(page, "Make a new secret")
    secret = page.get_by_role("textbox", name="Webhook secret").input_value()
    url = page.get_by_label("Webhook address").input_value()
    check(page)
    for token, status in ((made.hookSecret, 401), (secret, 202)):
        answer = httpx2.post(url, headers={"X-Gitlab-Token": token}, trust_env=False, timeout=120)
        assert answer.status_code == status
    page.reload()
    assert secret not in page.content()

    page.get_by_label("Default ref").fill("no such")
    press(page, "Save")
    says(page, "must be the name of a branch or tag")
    page.get_by_label("Default ref").fill("missing")
    press(page, "Save")
    says(page, "Saved.")
    owner.sync(made.source.id, ref="main")  # the webhook's sync is over too
    press(page, "Sync now")
    says(page, "Sync failed")


def test_an_owner_adds_tests_and_revokes_connections(server, owner, visit, check):
    page = visit(owner, f"/w/{owner.workspace.handle}/connections")
    follow(page, "Add a Connection")
    check(page)
    follow(page, "Any other provider")
    page.get_by_label("Name of the Connection").fill(MARKUP)
    page.get_by_label("Environment variables").fill(SECRET)
    press(page, "Save and test")
    expect(page.get_by_role("alert")).to_contain_text("NAME=value")
    check(page)
    page.get_by_label("Environment variables").fill(f"VAULT_TOKEN={SECRET}")
    page.get_by_label("Stops working").select_option("7")
    press(page, "Save and test")
    says(page, "Only its form was checked")
    says(page, "Expires in")
    confirm(page, "Revoke")
    says(page, "No Connections yet")

    follow(page, "Add a Connection")
    follow(page, "Git over HTTPS")
    page.get_by_label("Name of the Connection").fill(MARKUP)
    page.get_by_label("Access token").fill(SECRET)
    page.get_by_label("A repository to test it on").fill(f"https://127.0.0.1:{server.port}/no.git")
    press(page, "Save and test")
    expect(page.get_by_role("alert")).to_contain_text("until it passes a test")
    page.reload()
    press(page, "Test")
    expect(page.get_by_role("alert")).to_contain_text("until it passes a test")
    check(page)
    assert len(owner.get("/connections", workspaceId=owner.workspace.id).connections) == 1


def test_a_viewer_on_a_phone_reads_everything_and_is_offered_nothing(
    owner, viewer, repository, visit, check
):
    owner.connect({"KEY": SECRET}, displayName=MARKUP)
    body = {"workspaceId": owner.workspace.id, "name": MARKUP, "url": repository(echo()).url}
    source = owner.post("/sources", body).source
    page = visit(viewer, "/account", viewport={"width": 390, "height": 800})
    paths = "graph graph/new shares sources connections connections/new members settings"
    home = f"/w/{owner.workspace.handle}"
    for url in (
        f"/sources/{source.id}",
        *(f"{home}/{p}" for p in (*paths.split(), "settings/policy")),
    ):
        page.goto(url)
        says(page, "an owner")
        assert page.locator("main :is(.primary, form[method=post] button)").count() == 0, url
        check(page)


def test_a_token_is_shown_once_and_works_until_it_is_revoked(owner, visit, check):
    page = visit(owner, "/account", permissions=["clipboard-read", "clipboard-write"])
    follow(page, "Access tokens")
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_role("checkbox", name="Read").uncheck()
    press(page, "Make the token")
    says(page, "Choose at least one scope.")
    page.get_by_role("checkbox", name="Read").check()
    page.get_by_label("Workspace", exact=True).select_option(owner.workspace.id)
    press(page, "Make the token")
    press(page, "Copy")
    says(page, "Copied")
    script = Api(owner.url, page.evaluate("() => navigator.clipboard.readText()"))
    check(page)
    held = script.get("/account/tokens/current")
    assert (held.scopes, held.workspace_id) == (["read"], owner.workspace.id) and held.expires_at

    page.reload()
    assert script.token not in page.content()
    confirm(page, "Revoke")
    says(page, "The token is revoked.")
    script.get(owner.home, status=401)


def test_a_stranger_searches_the_api_reference(server, new_page, check):
    page = new_page(base_url=server.url)
    page.goto("/reference")
    page.get_by_role("searchbox").fill("post output-shares /approve")
    found = page.locator("[data-words]:visible")
    expect(found).to_have_count(1)
    check(page)
    found.click()
    says(page, "producerCapsuleId")
    check(page)
    page.goto("/reference")
    page.get_by_role("searchbox").fill(MARKUP)
    press(page, "Search")
    expect(page.get_by_text("No operation matches")).to_be_visible()
    stays_text(page)
