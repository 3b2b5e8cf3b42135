from typing import Annotated

from fastapi import Path, Query, Request, Response

from takosumi.base.paging import Window
from takosumi.ledger import accounts, workspaces
from takosumi.ledger.accounts import scopes, sessions, tokens
from takosumi.schemas.tokens import (
    AccountSession,
    NoSession,
    ScopeCatalog,
    TokenAuthority,
    TokenCreate,
    TokenCreated,
    TokenEnvelope,
    TokenInventory,
    TokenPage,
)
from takosumi.schemas.workspaces import WorkspaceInventory
from takosumi.web import routing, throttle
from takosumi.web.errors import NO_STORE
from takosumi.web.routing import Call, Paged, refuse_other_parameters, router

routes = router("account", routing.SessionRoute)
bearer_routes = router("account", routing.BearerRoute)
quiet_routes = router("account", routing.QuietRoute)
public_routes = router("discovery", routing.PublicRoute)
public_routes.dependencies.append(throttle.limit("session", throttle.READS))


@routes.get("/account/tokens")
async def list_tokens(call: Call, window: Paged) -> TokenPage:
    """Your personal access tokens, without their secrets."""
    return await call.read_inline(tokens.list_tokens, window)


@routes.get("/account/tokens/scopes")
def list_scopes(call: Call) -> ScopeCatalog:
    """The scopes that a new token may have."""
    return scopes.catalog(call.s.settings)


@routes.post("/account/tokens", status_code=201)
def create_token(call: Call, body: TokenCreate) -> TokenCreated:
    """The answer holds the token itself, which is never shown again."""
    return call.write(tokens.create, call.s.settings, body)


@routes.post("/account/tokens/{tokenId}/revoke")
def revoke_token(call: Call, id: Annotated[str, Path(alias="tokenId")]) -> TokenEnvelope:
    """The token stops working at once."""
    return TokenEnvelope(token=call.write(tokens.revoke, id))


@routes.get("/account/tokens/inventory.v1")
def token_inventory(
    call: Call,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=100)] = 50,
    cursor: Annotated[str | None, Query(max_length=1024)] = None,
) -> TokenInventory:
    """Your tokens in a versioned shape. Unknown parameters are refused."""
    refuse_other_parameters(request, "limit", "cursor")
    return call.read(tokens.inventory, Window(limit, cursor))


@bearer_routes.get("/account/tokens/current")
async def current_token(call: Call) -> TokenAuthority:
    """Whom the presented token stands for, and what it may do."""
    with routing.verifying():
        return await call.read_inline(tokens.authority)


@quiet_routes.get("/views/workspaces.v1")
def workspace_inventory(call: Call, request: Request, window: Paged) -> WorkspaceInventory:
    """All your Workspaces, archived ones too, in a versioned shape. It makes none."""
    refuse_other_parameters(request, "limit", "cursor")
    return call.read(workspaces.inventory, window)


@public_routes.get("/account/session/me")
def get_session(request: Request) -> AccountSession | NoSession:
    """Who is signed in. Without a session, `session` is null."""
    with routing.services_of(request).database.read() as db:
        session = accounts.session_of(db, routing.presented_secret(request) or "")
    if session is None:
        return NoSession(session=None)
    created, expires = (
        round(t.timestamp() * 1000) for t in (session.created_at, session.expires_at)
    )
    return AccountSession(subject=session.account_id, created_at=created, expires_at=expires)


@routes.delete("/account/session/me", status_code=204)
def end_session(call: Call) -> Response:
    """Signs out: ends the presented session and clears its cookie."""
    call.write(sessions.end_current, call.secret)
    response = Response(status_code=204, headers=NO_STORE)
    response.delete_cookie(routing.COOKIE)
    return response
