"""People who leave, people who come by invitation, and what the audit trail keeps of both."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from takosumi.ledger.accounts import identities
from takosumi.ledger.accounts.identities import Person
from tests.dashboard.steps import follow, press, says, signed_in
from tests.signin.visitor import Visitor, address, link_for, path_of
from tests.support.api import unique
from tests.support.repository import echo, thing


def form_of(page, action):
    """What a browser would send without being typed into."""
    return {"_once": re.search(r'name="_once" value="([^"]+)"', page.text)[1]} | action


def test_disabling_an_account_ends_all_of_it_at_once(server, owner, repository):
    leaver = server.member(owner, "admin", session=True)
    alone = server.sign_up(session=True, email=leaver.email).new_workspace()
    token, link = leaver.with_token(), link_for(server, leaver.email)
    invitation = leaver.post(f"{owner.home}/invitations", {"email": address()})
    person = Person("https://id.example.test", unique(), leaver.email, True)
    with server.database.write() as db:
        account_id = identities.find_or_create_account(db, person, [])
    owner.set_policy(approvalRules=[{"alwaysRequire": True}])
    run = owner.install(repository(echo()))
    leaver.post(f"/runs/{run.id}/approve")
    leaver.refused(403, "POST", f"/admin/accounts/{account_id}/disable")

    done = server.command("admin", "disable", leaver.email)
    assert f"takosumi admin owner {alone.workspace.handle} EMAIL" in done.stderr
    for api in (leaver, alone, token):
        api.refused(401, "GET", "/workspaces")
    assert Visitor(server).post(link).status_code == 404
    assert Visitor(server).get(path_of(invitation.url)).status_code == 404
    assert owner.run(run.id).status == "waiting_approval"
    owner.refused(409, "POST", f"{owner.home}/members", {"email": leaver.email})
    with server.database.write() as db:  # under another address, which could otherwise sign up
        moved = Person(person.issuer, person.subject, address(), True)
        assert identities.find_or_create_account(db, moved, ["example.test"]) == account_id

    visitor = signed_in(server, owner)
    assert (
        visitor.post(
            "/admin/owners", data={"handle": owner.workspace.handle, "email": owner.email}
        ).status_code
        == 409
    )
    assert (
        visitor.post(
            "/admin/owners", data={"handle": alone.workspace.handle, "email": owner.email}
        ).status_code
        == 303
    )
    assert owner.get(alone.home).workspace.ownerUserId == owner.workspace.ownerUserId
    assert owner.post(f"/admin/accounts/{account_id}/enable").workspaces == []
    token.refused(401, "GET", "/workspaces")
    Visitor(server).sign_in(leaver.email)
    events = owner.get("/admin/activity", actor=leaver.email).events
    assert [it.action for it in events[:4]] == [
        "session.started",
        "operator.link_issued",
        "account.enabled",
        "account.disabled",
    ]
    assert events[2].actorEmail == owner.email and "token.created" in {it.action for it in events}


def test_a_removed_members_bound_token_stays_dead_when_they_return(server, owner):
    member = server.member(owner, "admin", session=True)
    bound, free = member.with_token(workspace_id=owner.workspace.id), member.with_token()
    owner.call("DELETE", f"{owner.home}/members/{bound.record.subject}")
    assert (
        bound.refused(403, "GET", "/account/tokens/current").code == "workspace_membership_inactive"
    )
    owner.post(f"{owner.home}/members", {"email": member.email})
    bound.refused(401, "GET", owner.home)
    free.get(owner.home)


def test_an_approval_does_not_return_with_an_account_that_was_disabled(server, owner, repository):
    admin = server.member(owner, "admin")
    owner.set_policy(approvalRules=[{"alwaysRequire": True, "notByRequester": True}])
    run = owner.install(repository(echo()))
    admin.post(f"/runs/{run.id}/approve")
    for verb in ("disable", "enable"):
        owner.post(f"/admin/accounts/{admin.member.accountId}/{verb}")
    owner.post(f"{owner.home}/members", {"email": admin.email, "role": "admin"})

    assert owner.run(run.id).status == "waiting_approval"
    owner.refused(409, "POST", f"/runs/{run.id}/apply")


def test_an_admin_cannot_supply_their_own_second_approver(server, owner):
    admin, friend = server.member(owner, "admin"), server.sign_up()
    early = admin.post(f"{owner.home}/invitations", {"email": address(), "role": "admin"})
    owner.set_policy(approvalRules=[{"notByRequester": True}])
    for route in ("members", "invitations"):
        refusal = admin.refused(
            403, "POST", f"{owner.home}/{route}", {"email": friend.email, "role": "admin"}
        )
        assert "second person" in refusal.message
    assert Visitor(server).post(path_of(early.url)).status_code == 404
    admin.post(f"{owner.home}/members", {"email": friend.email, "role": "member"})
    owner.post(f"{owner.home}/members", {"email": friend.email, "role": "admin"})


@pytest.mark.slow
def test_an_operator_limits_who_makes_workspaces_and_accounts(new_server):
    server = new_server(workspace_creators="*@staff.test", account_inviters="hr@staff.test").start(
        "--no-worker"
    )
    staff, guest = server.sign_up(email="ada@staff.test").new_workspace(), server.sign_up()
    assert guest.get("/workspaces").workspaces == []
    guest.refused(403, "POST", "/workspaces", {"handle": "mine"})
    staff.refused(403, "POST", f"{staff.home}/invitations", {"email": address()})
    staff.post(f"{staff.home}/invitations", {"email": guest.email})
    hr = server.sign_up(email="hr@staff.test").new_workspace()
    link = hr.post(f"{hr.home}/invitations", {"email": "new@staff.test"}).url
    assert (newcomer := Visitor(server)).post(path_of(link)).status_code == 303
    assert newcomer.post("/api/v1/workspaces", json={"handle": "unverified"}).status_code == 403


@pytest.mark.parametrize("way", ["provider", "operator", "own link"])
def test_someone_invited_by_an_ordinary_owner_can_sign_in_again(server, way):
    inviter, email, first = server.sign_up().new_workspace(), address(), Visitor(server)
    first.post(path_of(inviter.post(f"{inviter.home}/invitations", {"email": email}).url))
    subject, second = first.subject, Visitor(server)
    assert "no way to sign in again" in first.get("/account").text
    if way == "provider":
        with server.database.write() as db:
            person = Person("https://id.example.test", unique(), email, True)
            assert identities.find_or_create_account(db, person, []) == subject
    else:
        own = re.search(r"/sign-in/\w[\w-]+", first.post("/account/link").text)[0]
        second.post(own if way == "own link" else link_for(server, email))
        assert second.subject == subject
    # The inviter could have opened the link, so whoever proves the address takes the account whole.
    assert first.subject == (subject if way == "own link" else None)
    if way == "own link":
        assert "Address not verified" in second.get("/account").text


def test_a_second_click_gets_the_answer_of_the_first(server, owner):
    visitor = signed_in(server, owner)
    typed = form_of(visitor.get("/account/tokens"), {"name": "ci", "scopes": "read", "days": "30"})
    with ThreadPoolExecutor() as pool:
        pages = list(pool.map(lambda _: visitor.post("/account/tokens", data=typed).text, range(3)))
    assert len({re.search(r"takpat_[\w-]{30,}", page)[0] for page in pages}) == 1
    visitor.post("/account/tokens", data=typed | {"name": "other"})
    assert [it.name for it in owner.get("/account/tokens").tokens] == ["ci", "other"]
    stranger = signed_in(server, server.sign_up(session=True))
    assert ">other<" not in stranger.post("/account/tokens", data=typed).text

    invitation = path_of(owner.post(f"{owner.home}/invitations", {"email": address()}).url)
    for link in (link_for(server, address()), invitation):
        sent = form_of(Visitor(server).get(link), {})
        dropped, kept = Visitor(server), Visitor(server)
        assert [it.post(link, data=sent).status_code for it in (dropped, kept)] == [303, 303]
        assert kept.subject == dropped.subject is not None
        assert Visitor(server).post(link, data={"_once": "x" * 32}).status_code == 404


@pytest.mark.slow
def test_the_trail_says_what_changed_and_can_be_narrowed_and_exported(cli, api, server, repository):
    admin = server.member(api, "admin")
    rule = {"name": "keep", "effect": "deny", "when": "false", "message": "No."}
    api.set_policy(rules=[rule], approvalRules=[{"environments": ["prod"], "approvals": 2}])
    api.set_policy(rules=[rule | {"effect": "warn"}])
    changed = api.events("workspace.updated")[0].metadata.changed
    assert [
        (it.field, it.name, it.before.get("effect"), it.get("after", {}).get("effect"))
        for it in changed
    ] == [
        ("approvalRules", "prod", None, None),
        ("rules", "keep", "deny", "warn"),
    ]
    code = repository(thing("a"))
    first, other = api.install(code, name="first"), api.install(code, name="other")
    admin.post(f"/runs/{other.id}/cancel")
    cli("member", "add", admin.email, "--role", "viewer")

    assert 'role: "admin" -> "viewer"' in cli("activity", "--action", "member").out
    (event,) = cli("activity", "--person", admin.email, "--jsonl").json_lines
    assert (event["action"], event["actorEmail"], event["targetName"]) == (
        "run.cancelled",
        admin.email,
        "other@production",
    )
    about = cli("activity", "--capsule", "first", "--json").json
    assert {it.capsuleId for it in about} == {first.capsuleId} and len(about) > 1
    day = event["createdAt"][:10]
    assert cli("activity", "--until", "2001-01-01", "--jsonl").out == ""
    exported = api.request(
        "GET", f"{api.home}/activity/export", params={"since": "2001-01-01", "until": day}
    )
    assert event in map(json.loads, exported.text.splitlines())
    api.get(f"{api.home}/activity", 400, since="yesterday")


@pytest.mark.slow
def test_an_operator_offboards_someone_and_reads_the_trails_in_a_browser(
    server, owner, visit, check
):
    leaver = server.member(owner, "admin", session=True)
    owner.set_policy(
        rules=[{"name": "keep", "effect": "deny", "when": "false", "message": "<b>No</b>"}]
    )
    page = visit(owner, f"/w/{owner.workspace.handle}/members")
    press(page, "Remove")
    says(page, "An operator can disable the account.")
    page.goto("/account")
    follow(page, "All accounts")
    page.get_by_label("Email address").fill(leaver.email)
    press(page, "Search")
    check(page)
    press(page, "Disable")
    page.get_by_role("dialog").get_by_role("button", name="Disable").dblclick()
    says(page, "The account is disabled")
    follow(page, "Server activity")
    page.get_by_label("Person").fill(leaver.email)
    press(page, "Filter")
    says(page, "Disabled the account")
    check(page)

    page.goto(f"/w/{owner.workspace.handle}/activity")
    says(page, "The account was disabled.")
    says(page, "Policy rules keep")
    check(page)
    page.get_by_label("Kind of event").select_option("member")
    press(page, "Filter")
    with page.expect_download() as download:
        follow(page, "Export as JSON lines")
    lines = download.value.path().read_text().splitlines()
    assert [json.loads(line)["action"] for line in lines] == ["member.removed", "member.added"]
