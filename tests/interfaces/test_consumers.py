from importlib import import_module

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from playwright.sync_api import expect

from tests.support.cli import on_terminal
from tests.support.interfaces import Declared, spec
from tests.support.manifests import CONSUME, OIDC, delivers, manifest
from tests.support.oauth import OAuthClient
from tests.support.programs import eventually
from tests.support.repository import echo, variable

ENDPOINT = "https://127.0.0.1:1"


def app(*needs):
    module = variable("issuer", type="string") + variable("client_id", type="string") + echo()
    requires = [delivers("http.endpoint", {}), OIDC, *needs]
    return {"main.tf": module} | manifest({"inputs": [], "requires": requires})


def choose(api, capsule, **interfaces):
    snapshot_id = api.sync(capsule.sourceId).sourceSnapshotId
    return api.configure(capsule, sourceSnapshotId=snapshot_id, options={"interfaces": interfaces})


@pytest.mark.slow
def test_an_alias_keeps_its_interface_until_a_plan_changes_it(server, repository):
    api, code = (
        server.sign_up(operator=True, session=True).new_workspace(),
        repository(app(CONSUME)),
    )
    old = Declared.new(api, name="old")
    run = api.apply(api.install(code, endpoint=ENDPOINT))
    capsule, route = (
        api.capsule(run.capsuleId),
        f"/capsules/{run.capsuleId}/interface-materializations",
    )
    assert run.consumedInterfaces[0].chosen.id == old.id
    client = OAuthClient(server.url, run.oidcClient.clientId, run.oidcClient.redirectUri)
    Declared.new(api, spec(access={"visibility": "private"}), capsule, "hidden")
    new = Declared.new(api, name="new")

    runtime = client.api(api)

    assert runtime.get(route).materializations == []
    old.vouch()
    (found,) = runtime.get(route).materializations
    assert (found.key, found.interfaceId, found.permissions) == ("search", old.id, ["mcp.invoke"])
    assert old.bindings[0].spec.subjectRef.id != api.workspace.ownerUserId
    me, listing = api.workspace.ownerUserId, f"{old.route}/bindings"
    direct, _ = old.bind(me), old.bind("someone-else")
    assert api.get(listing, accountId=me).bindings == [old.bindings[0], direct]
    runtime.get(listing, 403, accountId=me, permission="mcp.invoke")
    assert "requiredInterfaces" not in api.config(capsule)
    api.refused(403, "GET", route)

    for choices, why in (
        ({}, 'Several Interfaces fit the alias "search": /new, /old.'),
        ({"search": "app/hidden"}, "These are: /new, /old."),
        ({"find": "/new"}, "no alias of this Capsule"),
    ):
        assert why in api.refusal_to_install(code, name="b", endpoint=ENDPOINT, interfaces=choices)

    old.change(spec=spec(version="previous"))
    assert runtime.get(route).materializations == [] and old.bindings[0].status.phase == "Revoked"
    api.apply(api.configure(capsule))  # another change does not choose the only one that is left
    condition = api.capsule(capsule.id).condition
    assert (condition.reason, condition.interfaceAlias) == ("interface_gone", "search")

    mended = choose(api, capsule, search="/new")
    (shown,) = mended.consumedInterfaces
    assert mended.hasChanges and (shown.previous.id, shown.chosen.id) == (old.id, new.id)
    assert client.authorize(api, scope="openid").status_code == 503 and new.bindings == []
    api.apply(mended)
    assert "condition" not in api.capsule(capsule.id)
    assert [item.interfaceId for item in client.api(api).get(route).materializations] == [new.id]

    code.commit(app())
    changed = api.configure(capsule, sourceSnapshotId=api.sync(capsule.sourceId).sourceSnapshotId)
    assert new.bindings[0].status.phase == "Ready"
    api.apply(changed)
    assert new.bindings[0].status.phase == "Revoked"


def offering():
    offer = {"key": "tools", "name": "tools", "spec": spec()}
    return {"main.tf": echo()} | manifest({"inputs": [], "interfaces": [offer]})


@pytest.mark.slow
def test_an_interface_that_goes_while_its_consumer_is_planned_is_not_replaced(api, cli, repository):
    notes = api.deploy(repository(offering()), name="notes")
    Declared.new(api, name="other")
    install = "install", repository(app(CONSUME)).url, "--name", "app", "--endpoint", ENDPOINT
    shown = cli(*install, "--interface", "search=notes", "--no-apply").out
    assert 'As "search" it calls notes@production/tools' in shown

    destroy = api.wait(api.call("DELETE", f"/capsules/{notes.id}").run)
    assert "is called by app@production" in str(api.get(f"/runs/{destroy.id}/logs"))
    api.apply(destroy)
    assert "That Interface is gone" in cli("apply", "app", "--yes").out

    assert "--interface search=CAPSULE" in cli("status", "app").out
    shown = cli("configure", "app", "--interface", "search=/other").out
    assert "calls /other, in place of notes@production/tools" in shown


