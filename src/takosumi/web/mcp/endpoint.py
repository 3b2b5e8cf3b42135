"""Authenticates each MCP request, then hands it to the SDK."""

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from takosumi.base.errors import Forbidden, Unauthenticated
from takosumi.ledger import accounts
from takosumi.ledger.access import Caller
from takosumi.ledger.interfaces import tokens
from takosumi.schemas.profiles import MCP_SERVER, resource_uri
from takosumi.web.bodies import JSON_LIMIT
from takosumi.web.mcp.server import build_server
from takosumi.web.routing import bearer
from takosumi.workflows.interfaces.resolve import MCP_PATH
from takosumi.workflows.services import Services


def _identify(s: Services, secret: str) -> Caller:
    with s.database.read() as db:
        audience = resource_uri(s.public_url + MCP_PATH)
        if caller := tokens.authenticate(db, secret, audience, MCP_SERVER.permission):
            return caller
        caller = accounts.authenticate(db, secret)
    if caller.token_id is None:
        raise Unauthenticated("This takes a personal access token, or a token for its Interface.")
    s.token_usage.note(caller.token_id)
    return caller


class _Guarded:
    def __init__(self, s: Services, sdk: ASGIApp) -> None:
        self._s, self._sdk = s, sdk

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.caller = await run_in_threadpool(_identify, self._s, bearer(request) or "")
        if request.headers.get("origin", self._s.public_url) != self._s.public_url:
            raise Forbidden("Pages of other origins cannot call this.", code="csrf_failed")
        await self._sdk(scope, receive, send)


def mount(app: FastAPI, s: Services) -> None:
    server = build_server(s)
    sdk = server.streamable_http_app(
        streamable_http_path=MCP_PATH,
        stateless_http=True,
        json_response=True,
        max_request_body_size=JSON_LIMIT,
        # The Host is the proxy's business. A rebinding page has no token, and fails on Origin.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    app.router.routes.append(Route(MCP_PATH, _Guarded(s, sdk), include_in_schema=False))
    app.router.lifespan_context = lambda _: server.session_manager.run()
