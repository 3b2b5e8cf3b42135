from collections.abc import Iterator
from typing import IO, Any

from takosumi.client.transport import Transport, path
from takosumi.schemas import resources as r
from takosumi.schemas import state as s
from takosumi.schemas.common import Wire
from takosumi.schemas.diff import ResourceEnvelope, ShownResource
from takosumi.schemas.runs import Run


class _Changed(Wire):
    state_version: s.StateVersion | None = None
    run: Run | None = None

    @property
    def result(self) -> s.StateVersion | Run:
        result = self.state_version or self.run
        assert result, "the answer has one or the other"
        return result


class StateRoutes(Transport):
    """State and Outputs"""

    def outputs(self, capsule_id: str) -> s.Output | None:
        return self._call(s.OutputEnvelope, "GET", path("/capsules/{}/outputs", capsule_id)).output

    def reveal_output(self, capsule_id: str, name: str) -> Any:
        """Its value, even if it is sensitive. For owners, and audited."""
        route = path("/capsules/{}/reveal-output", capsule_id)
        return self._call(s.RevealedOutput, "POST", route, s.RevealRequest(name=name)).value

    def resources(
        self, workspace_id: str, query: r.ResourceQuery | None = None
    ) -> Iterator[r.DeployedResource]:
        route, wanted = path("/workspaces/{}/resources", workspace_id), dict(query or {})
        for page in self._pages(r.ResourcePage, route, limit=500, **wanted):
            yield from page.resources

    def versions_in_use(self, workspace_id: str) -> list[r.VersionInUse]:
        return self._call(
            r.VersionsInUse, "GET", path("/workspaces/{}/versions", workspace_id)
        ).versions

    def resource_history(self, capsule_id: str, address: str) -> Iterator[r.ResourceEvent]:
        """Newest first."""
        route = path("/capsules/{}/resource-history", capsule_id)
        for page in self._pages(r.ResourceHistory, route, address=address):
            yield from page.events

    def inventory(self, capsule_id: str) -> s.Inventory | None:
        route = path("/capsules/{}/current-resource-inventory", capsule_id)
        return self._call(s.InventoryEnvelope, "GET", route).inventory

    def resource(self, capsule_id: str, address: str) -> ShownResource:
        route = path("/capsules/{}/resource", capsule_id)
        return self._call(ResourceEnvelope, "GET", route, address=address).resource

    def state_versions(self, capsule_id: str) -> Iterator[s.StateVersion]:
        for page in self._pages(
            s.StateVersionPage, path("/capsules/{}/state-versions", capsule_id)
        ):
            yield from page.state_versions

    def download_state(self, state_version_id: str, target: IO[bytes]) -> None:
        with self._open("GET", path("/state-versions/{}/state", state_version_id)) as response:
            target.writelines(response.iter_bytes())

    def kept_files(self, state_version_id: str) -> bytes:
        """A tar archive of what applies have left in the checkout. Empty if there is nothing."""
        with self._open("GET", path("/state-versions/{}/files", state_version_id)) as response:
            return response.read()

    def import_state(self, workspace_id: str, document: IO[bytes]) -> s.StateImport:
        route = path("/workspaces/{}/state-imports", workspace_id)
        return self._call(s.StateImportEnvelope, "POST", route, document).state_import

    def push_state(
        self, capsule_id: str, document: IO[bytes], *, generation: int, force: bool = False
    ) -> s.StateVersion | Run:
        """A Run, if it waits for approval."""
        route = path("/capsules/{}/state-versions", capsule_id)
        return self._call(
            _Changed, "POST", route, document, generation=generation, force=force
        ).result

    def edit_state(self, capsule_id: str, edit: s.StateEdit) -> s.StateVersion | Run:
        """A Run, if it waits for approval."""
        route = path("/capsules/{}/state-edits", capsule_id)
        return self._call(_Changed, "POST", route, edit).result