@pytest.mark.slow
def test_a_terminal_is_asked_when_several_fit(api, env, repository):
    _, second = (Declared.new(api, name=name) for name in ("first", "second"))
    url = repository(app(CONSUME)).url
    with on_terminal(env, "install", url, "--endpoint", ENDPOINT, "--no-apply") as terminal:
        for question, answer in (("/first, /second", "third"), ("Give one of them", "/second")):
            terminal.expect(f"(?s){question}.*Which Interface")
            terminal.sendline(answer)
    (capsule,) = api.get(f"{api.home}/capsules").capsules
    (use,) = api.get(f"/capsules/{capsule.id}/consumed-interfaces").consumedInterfaces
    assert use.chosen.id == second.id


@pytest.mark.slow
def test_a_workspace_file_installs_the_offering_app_first(api, cli, repository, tmp_path):
    Declared.new(api, name="other")
    file, exported = tmp_path / "workspace.toml", tmp_path / "exported.toml"
    file.write_text(f"""
        sources.app = {{url = "{repository(app(CONSUME)).url}"}}
        sources.notes = {{url = "{repository(offering()).url}"}}
        [[capsules]]
        name = "app"
        source = "app"
        endpoint = "{ENDPOINT}"
        interfaces = {{search = "notes"}}
        [[capsules]]
        name = "notes"
        source = "notes"
    """)
    cli("workspace", "apply", file, "--yes")

    cli("workspace", "export", "--output", exported)
    assert "notes@production/tools" in exported.read_text()
    for each in (file, exported):
        assert "is as the file says" in cli("workspace", "apply", each).out
    file.write_text(file.read_text().replace('search = "notes"', 'search = "/other"'))
    shown = cli("workspace", "apply", file, "--yes").out
    assert "interfaces.search: notes@production/tools -> /other" in shown
    assert "search = /other" in cli("status", "app").out


@pytest.mark.slow
def test_the_dashboard_asks_for_an_interface_and_again_when_it_is_lost(
    owner, repository, visit, axe
):
    first, _ = (Declared.new(owner, name=name) for name in ("first", "second"))
    page = visit(owner, f"/new?workspace={owner.workspace.handle}")
    page.locator("#git").fill(repository(app(CONSUME)).url)
    page.locator("#git").press("Enter")
    page.get_by_label("The app's HTTPS address").fill(ENDPOINT)
    page.get_by_role("button", name="Create the plan").click()
    expect(page.get_by_text("Choose one of these Interfaces.")).to_be_visible()
    page.get_by_label("search", exact=True).select_option(label="/first")
    page.get_by_role("button", name="Create the plan").click()
    expect(page.get_by_role("link", name="/first")).to_be_visible(timeout=120_000)
    (capsule,) = owner.get(f"{owner.home}/capsules").capsules
    owner.apply(owner.runs(capsule)[0])
    first.retire()

    page = visit(owner, f"/w/{owner.workspace.handle}")
    page.get_by_role("link", name="The Interface that it calls as search is gone").click()
    page.get_by_role("link", name="Choose Interfaces").click()
    expect(page.get_by_label("search", exact=True)).to_have_value("")
    page.get_by_label("search", exact=True).select_option(label="/second")
    axe(page)
    page.get_by_role("button", name="Create the plan").click()

    expect(page.get_by_text("Until now it called /first.")).to_be_visible(timeout=120_000)
    expect(page.get_by_role("heading", name="Ready to apply")).to_be_visible()
    owner.apply(owner.runs(capsule)[0])
    page = visit(owner, f"/capsules/{capsule.id}/interfaces")
    expect(page.get_by_role("link", name="/second")).to_be_visible()
    axe(page)


@pytest.mark.slow
def test_consumers_from_before_there_were_choices_keep_what_they_use(new_server, repository):
    server, code = new_server().start(), repository(app(CONSUME))
    api, quiet = (server.sign_up(operator=True, session=True).new_workspace() for _ in "ab")
    used, only = Declared.new(api), Declared.new(quiet)
    signed_in, unsure, unvisited = (
        where.apply(where.install(code, name=name, endpoint=ENDPOINT))
        for where, name in ((api, "signed-in"), (api, "unsure"), (quiet, "unvisited"))
    )
    client = signed_in.oidcClient
    OAuthClient(server.url, client.clientId, client.redirectUri).api(api)
    Declared.new(api)
    server.stop()
    with (
        server.database.write() as db,
        Operations.context(MigrationContext.configure(db.connection)),
    ):
        forget = "UPDATE install_configs SET settings = json_remove(settings, '$.interfaceIds')"
        db.execute(sa.text(forget))
        db.execute(sa.text("ALTER TABLE outputs DROP COLUMN outdated"))
        import_module("takosumi.base.migrations.versions.0009_chosen_interfaces").upgrade()
    server.start()

    for where, run, kept in ((api, signed_in, used), (quiet, unvisited, only)):
        assert where.run(run.id).consumedInterfaces[0].chosen.id == kept.id
    condition = eventually(lambda: api.capsule(unsure.capsuleId).get("condition"))
    assert condition.reason == "interface_not_chosen"
