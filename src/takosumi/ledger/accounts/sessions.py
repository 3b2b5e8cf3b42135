"""Where a person is signed in."""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.base.ids import digest, now
from takosumi.ledger import access, accounts, activity
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import tickets
from takosumi.ledger.tables.accounts import SessionRow, SignInMethod
from takosumi.ledger.tables.signin import TicketFacts
from takosumi.schemas.people import SignIn

OWN_LINK_LIFE = timedelta(days=90)
# In order: each browser also claims to be the ones after it.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = {
    "iPhone": "iPhone",
    "iPad": "iPad",
    "Android": "Android",
    "CrOS": "ChromeOS",
    "Windows": "Windows",
    "Mac OS": "macOS",
    "Linux": "Linux",
}


@dataclass(frozen=True)
class Browser:
    user_agent: str
    address: str
    session_secret: str | None  # of the session that it had before


def describe_device(user_agent: str) -> str:
    """Enough for people to recognise their own."""
    found = (
        next((name for mark, name in names.items() if mark in user_agent), None)
        for names in (_BROWSERS, _SYSTEMS)
    )
    return " · ".join(filter(None, found)) or user_agent[:40]


def start(db: Session, account_id: str, method: SignInMethod, browser: Browser) -> str:
    if browser.session_secret:  # its cookie is about to be replaced, so nobody could sign it out
        accounts.end_session(db, browser.session_secret)
    return accounts.start_session(
        db, account_id, method, address=browser.address[:64], user_agent=browser.user_agent[:300]
    )


def _require_own(caller: Caller, scope: access.Scope) -> None:
    access.require_scope(caller, scope)
    access.require_whole_account(caller)
    access.refuse_apps(caller)


def list_sessions(db: Session, caller: Caller, secret: str) -> list[SignIn]:
    """The one with that secret comes first, then the newest."""
    _require_own(caller, "read")
    query = sa.select(SessionRow).filter_by(account_id=caller.account_id)
    current = digest(secret.encode())
    found = [
        SignIn.of(
            row,
            current=row.secret_digest == current,
            device=describe_device(row.user_agent or "") or None,
        )
        for row in db.all(query.where(SessionRow.expires_at > now()).order_by(SessionRow.id.desc()))
    ]
    return sorted(found, key=lambda session: not session.current)


def end(db: Session, caller: Caller, session_id: str) -> None:
    _require_own(caller, "write")
    mine = SessionRow.account_id == caller.account_id
    if not db.delete(SessionRow, mine, SessionRow.id == session_id):
        raise NotFound("You have no such session. It may have ended already.")
    _record_end(db, caller, "another")


def end_current(db: Session, caller: Caller, secret: str) -> None:
    access.require_session(caller)
    accounts.end_session(db, secret)
    _record_end(db, caller, "own")


def end_others(db: Session, caller: Caller, secret: str) -> None:
    _require_own(caller, "write")
    others = SessionRow.secret_digest != digest(secret.encode())
    db.delete(SessionRow, SessionRow.account_id == caller.account_id, others)
    tickets.withdraw_links(db, caller.account_id)
    _record_end(db, caller, "all others")


def _record_end(db: Session, caller: Caller, which: str) -> None:
    activity.record_for_account(
        db, caller.account_id, "session.ended", caller.account_id, which=which
    )


def make_own_link(db: Session, caller: Caller) -> str:
    """For someone who has no other way to sign in again. It replaces their earlier links."""
    access.require_session(caller)
    accounts.require_enabled(db, caller.account_id)
    tickets.withdraw_links(db, caller.account_id)
    activity.record_for_account(db, caller.account_id, "link.created", caller.account_id)
    return tickets.issue(db, "link", OWN_LINK_LIFE, caller.account_id, TicketFacts(is_own=True))
