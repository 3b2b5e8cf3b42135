"""Which account a person from an upstream provider is. Issuer and subject decide."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, NotFound
from takosumi.base.ids import new_id
from takosumi.ledger import access, accounts, activity
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import recovery
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.signin import IdentityRow
from takosumi.schemas.people import Identity


@dataclass(frozen=True)
class Person:
    """What a provider says."""

    issuer: str
    subject: str
    email: str | None
    email_verified: bool


def _find(db: Session, person: Person) -> IdentityRow | None:
    return db.first(sa.select(IdentityRow).filter_by(issuer=person.issuer, subject=person.subject))


def _link(db: Session, account_id: str, person: Person) -> None:
    linked = db.insert_new(
        IdentityRow,
        id=new_id("idn"),
        account_id=account_id,
        issuer=person.issuer,
        subject=person.subject,
        email=person.email,
    ) or _find(db, person)
    if linked is None or linked.account_id != account_id:
        raise Conflict("This identity is linked to another account. Unlink it there first.")
    activity.record_for_account(db, account_id, "identity.linked", account_id, issuer=person.issuer)


def link(db: Session, caller: Caller, person: Person) -> None:
    access.require_session(caller)
    _link(db, caller.account_id, person)


def _account_for_newcomer(
    db: Session, person: Person, domains: Sequence[str], is_invited: bool
) -> AccountRow:
    # Beyond ASCII, lower-casing can turn one person's address into another's.
    if not (person.email and person.email_verified and person.email.isascii()):
        raise Forbidden(
            "The provider has not verified your address. "
            "Sign in another way, then link the provider on your account page."
        )
    account = accounts.find_by_email(db, person.email)
    if account is None:
        if not is_invited and person.email.lower().rpartition("@")[2] not in map(
            str.lower, domains
        ):
            raise Forbidden("You have no account here. Ask a Workspace's owner for an invitation.")
        return accounts.ensure(db, person.email)
    recovery.claim(db, account, "oidc")
    # A second subject with one address means that the address has changed hands.
    reassigned = db.first(
        sa.select(IdentityRow).filter_by(account_id=account.id, issuer=person.issuer)
    )
    if reassigned or account.is_operator:
        raise Forbidden(
            "An account has this address, but is not linked to you. "
            "Sign in to it another way, then link the provider on your account page."
        )
    return account


def find_or_create_account(
    db: Session, person: Person, sign_up_domains: Sequence[str], *, is_invited: bool = False
) -> str:
    """Returns its id."""
    if known := _find(db, person):
        return db.update(IdentityRow, known.id, email=person.email).account_id
    account = _account_for_newcomer(db, person, sign_up_domains, is_invited)
    _link(db, account.id, person)
    return account.id


def list_identities(db: Session, caller: Caller) -> list[Identity]:
    access.require_session(caller)
    query = sa.select(IdentityRow).filter_by(account_id=caller.account_id)
    return list(map(Identity.of, db.all(query.order_by(IdentityRow.id))))


def unlink(db: Session, caller: Caller, identity_id: str) -> None:
    access.require_session(caller)
    mine = IdentityRow.account_id == caller.account_id
    if not db.delete(IdentityRow, mine, IdentityRow.id == identity_id):
        raise NotFound("You have no such identity. It may have been unlinked already.")
    activity.record_for_account(db, caller.account_id, "identity.unlinked", caller.account_id)
