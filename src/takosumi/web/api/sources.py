from typing import Annotated

from fastapi import Path

from takosumi.ledger import sources
from takosumi.ledger.sources import snapshots
from takosumi.schemas.common import RelativePath
from takosumi.schemas.modules import CompatibilityRequest, InstallModules, ReportEnvelope
from takosumi.schemas.runs import SyncEnvelope
from takosumi.schemas.sources import (
    HookSecretRequest,
    SnapshotFile,
    SnapshotPage,
    SourceCreate,
    SourceCreated,
    SourceEnvelope,
    SourcePage,
    SourcePatch,
    StableTag,
    StableTagRequest,
    SyncRequest,
)
from takosumi.web.api.parameters import InWorkspace, SourceId, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows import source_lookups
from takosumi.workflows.configuration import compatibility, install_modules
from takosumi.workflows.updates import sync

routes = router("sources")
SnapshotId = Annotated[str, Path(alias="sourceSnapshotId")]


@routes.get("/sources")
async def list_sources(call: Call, workspace_id: InWorkspace, window: Paged) -> SourcePage:
    """The Git repositories that the Workspace has registered."""
    return await call.read_inline(sources.list_sources, workspace_id, window)


@routes.post("/sources", status_code=201)
def create_source(call: Call, body: SourceCreate) -> SourceCreated:
    """Registers a Git repository. Its webhook secret is in this answer only."""
    return call.write(sources.create, call.s.settings, call.s.vault, body)


@routes.get("/sources/{sourceId}")
async def get_source(call: Call, id: SourceId) -> SourceEnvelope:
    """One registered Git repository."""
    return SourceEnvelope(source=await call.read_inline(sources.get, id))


@routes.patch("/sources/{sourceId}")
def update_source(call: Call, id: SourceId, body: SourcePatch) -> SourceEnvelope:
    """Changes its name, defaults, credential or auto-sync."""
    return SourceEnvelope(source=call.write(sources.update, id, body))


@routes.delete("/sources/{sourceId}", status_code=204)
def remove_source(call: Call, id: SourceId) -> None:
    """Only one that no Capsule or check uses. The Runs that were made from it stay."""
    call.write(sources.remove, id)


@routes.post("/sources/{sourceId}/sync", status_code=201)
def sync_source(call: Call, id: SourceId, body: SyncRequest | None = None) -> SyncEnvelope:
    """Starts a Run that fetches a ref and stores its commit as a SourceSnapshot."""
    return SyncEnvelope(run=call.write(sync.request_sync, call.s, id, body or SyncRequest()))


@routes.get("/sources/{sourceId}/snapshots")
async def list_snapshots(call: Call, id: SourceId, window: Paged) -> SnapshotPage:
    """The commits that syncs of this Source have stored."""
    return await call.read_inline(snapshots.list_snapshots, id, window)


@routes.get("/sources/{sourceId}/snapshots/{sourceSnapshotId}/install-modules")
def list_install_modules(
    call: Call, id: SourceId, snapshot_id: SnapshotId, path: RelativePath | None = None
) -> InstallModules:
    """With `path`, only that module is scanned."""
    return install_modules.list_modules(call.s, call.caller, id, snapshot_id, path)


@routes.post("/sources/{sourceId}/compatibility-check", status_code=201)
def check_compatibility(
    call: Call, id: SourceId, body: CompatibilityRequest | None = None
) -> ReportEnvelope:
    """Scans a module of a snapshot, and records whether and how it can be deployed."""
    return compatibility.check(call.s, call.caller, id, body or CompatibilityRequest())


@routes.get("/compatibility-reports/{reportId}")
def get_report(call: Call, id: Annotated[str, Path(alias="reportId")]) -> ReportEnvelope:
    """What a compatibility check found."""
    return ReportEnvelope(report=call.read(snapshots.get_report, id))


@routes.post("/sources/{sourceId}/hook-secret")
def rotate_hook_secret(
    call: Call, id: SourceId, body: HookSecretRequest | None = None
) -> SourceCreated:
    """The old secret stops working at once."""
    given = body.signing_token if body else None
    return call.write(sources.rotate_hook_secret, call.s.vault, id, given)


@routes.get("/sources/{sourceId}/snapshots/{sourceSnapshotId}/file")
def get_snapshot_file(
    call: Call, id: SourceId, snapshot_id: SnapshotId, path: RelativePath
) -> SnapshotFile:
    """A JSON file of a Source that needs no credentials."""
    return source_lookups.snapshot_file(call.s, call.caller, id, snapshot_id, path)


@routes.post("/workspaces/{workspaceId}/source-ref-resolutions/stable-semver")
def resolve_stable_tag(call: Call, id: WorkspaceId, body: StableTagRequest) -> StableTag:
    """The repository's highest tag that is a stable semantic version."""
    return source_lookups.stable_tag(call.s, call.caller, id, body.url)
