"""What waits for a person is on the overview, and can be dealt with on a page."""

import re
from datetime import timedelta

from takosumi.base.ids import now
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from tests.dashboard.crawler import Page
from tests.dashboard.steps import signed_in
from tests.support.api import unique
from tests.support.interfaces import Declared, address
from tests.support.programs import eventually
from tests.support.repository import echo, output, shell, thing


def text(answer):
    return " ".join(Page(str(answer.url), answer.text).text.split())


def test_the_overview_keeps_what_was_left_unfinished(server, owner, repository):
    forgotten = owner.install(repository(echo()), name="forgotten")
    broken = thing("made") + thing("half", "terraform_data.made.id", shell("exit 1"))
    owner.apply(owner.install(repository(broken), name="half"), expect="failed")
    source = owner.capsule(forgotten.capsuleId).sourceId
    with server.database.write() as db:
        db.update(RunRow, forgotten.id, planned_at=now() - timedelta(days=8))
        db.update(CapsuleRow, forgotten.capsuleId, recheck_at=now())
        held = {"source_id": source, "number": 7, "stage": "waiting", "title": "From a fork"}
        db.insert(PullRequestRow, id=unique(), workspace_id=owner.workspace.id, **held)
    owner.get("/workspaces")  # makes a personal Workspace, which is newer and empty
    me = signed_in(server, owner, follow_redirects=True)

    eventually(lambda: "Left unfinished 1 forgotten" in text(me.get("/")))
    shown = text(me.get("/"))
    assert "Failures 1 half" in shown and "half production Failed Partly applied" in shown
    assert "Pull requests that need a go-ahead 1 #7 From a fork" in shown


def test_a_cancel_is_one_message(server, owner, repository):
    slow = thing("slow", '"x"', shell("echo begun; sleep 60"), count=3)
    run = owner.start_apply(owner.install(repository(slow + thing("later", "terraform_data.slow"))))
    eventually(lambda: len(re.findall(r"begun$", owner.log(run), re.M)) == 3)
    owner.post(f"/runs/{run.id}/cancel")

    assert owner.wait(run).status == "cancelled"
    said = owner.get(f"/runs/{run.id}/logs").diagnostics
    assert [item.message for item in said] == ["The Run was cancelled."]
    shown = text(signed_in(server, owner).get(f"/runs/{run.id}"))
    assert "This Run was cancelled" in shown and "Diagnostics" not in shown


def test_a_receiver_finds_an_offer_by_its_names_and_declines_it(
    server, api, owner, repository, cli
):
    network = owner.deploy(repository(output("it", '"x"')), name="network")
    giver, receiver = signed_in(server, owner, True), server.member(api, "admin", session=True)
    theirs, home = signed_in(server, receiver, True), f"/w/{api.workspace.handle}"
    form = {"producer": network.id, "outputs": "it", "toWorkspaceId": api.workspace.id}
    for _ in range(3):
        offered = giver.post(f"/w/{owner.workspace.handle}/shares/new", data=form)
    assert api.workspace.handle not in offered.text
    first, second, third = api.get("/output-shares", workspaceId=api.workspace.id).shares

    assert f"network@production {owner.workspace.handle} offers it." in text(theirs.get(home))
    owner.refused(403, "POST", f"/output-shares/{first.id}/decline")
    declined = theirs.post(f"{home}/shares/{first.id}/decline")
    assert f"network@production , offered by {owner.workspace.handle} Declined" in text(declined)
    assert f"/capsules/{network.id}" not in declined.text
    api.refused(409, "POST", f"/output-shares/{first.id}/approve")
    cli("share", "decline", second.id)
    cli("share", "approve", third.id)
    assert "already accepted" in cli("share", "decline", third.id, code=1).err

    assert "Offered Outputs" not in text(theirs.get(home))
    assert (
        len(api.events("output_share.declined")) == len(owner.events("output_share.declined")) == 2
    )
    assert "declined Outputs of network@production" in text(theirs.get(f"{home}/activity"))


def test_an_interface_is_declared_bound_and_retired_on_pages(server, owner, viewer, repository):
    owner.deploy(repository(output("url", f'"{address()}"')), name="shop")
    me, new = signed_in(server, owner, True), f"/w/{owner.workspace.handle}/interfaces/new"
    form = {"name": "shop", "type": "interface.ui.surface", "address": "url", "title": "Our shop"}
    for wrong, why in (
        ({}, "Give a URL, or a Capsule"),
        ({"address": "ftp://127.0.0.1/"}, "must be an HTTP(S) URL"),
        ({"type": "", "spec": "{"}, "not JSON"),
        ({"name": "1", "capsule": "shop"}, "start with a letter"),
    ):
        assert why in text(me.post(new, data=form | wrong))
    made = me.post(new, data=form | {"capsule": "shop@production"})
    shop = Declared(owner, made.url.path.rpartition("/")[2])
    assert shop.status.phase == "Resolved"

    grant = {"member": viewer.member.accountId, "permissions": "ui.open", "delivery": "none"}
    for wrong, why in (
        ({"permissions": "ui.opne"}, "knows only the permission ui.open"),
        ({"member": viewer.email}, "Choose one of the Workspace's members"),
    ):
        assert why in text(me.post(f"{shop.route}/bindings", data=grant | wrong))
    me.post(f"{shop.route}/bindings", data=grant)
    assert "Our shop" in text(signed_in(server, viewer, True).get("/"))

    (retire,) = (it for it in Page(str(made.url), made.text).forms if it.action.endswith("/retire"))
    for action in (new, retire.action, f"{shop.route}/bindings"):
        assert signed_in(server, viewer).post(action, data=form | grant).status_code == 403
    me.post(retire.action, data=dict(retire.values))
    assert (shop.status.phase, shop.bindings[0].status.phase) == ("Retired", "Revoked")
