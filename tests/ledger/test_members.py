from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest

from takosumi.base.errors import Conflict, Forbidden, Unauthenticated
from takosumi.base.ids import now
from takosumi.base.paging import Window
from takosumi.ledger import access, accounts, workspaces
from takosumi.ledger.access import Action
from takosumi.ledger.workspaces import members, trail
from takosumi.schemas.activity import ActivityFilter
from takosumi.schemas.workspaces import MemberCreate, MemberPatch, WorkspaceCreate, WorkspacePatch
from tests.support.api import unique
from tests.support.ledger import Team, race


def allowed(team, caller):
    def may(action):
        try:
            team.do(access.require, caller, action, team.id)
        except Forbidden:
            return False
        return True

    return [action.name for action in (Action.READ, Action.WRITE, Action.OWN) if may(action)]


def test_each_role_may_do_its_part_for_as_long_as_it_is_held(database, team):
    admin = team.join("admin")
    assert allowed(team, team.owner) == ["READ", "WRITE", "OWN"]
    assert allowed(team, admin) == ["READ", "WRITE"]
    assert allowed(team, team.join("member")) == allowed(team, team.join("viewer")) == ["READ"]
    assert allowed(team, replace(team.owner, scopes=frozenset({"read"}))) == ["READ"]
    assert allowed(team, replace(team.owner, workspace_id=Team(database).id)) == []
    assert allowed(team, replace(team.stranger(), is_operator=True)) == []

    team.do(members.remove, team.owner, team.id, admin.account_id)

    assert allowed(team, admin) == []
    assert team.do(workspaces.list_workspaces, admin, Window()).workspaces == []


def test_an_admin_can_neither_make_nor_unmake_an_owner(team):
    admin = team.join("admin")
    for account, role in ((admin, "owner"), (team.stranger(), "owner"), (team.owner, "viewer")):
        with pytest.raises(Forbidden):
            request = MemberCreate(account_id=account.account_id, role=role)
            team.do(members.add, admin, team.id, request)


def test_the_trail_has_one_true_event_for_each_change_of_a_membership(team):
    person = team.join("member").account_id
    where = team.owner, team.id
    for _twice in range(2):
        team.do(members.remove, *where, person)
    team.do(members.change_role, *where, person, MemberPatch(role="viewer"))
    for _twice in range(2):
        team.do(members.add, *where, MemberCreate(account_id=person, role="viewer"))

    events = team.do(trail.list_events, *where, Window(), ActivityFilter()).events
    changes = [event.action.removeprefix("member.") for event in reversed(events[:-1])]
    assert changes == ["added", "removed", "updated", "added"]


def test_the_last_owner_cannot_leave_or_step_down(team):
    me = team.owner, team.id, team.owner.account_id
    with pytest.raises(Forbidden, match="needs an owner"):
        team.do(members.remove, *me)
    with pytest.raises(Forbidden, match="needs an owner"):
        team.do(members.change_role, *me, MemberPatch(role="admin"))
    assert "OWN" in allowed(team, team.owner)


@pytest.mark.parametrize("whom", ["each other", "themselves"])
def test_two_owners_who_remove_at_once_leave_one(database, whom):
    for _ in range(4):
        team = Team(database)
        owners = [team.owner, team.join("owner")]
        pairs = zip(owners, owners if whom == "themselves" else owners[::-1], strict=True)

        race(*(partial(team.do, members.remove, a, team.id, b.account_id) for a, b in pairs))

        (left,) = [owner for owner in owners if "OWN" in allowed(team, owner)]
        assert team.do(workspaces.get, left, team.id).owner_user_id == left.account_id


def test_a_handle_goes_to_one_of_those_who_ask_at_once(team):
    request = WorkspaceCreate(handle=unique())
    results = race(
        *(partial(team.do, workspaces.create, team.stranger(), request, ["*"]) for _ in "abcd")
    )
    assert sum(isinstance(result, Conflict) for result in results) == 3


def test_first_requests_that_arrive_together_make_one_personal_workspace(team):
    person = team.stranger()
    race(*[partial(team.do, workspaces.ensure_personal, person, ["*"])] * 4)
    assert team.do(workspaces.list_workspaces, person, Window()).returned == 1


def test_archiving_both_workspaces_at_once_leaves_one(team):
    ids = (
        team.id,
        team.do(workspaces.create, team.owner, WorkspaceCreate(handle=unique()), ["*"]).id,
    )
    archive = WorkspacePatch(archived=True)
    race(*(partial(team.do, workspaces.update, team.owner, id, archive) for id in ids))
    assert team.do(workspaces.list_workspaces, team.owner, Window()).returned == 1


def test_a_token_or_session_stands_for_its_account_until_it_expires(team):
    me = team.owner.account_id
    token, row = team.do(accounts.issue_token, me, "ci", ["read"], team.id)
    old, _ = team.do(accounts.issue_token, me, "old", ["read"], None, now() - timedelta(seconds=1))

    caller = team.do(accounts.authenticate, token)
    assert (caller.account_id, caller.scopes, caller.workspace_id) == (me, ("read",), team.id)
    assert token not in repr(tuple(row))
    session = team.do(accounts.authenticate, team.do(accounts.start_session, me))
    assert session.expires_at > now() and replace(session, expires_at=None) == team.owner
    for secret in (old, token[:-1], row.secret_digest, ""):
        with pytest.raises(Unauthenticated):
            team.do(accounts.authenticate, secret)
