"""Adding a deployment and changing it, in Chromium."""

import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from takosumi.server import admin
from tests.dashboard.steps import (
    PHONE,
    SECRET,
    follow,
    is_headed,
    press,
    run_shown,
    says,
    signed_in,
)
from tests.support.manifests import ENDPOINT, notes
from tests.support.markup import MARKUP
from tests.support.repository import DICE, echo, output, thing, variable

SHOP = (
    variable("title", type="string", description=json.dumps(MARKUP))
    + variable("replicas", type="number", default=2)
    + variable("zones", type="list(string)", default='["a"]')
    + variable("public", type="bool", default="false")
    + variable("key", type="string", sensitive="true")
    + echo("[var.title, var.replicas, var.zones, var.public, nonsensitive(length(var.key))]")
)


def field(page, name):
    return page.get_by_label(name, exact=True)


def note(page, name):
    return page.locator(f'[id="var.{name}-error"]')


@pytest.mark.slow
def test_a_newcomer_goes_from_the_sign_in_link_to_applied_outputs(
    server, owner, repository, new_page, check
):
    code = repository({"shop/main.tf": SHOP + DICE, "other/main.tf": echo()})
    code.commit(message=MARKUP)
    page = new_page(base_url=server.url)
    page.goto(admin.login_link(server.database, server.url, owner.email))
    page.get_by_role("main").get_by_role("button").click()
    page.goto("/new")
    field(page, "Git URL").fill(MARKUP)
    press(page, "Continue")
    says(page, "Enter a Git address")
    expect(field(page, "Git URL")).to_have_value(MARKUP)
    check(page)

    field(page, "Git URL").fill(code.url)
    field(page, "Branch, tag or commit").fill("no-such-branch")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("no-such-branch")
    field(page, "Branch, tag or commit").fill("")
    press(page, "Continue")
    is_headed(page, "Which module do you want to deploy?")
    check(page)
    follow(page, "shop")
    says(page, MARKUP)
    field(page, "Name").fill("shop")
    with page.expect_response(lambda answer: "zones" in (answer.request.post_data or "")):
        field(page, "key").fill(SECRET)
    field(page, "title").fill(MARKUP)
    with page.expect_response(lambda answer: "many" in (answer.request.post_data or "")):
        field(page, "replicas").fill("many")

    # The tab is closed, and nothing but the secret is lost.
    page, closed = page.context.new_page(), page
    closed.close()
    page.goto("/new")
    follow(page, "shop")
    expect(field(page, "title")).to_have_value(MARKUP)
    check(page)
    field(page, "zones").fill("[")
    field(page, "key").fill(SECRET)
    press(page, "Create the plan")
    expect(note(page, "replicas")).to_contain_text("Enter a number")
    expect(note(page, "zones")).to_contain_text("a list or an object")
    expect(field(page, "replicas")).to_be_focused()
    expect(field(page, "key")).to_have_value(SECRET)
    check(page)

    field(page, "replicas").fill("3")
    field(page, "zones").fill('["b", "c"]')
    field(page, "public").select_option("true")
    field(page, "random").select_option("new")
    field(page, "Environment variables").fill(f"DICE_KEY={SECRET}")
    press(page, "Create the plan")
    run = run_shown(page, owner)
    press(page, "Apply this plan")
    is_headed(page, "Applied")
    check(page)
    assert run.injectedEnvNames == ["DICE_KEY"]
    wanted = [MARKUP, 3, ["b", "c"], True, len(SECRET)]
    assert owner.outputs(owner.capsule(run.capsuleId)) == {"it": wanted}


@pytest.mark.slow
def test_a_manifest_shapes_the_form_and_its_build_waits_for_approval(
    owner, repository, visit, check
):
    build = {"commands": [{"argv": ["touch", "built", "two \u202ewords"]}], "outputs": ["built"]}
    code = repository(notes(sourceBuild=build))
    page = visit(owner, f"/install?{urlencode({'git': code.url, 'ref': 'main'})}", **PHONE)
    expect(field(page, "Git URL")).to_have_value(code.url)
    assert owner.get("/sources", workspaceId=owner.workspace.id).sources == []

    press(page, "Continue")
    says(page, "touch built 'two \\u202ewords'")
    says(page, "Let people sign in to it with Takosumi")
    press(page, "Create the plan")
    says(page, "Choose whether these commands may run.")
    expect(note(page, "title")).to_have_text("This needs a value.")
    check(page)
    field(page, "Title").fill("Ours")
    field(page, "The app's HTTPS address").fill(ENDPOINT)
    page.get_by_label("Approve these commands").check()
    press(page, "Create the plan")

    run = run_shown(page, owner)
    config = owner.config(owner.capsule(run.capsuleId))
    assert (run.status, config.sourceBuild, config.endpoint) == ("succeeded", build, ENDPOINT)


