"""Secrets that work once: sign-in links, passkey challenges and trips to a provider."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import digest, new_id, new_secret, now
from takosumi.ledger.tables.signin import TicketFacts, TicketKind, TicketRow


def issue(
    db: Session,
    kind: TicketKind,
    life: timedelta,
    account_id: str | None = None,
    facts: TicketFacts | None = None,
) -> str:
    """Only the secret's digest is stored."""
    db.delete(TicketRow, TicketRow.expires_at <= now())
    secret = new_secret(kind)
    db.insert(
        TicketRow,
        id=new_id("tkt"),
        kind=kind,
        secret_digest=digest(secret.encode()),
        account_id=account_id,
        facts=facts or TicketFacts(),
        expires_at=now() + life,
    )
    return secret


def find(db: Session, kind: TicketKind, secret: str) -> TicketRow | None:
    query = sa.select(TicketRow).filter_by(kind=kind, secret_digest=digest(secret.encode()))
    return db.first(query.where(TicketRow.expires_at > now()))


def redeem(db: Session, kind: TicketKind, secret: str) -> TicketRow | None:
    """Of two who race, only one deletes the row."""
    ticket = find(db, kind, secret)
    return ticket if ticket and db.delete(TicketRow, TicketRow.id == ticket.id) else None


def withdraw_links(db: Session, account_id: str) -> None:
    db.delete(TicketRow, TicketRow.kind == "link", TicketRow.account_id == account_id)
