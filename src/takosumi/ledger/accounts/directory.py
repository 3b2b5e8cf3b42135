"""Every account and what has happened to it, for operators."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.base.ids import now
from takosumi.base.paging import Window, page
from takosumi.ledger import accounts, activity
from takosumi.ledger.accounts import recovery
from takosumi.ledger.activity import filters
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.activity import AccountEventRow
from takosumi.ledger.tables.workspaces import MemberRow, WorkspaceRow
from takosumi.schemas.activity import AccountEvent, AccountEventPage, ActivityFilter
from takosumi.schemas.people import Account, AccountPage


def named(db: Session, name: str) -> AccountRow:
    if account := accounts.find_by_email(db, name) or db.find(AccountRow, name):
        return account
    raise NotFound(f"There is no account {name}.")


def view(db: Session, account: AccountRow) -> Account:
    query = (
        sa.select(WorkspaceRow.handle)
        .join(MemberRow)
        .filter_by(account_id=account.id, status="active")
    )
    return Account.of(account, workspaces=sorted(db.execute(query).scalars()))


def list_accounts(db: Session, window: Window, text: str = "") -> AccountPage:
    has_text = AccountRow.email.contains(text.strip().lower(), autoescape=True)
    rows, cursor = page(db, AccountRow, window, has_text)
    return AccountPage(accounts=[view(db, row) for row in rows], next_cursor=cursor)


def disable(db: Session, actor: str | None, account: AccountRow) -> None:
    operators = sa.select(AccountRow.id).where(
        AccountRow.is_operator | (AccountRow.id == account.id)
    )
    for id in db.execute(operators.order_by(AccountRow.id)).scalars().all():
        db.get(AccountRow, id, lock=True)  # so that two cannot disable each other
    if db.get(AccountRow, account.id).disabled_at is None:
        db.update(AccountRow, account.id, disabled_at=now())
        activity.record_for_account(db, actor, "account.disabled", account.id)
    if account.is_operator and accounts.first_operator(db) is None:
        raise Conflict("This is the only operator. Make another one first.")
    recovery.revoke_credentials(db, account.id)


def enable(db: Session, actor: str | None, account: AccountRow) -> None:
    if db.get(AccountRow, account.id, lock=True).disabled_at:
        db.update(AccountRow, account.id, disabled_at=None)
        activity.record_for_account(db, actor, "account.enabled", account.id)


def list_events(db: Session, window: Window, wanted: ActivityFilter) -> AccountEventPage:
    """Newest first. `actor` finds what was done by that person, and to them."""
    where = list(filters.of(AccountEventRow, wanted))
    if wanted.actor:
        id = named(db, wanted.actor).id
        where.append((AccountEventRow.account_id == id) | (AccountEventRow.actor_id == id))
    rows, cursor = page(db, AccountEventRow, window, *where, descending=True)
    ids = {id for row in rows for id in (row.actor_id, row.account_id) if id}
    emails: dict[str | None, str] = {
        it.id: it.email for it in db.all(sa.select(AccountRow).where(AccountRow.id.in_(ids)))
    }
    events = [
        AccountEvent.of(
            row,
            metadata=row.facts,
            actor_email=emails.get(row.actor_id),
            account_email=emails.get(row.account_id),
        )
        for row in rows
    ]
    return AccountEventPage(events=events, next_cursor=cursor)