@pytest.mark.slow
def test_existing_state_is_taken_over_without_javascript(owner, repository, visit):
    code = repository(echo())
    state = json.dumps(owner.state(owner.deploy(code).id)).encode()
    page = visit(owner, "/new", java_script_enabled=False)
    field(page, "Git URL").fill(code.url)
    press(page, "Continue")

    def upload(content):
        file = {"name": "state.json", "mimeType": "application/json", "buffer": content}
        field(page, "State file (optional)").set_input_files(file)
        press(page, "Create the plan")

    upload(b"{}")
    says(page, "This is not an OpenTofu state.")
    field(page, "Name").fill("app")
    upload(state)
    says(page, "already has a Capsule of this name")
    field(page, "Name").fill("moved")
    press(page, "Create the plan")

    assert run_shown(page, owner).hasChanges is False


@pytest.mark.slow
def test_an_edit_a_new_ref_and_a_re_adoption_each_end_in_a_plan(
    owner, viewer, repository, visit, check
):
    code = repository(variable("text") + variable("old", default='"x"') + echo("var.text"))
    capsule = owner.deploy(code, variables={"text": "one", "old": "y"})
    page = visit(owner, f"/capsules/{capsule.id}")
    follow(page, "Edit variables")
    expect(field(page, "text")).to_have_value("one")
    field(page, "text").fill(MARKUP)
    check(page)
    press(page, "Create the plan")
    owner.apply(run_shown(page, owner))
    assert owner.outputs(capsule) == {"it": MARKUP}

    code.git("checkout", "-qb", "next")
    more = variable("size", type="number") + thing("disk", "var.size") + output("size", "var.size")
    code.commit({"main.tf": variable("text") + echo("var.text") + more})
    page.goto(f"/capsules/{capsule.id}/ref")
    field(page, "Branch, tag or commit").fill("missing")
    press(page, "Create the plan")
    expect(field(page, "Branch, tag or commit")).to_have_attribute("aria-invalid", "true")
    check(page)
    field(page, "Branch, tag or commit").fill("next")
    press(page, "Create the plan")
    is_headed(page, "Re-adopt a commit")
    says(page, "This commit needs a value for: size")
    says(page, "will be removed: old")
    check(page)
    field(page, "size").fill("20")
    press(page, "Create the plan")
    owner.apply(run_shown(page, owner))
    assert owner.outputs(capsule) == {"it": MARKUP, "size": 20}
    assert owner.capsule(capsule.id).adoptedSourceRevision.ref == "next"

    for path in ("/new", *(f"/capsules/{capsule.id}/{end}" for end in ("edit", "ref", "re-adopt"))):
        reading = visit(viewer, f"{path}?workspace={owner.workspace.handle}", **PHONE)
        says(reading, "Only owners and admins")
        assert reading.locator("main form").count() == 0


def test_a_draft_is_its_authors_alone_and_a_password_in_the_url_is_not_shown_again(
    server, owner, viewer
):
    mine, theirs = signed_in(server, owner), signed_in(server, viewer)
    form = {"workspace": owner.workspace.handle, "key": "one", "git": "file:///unread"}
    draft = mine.post("/new", data=form).headers["location"]

    assert mine.post("/new", data=form).headers["location"] == draft
    assert theirs.post("/new", data=form).status_code == 403
    for end in ("fetch", "discard", "save", "configure", "repository"):
        assert theirs.post(f"{draft}/{end}", data=form).status_code in (403, 404), end
    refused = mine.post("/new", data=form | {"git": f"https://me:{SECRET}@127.0.0.1/a.git"})
    assert refused.status_code == 400 and SECRET not in refused.text
    assert "Leave the user name and password out" in refused.text
