from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import connections as c


class ConnectionRoutes(Transport):
    """Connections"""

    def recipes(self) -> list[c.CredentialRecipe]:
        return self._call(c.RecipeList, "GET", "/credential-recipes").recipes

    def connections(self, workspace_id: str) -> Iterator[c.Connection]:
        for page in self._pages(c.ConnectionPage, "/connections", workspaceId=workspace_id):
            yield from page.connections

    def create_connection(self, request: c.ConnectionCreate) -> c.Connection:
        return self._call(c.ConnectionEnvelope, "POST", "/connections", request).connection

    def connection(self, connection_id: str) -> c.Connection:
        return self._call(
            c.ConnectionEnvelope, "GET", path("/connections/{}", connection_id)
        ).connection

    def rotate_connection(self, connection_id: str, request: c.ConnectionRotation) -> c.Rotated:
        return self._call(c.Rotated, "POST", path("/connections/{}/rotate", connection_id), request)

    def test_connection(self, connection_id: str) -> c.ConnectionTest:
        return self._call(c.ConnectionTest, "POST", path("/connections/{}/test", connection_id))

    def revoke_connection(self, connection_id: str) -> None:
        self._do("POST", path("/connections/{}/revoke", connection_id))
