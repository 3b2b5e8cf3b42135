from datetime import timedelta

import pytest

from takosumi.base.ids import now
from takosumi.ledger.tables.signin import InvitationRow
from tests.signin.visitor import Visitor, address
from tests.support import cli
from tests.support.api import Api


def invite(api, email, role="member"):
    return api.post(f"{api.home}/invitations", {"email": email, "role": role}, 201)


def roles(api):
    members = api.get(f"{api.home}/members").members
    return {member.email: member.roles[0] for member in members if member.status == "active"}


@pytest.mark.slow
def test_a_newcomer_is_invited_from_the_cli_and_joins_once(server, api):
    email, newcomer = address(), Visitor(server)
    env = server.env | {
        "TAKOSUMI_DEPLOY_CONTROL_URL": server.url,
        "TAKOSUMI_DEPLOY_CONTROL_TOKEN": api.token,
        "TAKOSUMI_WORKSPACE": api.workspace.handle,
    }
    link = cli.run(env, "member", "invite", email.upper(), "--role", "admin").out.strip()
    assert api.email in newcomer.get(link).text and email not in roles(api)
    assert [i.email for i in api.get(f"{api.home}/invitations").invitations] == [email]

    newcomer.post(link)

    assert roles(api)[email] == "admin"
    assert newcomer.get(f"/api/v1{api.home}").status_code == 200
    assert "not verified" not in newcomer.get("/account").text  # an operator invited
    assert Visitor(server).post(link).status_code == 404
    actions = {event.action for event in api.get(f"{api.home}/activity").events}
    assert {"invitation.created", "invitation.accepted", "member.added"} <= actions
    assert not any(link.rpartition("/")[2] in answer for answer in api.seen)

    unwanted = invite(api, address())
    cli.run(env, "member", "uninvite", unwanted.invitation.email)
    assert Visitor(server).post(unwanted.url).status_code == 404


def test_an_invitation_never_signs_its_holder_in_to_an_existing_account(server, api):
    email = address()
    link = invite(api, email).url
    server.sign_up(email=email)  # even one that is younger than the invitation
    holder, other = Visitor(server), Visitor(server).sign_in(address())

    assert "Sign in to accept" in holder.get(link).text
    assert holder.post(link).headers["location"].startswith("/sign-in")
    assert other.post(link).status_code == 403
    assert holder.subject is None and list(roles(api)) == [api.email]

    holder.sign_in(email).post(link)
    assert roles(api)[email] == "member"


@pytest.mark.slow
def test_inviting_an_address_does_not_win_what_is_later_meant_for_its_owner(server, api):
    email, holder = address(), Visitor(server)
    holder.post(invite(server.sign_up().new_workspace(), email).url)
    request = {"name": "kept", "scopes": ["read"]}
    token = Api(server.url, holder.post("/api/v1/account/tokens", json=request).json()["token"])

    assert "not verified" in holder.get("/account").text
    api.refused(404, "POST", f"{api.home}/members", {"email": email})
    assert "admin verify" in cli.run(server.env, "admin", "login-link", email).err

    cli.run(server.env, "admin", "verify", email, "--reset")
    assert holder.subject is None
    token.get("/workspaces", 401)
    api.post(f"{api.home}/members", {"email": email}, 201)


def test_nobody_grants_by_invitation_what_they_could_not_grant_directly(server, api):
    admin, viewer, gone = (server.member(api, role) for role in ("admin", "viewer", "member"))
    api.call("DELETE", f"{api.home}/members/{gone.member.accountId}")
    route = f"{api.home}/invitations"

    viewer.refused(403, "POST", route, {"email": address()})
    viewer.get(route, 403)
    admin.refused(403, "POST", route, {"email": address(), "role": "owner"})
    admin.refused(403, "POST", route, {"email": gone.email})
    admin.refused(409, "POST", route, {"email": viewer.email, "role": "admin"})
    for wrong in ("ada", "ada@", "a b@example.test", "a@b@example.test", "a\nb@example.test"):
        assert admin.refused(400, "POST", route, {"email": wrong}).details.field == "email"
    elsewhere, made = server.api(), invite(admin, address())
    elsewhere.refused(404, "DELETE", f"{elsewhere.home}/invitations/{made.invitation.id}")

    Visitor(server).sign_in(gone.email).post(invite(api, gone.email).url)
    assert gone.email in roles(api)


def test_an_invitation_dies_when_replaced_expired_overtaken_or_its_inviter_is_demoted(server, api):
    admin, email, removed = server.member(api, "admin"), address(), server.sign_up()
    replaced, expired = invite(api, email, "owner"), invite(api, email)
    orphaned, overtaken = invite(admin, address()), invite(api, removed.email)
    with server.database.write() as db:
        db.update(InvitationRow, expired.invitation.id, expires_at=now() - timedelta(seconds=1))
    api.call("PATCH", f"{api.home}/members/{admin.member.accountId}", {"role": "viewer"})
    member = api.post(f"{api.home}/members", {"email": removed.email}).member
    api.call("DELETE", f"{api.home}/members/{member.accountId}")

    for made in (replaced, expired, orphaned):
        assert Visitor(server).post(made.url).status_code == 404
    assert Visitor(server).sign_in(removed.email).post(overtaken.url).status_code == 404
    assert api.get(f"{api.home}/invitations").invitations == []
