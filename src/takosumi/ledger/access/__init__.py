"""All authorization. Membership is read live, in the transaction that does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from fnmatch import fnmatchcase
from typing import Literal, TypeVar

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, NotFound, Unauthenticated
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.workspaces import MemberRow, Owned, WorkspaceRow
from takosumi.schemas.policy import Policy
from takosumi.schemas.workspaces import Role

R = TypeVar("R", bound=Owned)
Scope = Literal["read", "write"]


@dataclass(frozen=True)
class OAuthGrant:
    """What an OAuth access token adds to its person."""

    id: str  # shared by all tokens that come from one sign-in
    principal_id: str  # the token's `sub`
    client_id: str
    capsule_id: str | None  # set if the client is a Capsule's


@dataclass(frozen=True)
class Caller:
    account_id: str
    is_operator: bool = False
    scopes: tuple[str, ...] | None = (
        None  # None for a session, which may do all that its person may
    )
    workspace_id: str | None = None  # set if the credential is bound to one Workspace
    token_id: str | None = None
    expires_at: datetime | None = None
    oauth: OAuthGrant | None = None


class Action(Enum):
    """The scope and the roles that each kind of action needs."""

    READ = "read", ("owner", "admin", "member", "viewer")
    PLAN = "write", ("owner", "admin", "member")  # only where policy lets members plan
    WRITE = "write", ("owner", "admin")
    OWN = "write", ("owner",)

    def __init__(self, scope: Scope, roles: tuple[Role, ...]) -> None:
        self.scope, self.roles = scope, roles


def require_scope(caller: Caller, scope: Scope) -> None:
    if caller.scopes is not None and scope not in caller.scopes:
        name = f"capsules:{scope}" if caller.oauth else scope
        raise Forbidden(
            f'This token lacks the "{name}" scope. Use a token that has it.',
            code="insufficient_scope",
        )


def require_whole_account(caller: Caller) -> None:
    if caller.workspace_id:
        raise Forbidden("This token is bound to one Workspace. Use one that is not.")


def require_operator(caller: Caller, scope: Scope) -> None:
    require_scope(caller, scope)
    if not caller.is_operator or caller.workspace_id:
        raise Forbidden(
            "This takes an operator, with a credential that is not bound to a Workspace."
        )


def is_among(db: Session, account_id: str, patterns: Sequence[str]) -> bool:
    """Anyone can be invited under any address, so only a verified one fits a pattern."""
    account = db.get(AccountRow, account_id)
    fits = any(fnmatchcase(account.email, pattern.lower()) for pattern in patterns)
    return account.is_operator or "*" in patterns or (account.email_verified and fits)


def require_session(caller: Caller) -> None:
    """A token that could make tokens would outlive its own revocation."""
    if caller.scopes is not None:
        raise Unauthenticated(
            "This needs an account session, not a token: `takosumi admin token EMAIL --session`.",
            code="invalid_session",
        )


def refuse_apps(caller: Caller) -> None:
    """For raw state, an owner's powers, and access that would outlive the app's sign-in."""
    if caller.oauth:
        raise Forbidden("An app's token cannot do this. Use a session or a personal access token.")


_ROLE = sa.select(MemberRow.role).where(
    MemberRow.workspace_id == sa.bindparam("workspace"),
    MemberRow.account_id == sa.bindparam("account"),
    MemberRow.status == "active",
)


def role_of(db: Session, account_id: str, workspace_id: str) -> Role | None:
    return db.execute(_ROLE, workspace=workspace_id, account=account_id).scalar()


def require(db: Session, caller: Caller, action: Action, workspace_id: str) -> None:
    require_scope(caller, action.scope)
    role = role_of(db, caller.account_id, workspace_id)
    if role is None and db.find(WorkspaceRow, workspace_id) is None:
        raise NotFound(f"There is no Workspace {workspace_id}.")
    if caller.workspace_id not in (None, workspace_id):
        raise Forbidden("This token is bound to another Workspace.")
    if role is None:
        raise Forbidden(
            "You are not a member of this Workspace. Ask one of its owners to add you.",
            code="workspace_membership_inactive" if caller.workspace_id else None,
        )
    if role not in action.roles:
        needed = " or ".join(action.roles)
        raise Forbidden(f"This needs the role {needed} in the Workspace, and yours is {role}.")
    if action is Action.OWN:
        refuse_apps(caller)


def policy_of(db: Session, workspace_id: str) -> Policy:
    return db.get(WorkspaceRow, workspace_id).policy or Policy()


def action_to_plan(db: Session, capsule_id: str | None) -> Action:
    """What it takes to plan the ref that a Capsule follows. Policy can open that to members."""
    capsule = db.find(CapsuleRow, capsule_id)
    is_open = capsule and policy_of(db, capsule.workspace_id).lets_members_plan(capsule.environment)
    return Action.PLAN if is_open else Action.WRITE


def visible_workspaces(caller: Caller) -> sa.ColumnElement[bool]:
    """The condition for every list of Workspaces."""
    require_scope(caller, Action.READ.scope)
    mine = sa.select(MemberRow.workspace_id).where(
        MemberRow.account_id == caller.account_id, MemberRow.status == "active"
    )
    if caller.workspace_id:
        mine = mine.where(MemberRow.workspace_id == caller.workspace_id)
    return WorkspaceRow.id.in_(mine)


def _missing(table: type[Owned], id: str, where: str = "") -> NotFound:
    code = "connection_not_found" if table is ConnectionRow else None
    return NotFound(f"There is no {table.noun} {id}{where}.", code=code)


def load(
    db: Session, caller: Caller, action: Action, table: type[R], id: str, *, lock: bool = False
) -> R:
    """A record, if the caller may act on it."""
    row = db.find(table, id)
    # That a Connection exists is not told to strangers.
    if (
        row is None
        or getattr(row, "removed_at", None)
        or (table is ConnectionRow and role_of(db, caller.account_id, row.workspace_id) is None)
    ):
        raise _missing(table, id)
    require(db, caller, action, row.workspace_id)
    return (db.find(table, id, lock=True) or row) if lock else row


def load_within(db: Session, workspace_id: str, table: type[R], id: str) -> R:
    """A record that a request refers to. One from another Workspace does not exist."""
    row = db.find(table, id)
    if row is None or row.workspace_id != workspace_id or getattr(row, "removed_at", None):
        raise _missing(table, id, " in this Workspace")
    return row
