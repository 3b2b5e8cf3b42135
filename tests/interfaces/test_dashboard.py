"""The pages of Interfaces and their Bindings."""

import pytest
from playwright.sync_api import expect

from tests.support.interfaces import Declared, literal, spec
from tests.support.markup import MARKUP, stays_text
from tests.support.repository import echo

pytestmark = pytest.mark.slow


def test_a_binding_is_granted_waits_for_its_host_and_is_revoked(server, owner, viewer, visit, axe):
    own_address = literal(f"https://127.0.0.1:{server.port}/tools")
    document = {"transport": "streamable-http", "note": MARKUP}
    tools = Declared.new(owner, spec(own_address, document=document), name="tools")
    tools.bind(MARKUP, kind="ServiceAccount")
    page = visit(owner, f"/w/{owner.workspace.handle}/interfaces")
    axe(page)
    page.get_by_role("link", name="tools").click()

    page.get_by_label("Member", exact=True).select_option(label=viewer.email)
    page.get_by_label("Delivery").select_option("oauth2")
    page.get_by_label("Permissions").fill('"quoted"')
    page.get_by_role("button", name="Grant").click()
    expect(page.locator("#permissions-note")).to_contain_text("plain ASCII")
    page.get_by_label("Permissions").fill("mcp.invoke")
    page.get_by_role("button", name="Grant").click()

    row = page.locator("li", has_text=viewer.email)
    expect(row).to_contain_text("It waits for the proof of the host.")
    assert page.locator("pre").first.inner_text() in tools.bindings[1].status.conditions[0].message
    page.get_by_role("button", name="Check now").click()
    expect(page.get_by_text("the address guard did not let the server look")).to_be_visible()
    axe(page), stays_text(page)

    theirs = visit(viewer, tools.route, color_scheme="dark", viewport={"width": 390, "height": 800})
    expect(theirs.get_by_text("Only an owner or an admin can grant")).to_be_visible()
    expect(theirs.locator("main form")).to_have_count(0)
    axe(theirs)

    page.get_by_role("button", name="Vouch for it").click()
    expect(row.locator(".badge")).to_have_text("Ready")
    row.get_by_role("button", name="Revoke").click()
    expect(row.locator(".badge")).to_have_text("Revoked")
    assert [binding.status.phase for binding in tools.bindings] == ["Ready", "Revoked"]

    page.get_by_text("Shut someone out").click()
    page.get_by_label("Who", exact=True).select_option(label=owner.email)
    page.get_by_role("button", name="Revoke in every app").click()
    expect(page.locator("main li", has_text=owner.email).locator(".badge")).to_have_text("Revoked")


def test_an_interface_that_could_not_be_made_is_retried(server, owner, repository, visit, axe):
    wanted = spec(literal(f"https://127.0.0.1:{server.port}/tools"))
    blueprint = {"key": "tools", "name": "tools", "spec": wanted}
    run = owner.install(repository(echo()), interfaceBlueprints=[blueprint])
    in_the_way = Declared.new(owner, wanted, owner.capsule(run.capsuleId), "tools")
    owner.apply(run)

    page = visit(owner, "/")
    page.get_by_role("link", name="An Interface could not be made.").click()
    expect(page.get_by_text('already has an Interface "tools"')).to_be_visible()
    axe(page)
    in_the_way.retire()
    page.get_by_role("button", name="Retry").click()

    expect(page.get_by_role("heading", name="Missing Interfaces")).to_have_count(0)
    expect(page.locator("main li", has_text="tools")).to_contain_text("Resolved")
