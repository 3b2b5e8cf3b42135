from typing import Annotated

from fastapi import Path

from takosumi.ledger import connections
from takosumi.schemas.common import Page
from takosumi.schemas.connections import (
    Connection,
    ConnectionCreate,
    ConnectionEnvelope,
    ConnectionPage,
    ConnectionRotation,
    ConnectionTest,
    RecipeList,
    Rotated,
)
from takosumi.web.api.parameters import InWorkspace
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.connections.rotate import rotate
from takosumi.workflows.connections.verify import verify

routes = router("connections")
ConnectionId = Annotated[str, Path(alias="connectionId")]


@routes.get("/credential-recipes")
def list_recipes(call: Call) -> RecipeList:
    """The kinds of Connection that this server knows, and the values that each takes."""
    return RecipeList(recipes=[recipe.view() for recipe in call.s.recipes.values()])


@routes.get("/connections")
async def list_connections(call: Call, workspace_id: InWorkspace, window: Paged) -> ConnectionPage:
    """The Workspace's Connections, without their values."""
    return await call.read_inline(connections.list_connections, workspace_id, window)


@routes.post("/connections", status_code=201)
def create_connection(call: Call, body: ConnectionCreate) -> ConnectionEnvelope:
    """Stores credentials, encrypted. No route gives them back."""
    connection = call.write(connections.create, call.s.vault, call.s.recipes, body)
    return ConnectionEnvelope(connection=connection)


@routes.get("/connections/{connectionId}")
async def get_connection(call: Call, id: ConnectionId) -> ConnectionEnvelope:
    """With the Capsules and Sources that use it."""
    return ConnectionEnvelope(connection=await call.read_inline(connections.get, id))


@routes.post("/connections/{connectionId}/rotate")
def rotate_connection(call: Call, id: ConnectionId, body: ConnectionRotation) -> Rotated:
    """Tests new values, and puts them in place of the old. Plans made with the old expire."""
    return rotate(call.s, call.caller, id, body)


@routes.post("/connections/{connectionId}/test")
def test_connection(call: Call, id: ConnectionId) -> ConnectionTest:
    """Tries the credentials where their recipe says how, and records the result."""
    return verify(call.s, call.caller, id)


@routes.post("/connections/{connectionId}/revoke", status_code=204)
def revoke_connection(call: Call, id: ConnectionId) -> None:
    """Deletes its values. Capsules that use it need another before their next Run."""
    call.write(connections.revoke, id)


class ProviderConnections(Page):
    provider_connections: list[Connection]


@routes.get("/provider-connections")
async def list_provider_connections(
    call: Call, workspace_id: InWorkspace, window: Paged
) -> ProviderConnections:
    """The Connections that can back a ProviderBinding."""
    found = await call.read_inline(connections.list_connections, workspace_id, window)
    listed = [connection for connection in found.connections if connection.kind is None]
    return ProviderConnections(provider_connections=listed, next_cursor=found.next_cursor)
