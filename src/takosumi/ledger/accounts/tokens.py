"""People's own personal access tokens."""

from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, NotFound, Refusal, Unauthenticated
from takosumi.base.ids import now
from takosumi.base.paging import Window, bad_cursor, decode_cursor, encode_cursor, page
from takosumi.base.settings import Settings
from takosumi.ledger import access, accounts, activity
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import scopes
from takosumi.ledger.tables.accounts import TokenRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.tokens import (
    InventoryToken,
    Token,
    TokenAuthority,
    TokenCreate,
    TokenCreated,
    TokenInventory,
    TokenPage,
)

_INVENTORY = "inventory.v1"


def _view(token: TokenRow) -> Token:
    return Token.of(token, subject=token.account_id)


def _record(db: Session, token: TokenRow, event: str) -> None:
    about = {"name": token.name, "tokenId": token.id, "scopes": " ".join(token.scopes)}
    activity.record_for_account(db, token.account_id, f"token.{event}", token.account_id, **about)
    if workspace := db.find(WorkspaceRow, token.workspace_id):
        facts: dict[str, Any] = {"tokenId": token.id, "scopes": token.scopes, "name": token.name}
        activity.record(db, token.account_id, f"workspace.token_{event}", workspace, **facts)


def create(db: Session, caller: Caller, settings: Settings, request: TokenCreate) -> TokenCreated:
    access.require_session(caller)
    scopes.check(settings, request.scopes, bound=request.workspace_id is not None)
    if request.expires_at and request.expires_at <= now():
        raise Refusal("expires_at: must lie in the future", field="expires_at")
    if request.workspace_id and not access.role_of(db, caller.account_id, request.workspace_id):
        message = f"You are not a member of a Workspace {request.workspace_id}."
        raise NotFound(message, code="workspace_not_found")
    secret, token = accounts.issue_token(
        db,
        caller.account_id,
        request.name,
        request.scopes,
        request.workspace_id,
        request.expires_at,
    )
    _record(db, token, "created")
    return TokenCreated(token=secret, token_record=_view(token))


def revoke(db: Session, caller: Caller, token_id: str) -> Token:
    access.require_session(caller)
    token = db.find(TokenRow, token_id, lock=True)
    if token is None or token.account_id != caller.account_id:
        raise NotFound(f"You have no token {token_id}.", code="token_not_found")
    if token.revoked_at is None:
        token = db.update(TokenRow, token.id, revoked_at=now())
        _record(db, token, "revoked")
    return _view(token)


def list_tokens(db: Session, caller: Caller, window: Window) -> TokenPage:
    access.require_session(caller)
    rows, cursor = page(db, TokenRow, window, TokenRow.account_id == caller.account_id)
    return TokenPage(tokens=list(map(_view, rows)), next_cursor=cursor)


def inventory(db: Session, caller: Caller, window: Window) -> TokenInventory:
    """One statement, so that the count, the cursor's row and the page are of one moment."""
    access.require_session(caller)
    mine, key = TokenRow.account_id == caller.account_id, (TokenRow.created_at, TokenRow.id)
    rest, anchored = sa.select(TokenRow).where(mine), sa.select(sa.literal(1)).exists()
    if window.cursor is not None:
        anchor = decode_cursor(_INVENTORY, window.cursor)
        anchored = rest.where(sa.tuple_(*key) == anchor).correlate(None).exists()
        rest = rest.where(sa.tuple_(*key) > anchor)
    head = sa.select(sa.func.count().label("total"), anchored.label("anchored"))
    counts = head.select_from(TokenRow).where(mine).subquery()
    listed = rest.order_by(*key).limit(window.limit + 1).subquery()
    query = sa.select(counts, listed).select_from(counts.outerjoin(listed, sa.true()))
    rows = db.execute(query.order_by(listed.c.created_at, listed.c.id)).all()
    if not rows[0].anchored:
        raise bad_cursor()
    shown, truncated = [row for row in rows[: window.limit] if row.id], len(rows) > window.limit
    return TokenInventory(
        kind="takosumi.account-pat-inventory@v1",
        tokens=[InventoryToken.of(row, token_id=row.id, subject=row.account_id) for row in shown],
        total=rows[0].total,
        returned=len(shown),
        limit=window.limit,
        truncated=truncated,
        next_cursor=encode_cursor(_INVENTORY, shown[-1].created_at, shown[-1].id)
        if truncated
        else None,
    )


def authority(db: Session, caller: Caller) -> TokenAuthority:
    if caller.token_id is None or caller.scopes is None:
        raise Unauthenticated("This route takes only a personal access token.")
    role = None
    if caller.workspace_id:
        role = access.role_of(db, caller.account_id, caller.workspace_id)
        if role is None:
            raise Forbidden(
                "The token's account is not an active member of its Workspace.",
                code="workspace_membership_inactive",
            )
    return TokenAuthority(
        kind="takosumi.account-pat-authority@v1",
        token_id=caller.token_id,
        subject=caller.account_id,
        scopes=list(caller.scopes),
        workspace_id=caller.workspace_id,
        expires_at=caller.expires_at,
        workspace_role=role,
    )
