"""An MCP server that keeps notes for each person whom Takosumi has bound to its Interface."""

import asyncio
import os
from collections import defaultdict
from urllib.parse import urlsplit

from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from takosumi.client import InterfaceCaller, InvalidToken, verify_interface_token

ISSUER, MCP_URL = os.environ["ISSUER"], os.environ["MCP_URL"]
PERMISSION = "mcp.invoke"


class Verified(AccessToken):
    caller: InterfaceCaller


class Takosumi:
    async def verify_token(self, token: str) -> Verified | None:
        """Asked on every call, so that a revoked Binding counts at once."""
        try:
            caller = await asyncio.to_thread(
                verify_interface_token, ISSUER, token, resource=MCP_URL, permission=PERMISSION
            )
        except InvalidToken:
            return None
        app = caller.capsule_name or "another app"
        return Verified(
            token=token, client_id=app, scopes=[PERMISSION], resource=MCP_URL, caller=caller
        )


auth = AuthSettings(issuer_url=ISSUER, resource_server_url=MCP_URL, required_scopes=[PERMISSION])
server = MCPServer("notes", token_verifier=Takosumi(), auth=auth)
notes: dict[str, list[str]] = defaultdict(list)  # in memory only: a real app has a database


def verified() -> Verified:
    token = get_access_token()
    assert isinstance(token, Verified)
    return token


@server.tool()
def add_note(text: str) -> None:
    token = verified()
    notes[token.caller.person_id].append(f"{text} (through {token.client_id})")


@server.tool()
def list_notes() -> list[str]:
    return notes[verified().caller.person_id]


@server.custom_route("/.well-known/takosumi-host-proof", ["GET"])
async def host_proof(request: Request) -> PlainTextResponse:
    return PlainTextResponse(os.environ.get("HOST_PROOF", ""))


# Unless it is told its own name, the MCP library answers 421 to any but localhost.
own_name = TransportSecuritySettings(allowed_hosts=[urlsplit(MCP_URL).netloc])
app = server.streamable_http_app(
    stateless_http=True, json_response=True, transport_security=own_name
)
