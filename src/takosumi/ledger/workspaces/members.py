"""A Workspace's members. One who is removed stays on record, as `suspended`."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, NotFound
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.access.oauth import end_grants
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.oidc import GrantRow
from takosumi.ledger.tables.signin import InvitationRow
from takosumi.ledger.tables.workspaces import MemberRow, MemberStatus, WorkspaceRow
from takosumi.schemas.workspaces import Member, MemberCreate, MemberPatch, Role


def _view(db: Session, member: MemberRow) -> Member:
    return Member.of(member, roles=[member.role], email=db.get(AccountRow, member.account_id).email)


def _members(db: Session, workspace_id: str, *where: sa.ColumnElement[bool]) -> list[MemberRow]:
    query = sa.select(MemberRow).where(MemberRow.workspace_id == workspace_id, *where)
    return db.all(query.order_by(MemberRow.created_at, MemberRow.id))


def _lock(db: Session, caller: Caller, action: Action, workspace_id: str) -> None:
    """Membership changes take turns, so two owners cannot remove each other."""
    db.find(WorkspaceRow, workspace_id, lock=True)
    access.require(db, caller, action, workspace_id)


def _change(
    db: Session, caller: Caller, member: MemberRow, role: Role, status: MemberStatus
) -> Member:
    if (member.role, member.status) == (role, status):
        return _view(db, member)  # a write would end their Interface tokens
    changed = db.update(MemberRow, member.id, role=role, status=status)
    active_owner = (MemberRow.role == "owner", MemberRow.status == "active")
    owners = [owner.account_id for owner in _members(db, member.workspace_id, *active_owner)]
    if not owners:
        raise Forbidden("A Workspace needs an owner. Make someone else an owner first.")
    # ownerUserId always passes, so it must always name an active owner.
    if db.get(WorkspaceRow, member.workspace_id).owner_user_id not in owners:
        db.update(WorkspaceRow, member.workspace_id, owner_user_id=owners[0])
    if status != "active":
        theirs = GrantRow.account_id == member.account_id
        end_grants(db, theirs, GrantRow.workspace_id == member.workspace_id)
    _void_invitations(db, member)
    action = "member.updated"
    if status != member.status:
        action = "member.added" if status == "active" else "member.removed"
    activity.record(db, caller.account_id, action, changed, accountId=member.account_id, role=role)
    return _view(db, changed)


def _void_invitations(db: Session, member: MemberRow) -> None:
    """They yield to any later decision about the person."""
    email = sa.select(AccountRow.email).filter_by(id=member.account_id).scalar_subquery()
    theirs = InvitationRow.workspace_id == member.workspace_id, InvitationRow.email == email
    db.delete(InvitationRow, *theirs)


def list_members(db: Session, caller: Caller, workspace_id: str) -> list[Member]:
    access.require(db, caller, Action.READ, workspace_id)
    return [_view(db, member) for member in _members(db, workspace_id)]


def add(db: Session, caller: Caller, workspace_id: str, request: MemberCreate) -> Member:
    access.refuse_apps(caller)
    _lock(db, caller, Action.OWN if request.role == "owner" else Action.WRITE, workspace_id)
    by_id = AccountRow.id == (request.account_id or request.subject)
    email = (request.email or "").strip().lower()
    by_email = (AccountRow.email == email) & AccountRow.email_verified
    account = db.first(sa.select(AccountRow).where(by_id | by_email))
    if account is None:
        raise NotFound(
            "There is no such account, or its address is not verified. "
            "Invite the person instead: `takosumi member invite EMAIL`."
        )
    for member in _members(db, workspace_id, MemberRow.account_id == account.id):
        if (member.role, member.status) != (request.role, "active"):
            access.require(db, caller, Action.OWN, workspace_id)
        return _change(db, caller, member, request.role, "active")
    member = db.insert(
        MemberRow,
        id=new_id("wsm"),
        workspace_id=workspace_id,
        account_id=account.id,
        role=request.role,
        status="active",
    )
    _void_invitations(db, member)
    activity.record(
        db, caller.account_id, "member.added", member, accountId=account.id, role=member.role
    )
    return _view(db, member)


def _owned_member(db: Session, caller: Caller, workspace_id: str, subject: str) -> MemberRow:
    _lock(db, caller, Action.OWN, workspace_id)
    for member in _members(db, workspace_id, MemberRow.account_id == subject):
        return member
    raise NotFound(f"{subject} is not a member of this Workspace.")


def change_role(
    db: Session, caller: Caller, workspace_id: str, subject: str, patch: MemberPatch
) -> Member:
    member = _owned_member(db, caller, workspace_id, subject)
    # Each role includes the next, so several amount to the strongest.
    named = {patch.role, *(patch.roles or [])}
    strongest = next(role for role in Action.READ.roles if role in named)
    return _change(db, caller, member, strongest, member.status)


def remove(db: Session, caller: Caller, workspace_id: str, subject: str) -> Member:
    member = _owned_member(db, caller, workspace_id, subject)
    return _change(db, caller, member, member.role, "suspended")
