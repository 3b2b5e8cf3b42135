"""A Workspace's members. One who is removed stays on record, as `suspended`."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, NotFound
from takosumi.base.ids import new_id, now
from takosumi.ledger import access, activity, approvers
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.access.oauth import end_grants
from takosumi.ledger.tables.accounts import AccountRow, TokenRow
from takosumi.ledger.tables.oidc import GrantRow
from takosumi.ledger.tables.signin import InvitationRow
from takosumi.ledger.tables.workspaces import MemberRow, MemberStatus, WorkspaceRow
from takosumi.schemas.activity import Changed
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
    db: Session,
    actor: str | None,
    member: MemberRow,
    role: Role,
    status: MemberStatus,
    *,
    is_forced: bool = False,
) -> Member:
    if (member.role, member.status) == (role, status):
        return _view(db, member)  # a write would end their Interface tokens
    if member.status != "active" or member.role not in Action.WRITE.roles:
        # They lapsed with the role, and were kept only to show that. No new role revives them.
        approvers.void(db, member.account_id, member.workspace_id)
    approvers.mark_reported(db, member.workspace_id)
    changed = db.update(MemberRow, member.id, role=role, status=status)
    active_owner = (MemberRow.role == "owner", MemberRow.status == "active")
    owners = [owner.account_id for owner in _members(db, member.workspace_id, *active_owner)]
    if not (owners or is_forced):
        raise Forbidden("A Workspace needs an owner. Make someone else an owner first.")
    # ownerUserId always passes, so it must always name an active owner.
    if owners and db.get(WorkspaceRow, member.workspace_id).owner_user_id not in owners:
        db.update(WorkspaceRow, member.workspace_id, owner_user_id=owners[0])
    if status != "active":
        theirs = GrantRow.account_id == member.account_id
        end_grants(db, theirs, GrantRow.workspace_id == member.workspace_id)
        bound = (TokenRow.account_id == member.account_id) & (
            TokenRow.workspace_id == member.workspace_id
        )
        live = bound & TokenRow.revoked_at.is_(None)
        db.update_where(TokenRow, live, revoked_at=now(), left_with_member=True)
    _void_invitations(db, member)
    action = "member.updated"
    if status != member.status:
        action = "member.added" if status == "active" else "member.removed"
    was = [Changed(field="role", before=member.role, after=role)] if role != member.role else None
    facts = {"accountId": member.account_id, "role": role, "changed": was}
    activity.record(
        db, actor, action, changed, None, **facts, reason="account_disabled" if is_forced else None
    )
    return _view(db, changed)


def _void_invitations(db: Session, member: MemberRow) -> None:
    """They yield to any later decision about the person."""
    email = sa.select(AccountRow.email).filter_by(id=member.account_id).scalar_subquery()
    theirs = InvitationRow.workspace_id == member.workspace_id, InvitationRow.email == email
    db.delete(InvitationRow, *theirs)


def action_to_grant(db: Session, workspace_id: str, role: Role) -> Action:
    """Where a plan needs a second person, an admin must not be able to supply one."""
    rules = access.policy_of(db, workspace_id).approval_rules or []
    needs_two = any(rule.approvals > 1 or rule.not_by_requester for rule in rules)
    return Action.OWN if role == "owner" or (role == "admin" and needs_two) else Action.WRITE


def require_to_grant(db: Session, caller: Caller, workspace_id: str, role: Role) -> None:
    action = action_to_grant(db, workspace_id, role)
    is_owner = access.role_of(db, caller.account_id, workspace_id) in Action.OWN.roles
    if role == "admin" and action is Action.OWN and not is_owner:
        raise Forbidden(
            "Approval rules here ask for a second person, so only an owner adds an admin.",
            reason="owner_required",
        )
    access.require(db, caller, action, workspace_id)


def list_members(db: Session, caller: Caller, workspace_id: str) -> list[Member]:
    access.require(db, caller, Action.READ, workspace_id)
    return [_view(db, member) for member in _members(db, workspace_id)]


def add(db: Session, caller: Caller, workspace_id: str, request: MemberCreate) -> Member:
    access.refuse_apps(caller)
    _lock(db, caller, Action.WRITE, workspace_id)
    require_to_grant(db, caller, workspace_id, request.role)
    by_id = AccountRow.id == (request.account_id or request.subject)
    email = (request.email or "").strip().lower()
    by_email = (AccountRow.email == email) & AccountRow.email_verified
    account = db.first(sa.select(AccountRow).where(by_id | by_email))
    if account is None:
        raise NotFound(
            "There is no such account, or its address is not verified. "
            "Invite the person instead: `takosumi member invite EMAIL`."
        )
    if account.disabled_at:
        raise Conflict("This account is disabled. Ask an operator.", reason="account_disabled")
    for member in _members(db, workspace_id, MemberRow.account_id == account.id):
        if (member.role, member.status) != (request.role, "active"):
            access.require(db, caller, Action.OWN, workspace_id)
    return _put(db, caller.account_id, workspace_id, account, request.role)


def _put(
    db: Session, actor: str | None, workspace_id: str, account: AccountRow, role: Role
) -> Member:
    for member in _members(db, workspace_id, MemberRow.account_id == account.id):
        return _change(db, actor, member, role, "active")
    member = db.insert(
        MemberRow,
        id=new_id("wsm"),
        workspace_id=workspace_id,
        account_id=account.id,
        role=role,
        status="active",
    )
    _void_invitations(db, member)
    activity.record(db, actor, "member.added", member, accountId=account.id, role=member.role)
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
    return _change(db, caller.account_id, member, strongest, member.status)


def remove(db: Session, caller: Caller, workspace_id: str, subject: str) -> Member:
    member = _owned_member(db, caller, workspace_id, subject)
    return _change(db, caller.account_id, member, member.role, "suspended")


def remove_everywhere(db: Session, actor: str | None, account_id: str) -> None:
    """Also where that leaves no owner: offboarding cannot wait for a successor."""
    query = sa.select(MemberRow).filter_by(account_id=account_id, status="active")
    for member in db.all(query.order_by(MemberRow.workspace_id)):
        db.get(WorkspaceRow, member.workspace_id, lock=True)
        _change(db, actor, db.get(MemberRow, member.id), member.role, "suspended", is_forced=True)


def ownerless(db: Session) -> list[WorkspaceRow]:
    owner = sa.exists().where(
        MemberRow.workspace_id == WorkspaceRow.id,
        MemberRow.role == "owner",
        MemberRow.status == "active",
    )
    return db.all(sa.select(WorkspaceRow).where(~owner).order_by(WorkspaceRow.handle))


def name_owner(db: Session, actor: str | None, handle: str, account: AccountRow) -> None:
    """Only where there is none, since an operator has no say in a Workspace otherwise."""
    named = db.first(
        sa.select(WorkspaceRow).filter_by(handle=handle).with_for_update(key_share=True)
    )
    if named is None or named.id not in {row.id for row in ownerless(db)}:
        raise Conflict("No Workspace with this handle lacks an owner.")
    if account.disabled_at:
        raise Conflict("This account is disabled. Ask an operator.", reason="account_disabled")
    _put(db, actor, named.id, account, "owner")
    db.update(WorkspaceRow, named.id, owner_user_id=account.id)
    activity.record_for_account(db, actor, "operator.owner_named", account.id, workspace=handle)
