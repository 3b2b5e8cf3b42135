from collections.abc import Iterator

from takosumi.client.transport import Transport, path
from takosumi.schemas import sources as s
from takosumi.schemas.modules import (
    CompatibilityReport,
    CompatibilityRequest,
    InstallModule,
    InstallModules,
    ReportEnvelope,
)
from takosumi.schemas.runs import SourceSyncRun, SyncEnvelope


class SourceRoutes(Transport):
    """Sources"""

    def sources(self, workspace_id: str) -> Iterator[s.Source]:
        for page in self._pages(s.SourcePage, "/sources", workspaceId=workspace_id):
            yield from page.sources

    def source(self, source_id: str) -> s.Source:
        return self._call(s.SourceEnvelope, "GET", path("/sources/{}", source_id)).source

    def create_source(self, request: s.SourceCreate) -> s.SourceCreated:
        return self._call(s.SourceCreated, "POST", "/sources", request)

    def update_source(self, source_id: str, patch: s.SourcePatch) -> s.Source:
        body = patch.model_dump(by_alias=True, exclude_unset=True)  # null has a meaning here
        return self._call(s.SourceEnvelope, "PATCH", path("/sources/{}", source_id), body).source

    def remove_source(self, source_id: str) -> None:
        self._do("DELETE", path("/sources/{}", source_id))

    def sync(self, source_id: str, request: s.SyncRequest | None = None) -> SourceSyncRun:
        return self._call(SyncEnvelope, "POST", path("/sources/{}/sync", source_id), request).run

    def snapshots(self, source_id: str) -> Iterator[s.SourceSnapshot]:
        for page in self._pages(s.SnapshotPage, path("/sources/{}/snapshots", source_id)):
            yield from page.snapshots

    def install_modules(
        self, source_id: str, snapshot_id: str, *, module_path: str | None = None
    ) -> list[InstallModule]:
        """The modules that a snapshot holds. With `module_path`, only that one is scanned."""
        route = path("/sources/{}/snapshots/{}/install-modules", source_id, snapshot_id)
        return self._call(InstallModules, "GET", route, path=module_path).modules

    def check_compatibility(
        self, source_id: str, request: CompatibilityRequest | None = None
    ) -> ReportEnvelope:
        route = path("/sources/{}/compatibility-check", source_id)
        return self._call(ReportEnvelope, "POST", route, request)

    def compatibility_report(self, report_id: str) -> CompatibilityReport:
        return self._call(
            ReportEnvelope, "GET", path("/compatibility-reports/{}", report_id)
        ).report

    def rotate_hook_secret(
        self, source_id: str, *, signing_token: str | None = None
    ) -> s.SourceCreated:
        """Makes a secret, unless it is given one that GitLab has made."""
        body = s.HookSecretRequest(signing_token=signing_token)
        return self._call(s.SourceCreated, "POST", path("/sources/{}/hook-secret", source_id), body)

    def stable_tag(self, workspace_id: str, url: str) -> s.StableTag:
        route = path("/workspaces/{}/source-ref-resolutions/stable-semver", workspace_id)
        return self._call(s.StableTag, "POST", route, s.StableTagRequest(url=url))
