"""Invitations. The inviter holds the link too, so it proves nothing about who opens it."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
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


def _needed(role: Role, member: MemberRow | None) -> Action:
    """As for adding a member: only an owner makes an owner, or undoes a removal."""
    return Action.OWN if role == "owner" or member else Action.WRITE


def _is_valid(db: Session, invitation: InvitationRow) -> bool:
    """It carries no more than its inviter may grant now."""
    member = _member(db, invitation.workspace_id, invitation.email)
    role = access.role_of(db, invitation.invited_by, invitation.workspace_id)
    return invitation.expires_at > now() and role in _needed(invitation.role, member).roles


def create(
    db: Session, caller: Caller, workspace_id: str, request: InvitationCreate
) -> tuple[Invitation, str]:
    """Also returns the link's secret, of which only the digest is stored."""
    access.refuse_apps(caller)
    db.find(WorkspaceRow, workspace_id, lock=True)
    access.require(db, caller, Action.WRITE, workspace_id)
    member = _member(db, workspace_id, request.email)
    if member and member.status == "active":
        raise Conflict(f"{request.email} is already a member.")
    access.require(db, caller, _needed(request.role, member), workspace_id)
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
