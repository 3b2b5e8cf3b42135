"""Accounts, and the sessions and tokens that stand for them."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, Invalid, SetupError, Unauthenticated
from takosumi.base.ids import digest, new_id, new_secret, now
from takosumi.ledger import activity
from takosumi.ledger.access import Caller, oauth, role_of
from takosumi.ledger.tables.accounts import AccountRow, SessionRow, SignInMethod, TokenRow
from takosumi.ledger.tables.oidc import OAuthTokenRow
from takosumi.schemas.people import canonical_email

SESSION_LIFE = timedelta(days=30)


def find_by_email(db: Session, email: str) -> AccountRow | None:
    return db.first(sa.select(AccountRow).where(AccountRow.email == email.strip().lower()))


def ensure(db: Session, email: str, *, operator: bool = False) -> AccountRow:
    """Never takes the operator's standing away."""
    try:
        email = canonical_email(email)
    except ValueError as error:
        raise Invalid(f"{email!r} is not an email address: it {error}.") from None
    db.insert_new(AccountRow, id=new_id("tsub"), email=email, is_operator=operator)
    account = db.all(sa.select(AccountRow).where(AccountRow.email == email))[0]
    return db.update(AccountRow, account.id, is_operator=True) if operator else account


def create_invited(db: Session, email: str, *, verified: bool) -> AccountRow | None:
    """None if the address has an account."""
    return db.insert_new(
        AccountRow, id=new_id("tsub"), email=email, email_verified=verified, is_operator=False
    )


def mark_verified(db: Session, account_id: str) -> None:
    db.update(AccountRow, account_id, email_verified=True)


def first_operator(db: Session) -> AccountRow | None:
    query = sa.select(AccountRow).where(AccountRow.is_operator, AccountRow.disabled_at.is_(None))
    return db.first(query.order_by(AccountRow.id))


def require_enabled(db: Session, account_id: str) -> None:
    """Under the account's lock, so that disabling it misses no credential that is being made."""
    if db.get(AccountRow, account_id, lock=True).disabled_at:
        raise Forbidden("This account is disabled. Ask an operator.", reason="account_disabled")


def demote(db: Session, account: AccountRow) -> None:
    if not account.is_operator:
        raise SetupError(f"{account.email} is not an operator.")
    db.update(AccountRow, account.id, is_operator=False)
    if first_operator(db) is None:  # the next start would make one again
        advice = "First make another: `takosumi admin token EMAIL --operator`."
        raise SetupError(f"{account.email} is the only operator. {advice}")


def start_session(
    db: Session,
    account_id: str,
    method: SignInMethod | None = None,
    *,
    address: str | None = None,
    user_agent: str | None = None,
) -> str:
    require_enabled(db, account_id)
    db.delete(SessionRow, SessionRow.account_id == account_id, SessionRow.expires_at <= now())
    if method:  # any other is an operator's command, which is recorded as such
        db.update(AccountRow, account_id, last_sign_in_at=now())
        facts = {"method": method, "address": address, "userAgent": user_agent}
        activity.record_for_account(db, account_id, "session.started", account_id, **facts)
    secret = new_secret("sess")
    db.insert(
        SessionRow,
        id=new_id("ses"),
        account_id=account_id,
        secret_digest=digest(secret.encode()),
        expires_at=now() + SESSION_LIFE,
        method=method,
        address=address,
        user_agent=user_agent,
    )
    return secret


def issue_token(
    db: Session,
    account_id: str,
    name: str,
    scopes: list[str],
    workspace_id: str | None = None,
    expires_at: datetime | None = None,
) -> tuple[str, TokenRow]:
    """Only the secret's digest is stored."""
    require_enabled(db, account_id)
    secret = new_secret("takpat")
    return secret, db.insert(
        TokenRow,
        id=new_id("pat"),
        account_id=account_id,
        secret_digest=digest(secret.encode()),
        name=name,
        prefix=secret[:15],
        scopes=scopes,
        workspace_id=workspace_id,
        expires_at=expires_at,
    )


def session_of(db: Session, secret: str) -> SessionRow | None:
    query = sa.select(SessionRow).where(SessionRow.secret_digest == digest(secret.encode()))
    return db.first(query.where(SessionRow.expires_at > now()))


def end_session(db: Session, secret: str) -> None:
    db.delete(SessionRow, SessionRow.secret_digest == digest(secret.encode()))


def _holders() -> sa.CompoundSelect[*tuple[Any, ...]]:
    """Every store is searched at once: a secret's prefix decides nothing."""
    secret, null = sa.bindparam("digest", type_=sa.Text), sa.null()
    tokens = (
        sa.select(
            *(sa.literal("pat").label("store"), AccountRow.id, AccountRow.is_operator),
            *(TokenRow.expires_at, TokenRow.id.label("token_id"), TokenRow.revoked_at),
            *(TokenRow.scopes, TokenRow.workspace_id),
        )
        .join_from(TokenRow, AccountRow)
        .where(TokenRow.secret_digest == secret)
    )
    sessions = (
        sa.select(
            *(sa.literal("session"), AccountRow.id, AccountRow.is_operator),
            *(SessionRow.expires_at, null, null, null, null),
        )
        .join_from(SessionRow, AccountRow)
        .where(SessionRow.secret_digest == secret)
    )
    access_tokens = sa.select(
        *(sa.literal("oauth"), null, null, OAuthTokenRow.expires_at),
        *(OAuthTokenRow.id, OAuthTokenRow.revoked_at, null, null),
    ).where(OAuthTokenRow.secret_digest == secret, OAuthTokenRow.use == "oauth_access")
    return sa.union_all(tokens, sessions, access_tokens)


_HOLDERS = _holders()


def _tell_of_membership(db: Session, token: TokenRow) -> None:
    """The spec has its own answer for the token of someone who is not a member now."""
    if token.left_with_member and not role_of(db, token.account_id, token.workspace_id or ""):
        message = "This token ended when its account was removed from its Workspace."
        raise Forbidden(message, code="workspace_membership_inactive")


def authenticate(db: Session, secret: str) -> Caller:
    """A secret that two stores hold stands for nobody."""
    found = db.execute(_HOLDERS, digest=digest(secret.encode())).all()
    holder = found[0] if len(found) == 1 else None
    live = holder and not (holder.revoked_at or (holder.expires_at and holder.expires_at <= now()))
    if holder and holder.store == "oauth":
        if live and (caller := oauth.caller_of(db, holder.token_id)):
            return caller
        raise Unauthenticated("The access token is no longer valid. Refresh it, or sign in again.")
    if holder and holder.revoked_at and holder.workspace_id:
        _tell_of_membership(db, db.get(TokenRow, holder.token_id))
    if not (holder and live):
        raise Unauthenticated(
            "The token is unknown, expired or revoked. Sign in with `takosumi login`, "
            "or ask an operator for `takosumi admin token EMAIL`."
        )
    scopes = tuple(holder.scopes) if holder.token_id else None
    return Caller(
        holder.id,
        holder.is_operator,
        scopes,
        holder.workspace_id,
        holder.token_id,
        holder.expires_at,
    )
