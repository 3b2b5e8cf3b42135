"""The ways in which a browser gets a session. Each `with_` function returns its secret."""

from typing import Any

from takosumi.base.errors import Forbidden, NotFound, Unauthenticated
from takosumi.ledger import accounts
from takosumi.ledger.accounts import identities, passkeys, recovery, sessions, tickets
from takosumi.ledger.accounts.identities import Person
from takosumi.ledger.accounts.sessions import Browser
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.signin import TicketRow
from takosumi.ledger.workspaces import invitations
from takosumi.workflows.people import upstream
from takosumi.workflows.services import Services


def _account_id(link: TicketRow | None) -> str:
    if link is None or link.account_id is None:
        raise NotFound("This link was already used or has expired. Ask an operator for a new one.")
    return link.account_id


def email_of_link(s: Services, secret: str) -> str:
    with s.database.read() as db:
        return db.get(AccountRow, _account_id(tickets.find(db, "link", secret))).email


def with_link(s: Services, secret: str, browser: Browser) -> str:
    with s.database.write() as db:
        link = tickets.redeem(db, "link", secret)
        account = db.get(AccountRow, _account_id(link))
        if link and not link.facts.is_own:  # an operator has handed it to the address's owner
            recovery.claim(db, account, "link")
        return sessions.start(db, account.id, "link", browser)


def passkey_options(s: Services) -> dict[str, Any]:
    with s.database.write() as db:
        return passkeys.authentication_options(db, s.public_url)


def with_passkey(s: Services, credential: dict[str, Any], browser: Browser) -> str:
    with s.database.write() as db:
        account_id = passkeys.authenticate(db, s.public_url, credential)
        return sessions.start(db, account_id, "passkey", browser)


def with_provider(s: Services, ticket: TicketRow, person: Person, browser: Browser) -> str:
    domains = upstream.provider_of(s, ticket.facts.provider).sign_up_domains
    with s.database.write() as db:
        is_invited = invitations.is_invited(db, person.email or "", s.settings.account_inviters)
        account_id = identities.find_or_create_account(db, person, domains, is_invited=is_invited)
        return sessions.start(db, account_id, "oidc", browser)


def with_invitation(
    s: Services, secret: str, signed_in: AccountRow | None, browser: Browser
) -> str | None:
    """Accepts it. Only a new account comes with a session: an existing one never does."""
    with s.database.write() as db:
        invitation = invitations.find(db, secret, lock=True)
        if signed_in:
            if signed_in.email != invitation.email:
                raise Forbidden(
                    "This invitation is for another address. Sign out, then open it again."
                )
            invitations.accept(db, invitation, signed_in.id)
            return None
        invitations.require_inviter(
            db, invitation.invited_by, invitation.email, s.settings.account_inviters
        )
        account = accounts.create_invited(db, invitation.email, verified=invitation.vouched)
        if account is None:
            raise Unauthenticated("Sign in first.")
        invitations.accept(db, invitation, account.id)
        return sessions.start(db, account.id, "invitation", browser)
