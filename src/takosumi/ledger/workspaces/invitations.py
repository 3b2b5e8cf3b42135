"""Invitations. The inviter holds the link too, so it proves nothing about who opens it."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, NotFound
from takosumi.base.ids import digest, new_id, new_secret, now
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.signin import InvitationRow
from takosumi.ledger.tables.workspaces import MemberRow, WorkspaceRow
from takosumi.ledger.workspaces import members
from takosumi.schemas.people import Invitation, InvitationCreate
from takosumi.schemas.workspaces import MemberCreate, Role

LIFE = timedelta(days=7)


def _member(db: Session, workspace_id: str, email: str) -> MemberRow | None:
    query = sa.select(MemberRow).filter_by(workspace_id=workspace_id).join(AccountRow)
    return db.first(query.where(AccountRow.email == email))


def _needed(db: Session, workspace_id: str, role: Role, member: MemberRow | None) -> Action:
    """As for adding a member. Only an owner undoes a removal."""
    return Action.OWN if member else members.action_to_grant(db, workspace_id, role)


def require_inviter(db: Session, inviter_id: str, email: str, inviters: Sequence[str]) -> None:
    is_new = db.first(sa.select(AccountRow).filter_by(email=email)) is None
    if is_new and not access.is_among(db, inviter_id, inviters):
        raise Forbidden(
            "On this server, only some people may invite someone who has no account. "
            "Ask an operator.",
            reason="inviting_limited",
        )


def is_invited(db: Session, email: str, inviters: Sequence[str]) -> bool:
    found = db.all(sa.select(InvitationRow).filter_by(email=email.lower()))
    return any(_is_valid(db, it) and access.is_among(db, it.invited_by, inviters) for it in found)


def _is_valid(db: Session, invitation: InvitationRow) -> bool:
    """It carries no more than its inviter may grant now."""
    member = _member(db, invitation.workspace_id, invitation.email)
    role = access.role_of(db, invitation.invited_by, invitation.workspace_id)
    needed = _needed(db, invitation.workspace_id, invitation.role, member)
    return invitation.expires_at > now() and role in needed.roles


def create(
    db: Session,
    caller: Caller,
    workspace_id: str,
    request: InvitationCreate,
    inviters: Sequence[str],
) -> tuple[Invitation, str]:
    """Also returns the link's secret, of which only the digest is stored."""
    access.refuse_apps(caller)
    db.find(WorkspaceRow, workspace_id, lock=True)
    access.require(db, caller, Action.WRITE, workspace_id)
    member = _member(db, workspace_id, request.email)
    if member and member.status == "active":
        raise Conflict(f"{request.email} is already a member.")
    members.require_to_grant(db, caller, workspace_id, request.role)
    access.require(db, caller, _needed(db, workspace_id, request.role, member), workspace_id)
    require_inviter(db, caller.account_id, request.email, inviters)
    void = (InvitationRow.email == request.email) | (InvitationRow.expires_at <= now())
    db.delete(InvitationRow, InvitationRow.workspace_id == workspace_id, void)
    secret = new_secret("invite")
    invitation = db.insert(
        InvitationRow,
        id=new_id("inv"),
        workspace_id=workspace_id,
        invited_by=caller.account_id,
        vouched=caller.is_operator and not caller.workspace_id,
        secret_digest=digest(secret.encode()),
        expires_at=now() + LIFE,
        email=request.email,
        role=request.role,
    )
    activity.record(db, caller.account_id, "invitation.created", invitation, **dict(request))
    return Invitation.of(invitation), secret


def list_open(db: Session, caller: Caller, workspace_id: str) -> list[Invitation]:
    access.require(db, caller, Action.WRITE, workspace_id)
    query = sa.select(InvitationRow).filter_by(workspace_id=workspace_id).order_by(InvitationRow.id)
    return [Invitation.of(row) for row in db.all(query) if _is_valid(db, row)]


def revoke(db: Session, caller: Caller, workspace_id: str, invitation_id: str) -> None:
    db.find(WorkspaceRow, workspace_id, lock=True)
    access.require(db, caller, Action.WRITE, workspace_id)
    invitation = access.load_within(db, workspace_id, InvitationRow, invitation_id)
    db.delete(InvitationRow, InvitationRow.id == invitation.id)
    activity.record(db, caller.account_id, "invitation.revoked", invitation, email=invitation.email)


def find(db: Session, secret: str, *, lock: bool = False) -> InvitationRow:
    query = sa.select(InvitationRow).filter_by(secret_digest=digest(secret.encode()))
    invitation = db.first(query)
    if invitation and lock:
        db.get(WorkspaceRow, invitation.workspace_id, lock=True)
        invitation = db.first(query)
    if invitation is None or not _is_valid(db, invitation):
        raise NotFound("This invitation was used, withdrawn or has expired. Ask for a new one.")
    return invitation


def accept(db: Session, invitation: InvitationRow, account_id: str) -> None:
    request = MemberCreate(account_id=account_id, role=invitation.role)
    members.add(db, Caller(invitation.invited_by), invitation.workspace_id, request)
    db.delete(InvitationRow, InvitationRow.id == invitation.id)
    activity.record(db, account_id, "invitation.accepted", invitation, email=invitation.email)
