"""The overview and a Capsule's tabs."""

from html import escape

import pytest
from playwright.sync_api import expect

from tests.dashboard.steps import PHONE, press, run_shown, signed_in
from tests.support.interfaces import Declared, from_output, surface
from tests.support.markup import MARKUP, stays_text
from tests.support.repository import echo, output, thing, variable

SECRET, NEXT_SECRET = "first-secret-value", "second-secret-value"
TABS = ("Resources", "Runs", "History", "Interfaces", "Dependencies", "Settings", "Summary")
MODULE = (
    variable("text")
    + variable("key", sensitive="true")
    + echo("var.text")
    + thing("vault", "{ key = var.key }")
    + output("key", "var.key", sensitive="true")
    + output("url", '"https://shop.example.test/"')
    + output("trap", '"javascript:alert(1)"')
)


def open_tab(page, name):
    tabs = page.get_by_role("navigation", name="Capsule")
    tabs.get_by_role("link", name=name).click()
    expect(tabs.locator("[aria-current]")).to_have_text(name)
    page.wait_for_load_state()


def test_the_front_page_leads_to_a_workspace_or_to_making_one(server, owner):
    assert signed_in(server, owner).get("/").headers["location"] == f"/w/{owner.workspace.handle}"
    assert (
        signed_in(server, server.sign_up(session=True)).get("/").headers["location"]
        == "/workspaces/new"
    )
    welcome = signed_in(server, owner).get("/", follow_redirects=True).text
    assert 'name="git"' in welcome.partition('method="post" action="/new"')[2]


@pytest.mark.slow
def test_only_an_admin_who_types_its_name_removes_a_capsule(server, owner, viewer, repository):
    run = owner.install(repository(echo()), name="shop")
    url, home = f"/capsules/{run.capsuleId}", f"/w/{owner.workspace.handle}"
    mine, theirs, stranger = (
        signed_in(server, api) for api in (owner, viewer, server.sign_up(session=True))
    )
    assert f"/runs/{run.id}" in mine.get(home).text.partition('id="need-review"')[2]

    for tab in ("", "/resources", "/runs", "/history", "/interfaces", "/dependencies", "/settings"):
        assert theirs.get(url + tab).status_code == 200
        assert stranger.get(url + tab).status_code == 403
    assert stranger.get(f"{url}/compare?first=0&second=1").status_code == 403
    for form in ("fetch-and-plan", "plan", "drift-check", "auto-update", "destroy"):
        for other in (theirs, stranger):
            refused = other.post(f"{url}/{form}", data={"name": "shop", "on": "true"})
            assert refused.status_code == 403, form
    mistyped = mine.post(f"{url}/destroy", data={"name": "<shop>"})
    assert mistyped.status_code == 400 and escape("<shop>") in mistyped.text
    assert owner.capsule(run.capsuleId).status == "pending"

    assert mine.post(f"{url}/destroy", data={"name": "shop"}).status_code == 303

    assert owner.capsule(run.capsuleId).status == "destroyed"
    assert "need-review" not in mine.get(home).text


@pytest.mark.slow
def test_an_owner_updates_compares_rolls_back_and_destroys(owner, viewer, repository, visit, axe):
    code, about = repository(MODULE), {"environment": MARKUP}
    capsule = owner.deploy(code, name="shop", capsule=about, variables={"text": "a", "key": SECRET})
    owner.apply(owner.configure(capsule, {"text": MARKUP, "key": NEXT_SECRET}))
    app = surface(from_output("url"), display={"title": MARKUP, "description": MARKUP})
    Declared.new(owner, app, capsule).bind(owner.workspace.ownerUserId, "ui.open")

    page = visit(owner, "/")
    expect(page.locator(".launcher a")).to_have_attribute("href", "https://shop.example.test/")
    axe(page), stays_text(page)
    page.get_by_label("Search by name").fill("sh%")
    expect(page.get_by_text("No Capsule matches.")).to_be_visible()
    page.get_by_label("Search by name").fill("HO")
    page.locator("#capsule-list").get_by_role("link", name="shop").click()

    code.commit({"more.tf": thing("more")}, MARKUP)
    page.get_by_role("button", name="Plan", exact=True).click()
    assert owner.apply(run_shown(page, owner)).summary.add == 1

    page.goto(f"/capsules/{capsule.id}")
    for tab in TABS:
        open_tab(page, tab)
        axe(page), stays_text(page)
        assert "secret-value" not in page.content()
    expect(page.locator("dd", has_text=MARKUP)).to_have_count(3)  # Output, variable and commit

    open_tab(page, "History")
    page.get_by_label("From generation").fill("1")
    press(page, "Compare")
    changed = page.locator(".compared", has_text="terraform_data.it")
    expect(changed.locator("del").first).to_have_text('"a"')
    expect(changed.locator("ins").first).to_contain_text(MARKUP[:5])
    expect(page.locator(".compared", has_text="vault")).to_contain_text("Value hidden")
    expect(page.locator(".compared", has_text="terraform_data.more")).to_contain_text("New")
    assert "secret-value" not in page.content()
    axe(page), stays_text(page)

    theirs = visit(viewer, "/", **PHONE)
    axe(theirs)
    expect(theirs.locator(".launcher")).to_have_count(0)
    theirs.goto(f"/capsules/{capsule.id}")
    for tab in TABS:
        open_tab(theirs, tab)
        expect(theirs.locator("main form[method=post]")).to_have_count(0)
        axe(theirs)
    expect(theirs.get_by_text("Only owners and admins can change a Capsule.")).to_be_visible()

    open_tab(page, "History")
    press(page, "Plan a rollback")
    assert run_shown(page, owner).summary.destroy == 1

    page.goto(f"/capsules/{capsule.id}/settings")
    press(page, "Turn on")
    expect(page.get_by_text(f"in the name of {owner.email}")).to_be_visible()
    assert owner.get(f"/sources/{capsule.sourceId}").source.autoSync
    page.get_by_label("Type shop to confirm").fill("shop")
    press(page, "Plan to destroy")
    run = run_shown(page, owner)
    assert (run.type, run.status) == ("destroy_plan", "waiting_approval")


@pytest.mark.slow
def test_a_dependency_is_added_and_removed(owner, repository, visit):
    owner.deploy(repository(echo()), name="network")
    app = owner.deploy(repository(variable("net", default='""') + echo("var.net")))
    page = visit(owner, f"/capsules/{app.id}/dependencies", java_script_enabled=False)

    for label, text in (
        ("From Capsule", "nowhere"),
        ("Its Output", "it"),
        ("Into variable", "net"),
    ):
        page.get_by_label(label).fill(text)
    press(page, "Add Dependency")
    expect(page.locator("#producer-note")).to_contain_text("no single Capsule")
    page.get_by_label("From Capsule").fill("network@production")
    press(page, "Add Dependency")

    expect(page.get_by_text("var.net")).to_be_visible()
    expect(page.get_by_text("A Dependency has changed.")).to_be_visible()
    press(page, "Remove")
    expect(page.get_by_text("It takes no Outputs")).to_be_visible()
