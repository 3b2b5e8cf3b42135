from typing import Annotated

from fastapi import Path

from takosumi.ledger import connections
from takosumi.schemas.common import Page
from takosumi.schemas.connections import (
    Connection,
    ConnectionCreate,
    ConnectionEnvelope,
    ConnectionPage,
    ConnectionTest,
    RecipeList,
)
from takosumi.web.api.parameters import InWorkspace
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.verify_connection import verify

routes = router("connections")
ConnectionId = Annotated[str, Path(alias="connectionId")]


@routes.get("/credential-recipes")
def list_recipes(call: Call) -> RecipeList:
    return RecipeList(recipes=[recipe.view() for recipe in call.s.recipes.values()])


@routes.get("/connections")
async def list_connections(call: Call, workspace_id: InWorkspace, window: Paged) -> ConnectionPage:
    return await call.read_inline(connections.list_connections, workspace_id, window)


@routes.post("/connections", status_code=201)
def create_connection(call: Call, body: ConnectionCreate) -> ConnectionEnvelope:
    connection = call.write(connections.create, call.s.vault, call.s.recipes, body)
    return ConnectionEnvelope(connection=connection)


@routes.post("/connections/{connectionId}/test")
def test_connection(call: Call, id: ConnectionId) -> ConnectionTest:
    return verify(call.s, call.caller, id)


@routes.post("/connections/{connectionId}/revoke", status_code=204)
def revoke_connection(call: Call, id: ConnectionId) -> None:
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
