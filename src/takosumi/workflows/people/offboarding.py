"""Disabling an account, and the way back. Without an actor, it is done on the server's data."""

from takosumi.base.database import Session
from takosumi.base.paging import Window
from takosumi.ledger import access, approvers
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import directory
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.workspaces import members
from takosumi.schemas.activity import AccountEventPage, ActivityFilter
from takosumi.schemas.people import Account, AccountPage, Disabled


def _actor(caller: Caller | None, scope: access.Scope = "write") -> str | None:
    if caller:
        access.require_operator(caller, scope)
    return caller.account_id if caller else None


def list_accounts(
    db: Session, caller: Caller | None, window: Window, text: str = ""
) -> AccountPage:
    _actor(caller, "read")
    return directory.list_accounts(db, window, text)


def list_events(
    db: Session, caller: Caller | None, window: Window, wanted: ActivityFilter
) -> AccountEventPage:
    _actor(caller, "read")
    return directory.list_events(db, window, wanted)


def ownerless(db: Session, caller: Caller | None) -> list[str]:
    """The handles of the Workspaces that have no owner."""
    _actor(caller, "read")
    return [row.handle for row in members.ownerless(db)]


def disable(db: Session, caller: Caller | None, name: str) -> Disabled:
    """Its credentials and its memberships end together, and with those its approvals."""
    actor, account = _actor(caller), directory.named(db, name)
    was_in = directory.view(db, account).workspaces
    directory.disable(db, actor, account)
    members.remove_everywhere(db, actor, account.id)
    approvers.void(db, account.id)  # at once, since the account may have been stolen
    return Disabled(
        account=directory.view(db, db.get(AccountRow, account.id)),
        ownerless_workspaces=[row.handle for row in members.ownerless(db) if row.handle in was_in],
    )


def enable(db: Session, caller: Caller | None, name: str) -> Account:
    """It gets back only the Workspaces that it owned and nobody has taken over."""
    actor, account = _actor(caller), directory.named(db, name)
    directory.enable(db, actor, account)
    account = db.get(AccountRow, account.id)
    for workspace in members.ownerless(db):
        if workspace.owner_user_id == account.id:
            members.name_owner(db, actor, workspace.handle, account)
    return directory.view(db, account)


def name_owner(db: Session, caller: Caller | None, handle: str, name: str) -> None:
    members.name_owner(db, _actor(caller), handle, directory.named(db, name))
