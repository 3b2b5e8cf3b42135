from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from takosumi.ledger import access, state
from takosumi.ledger.access import Action
from takosumi.ledger.state import outputs
from takosumi.schemas.capsules import Release, ReleaseRequest
from takosumi.schemas.diff import ResourceEnvelope
from takosumi.schemas.runs import Run
from takosumi.schemas.state import (
    HeldStateEdit,
    InventoryEnvelope,
    OutputEnvelope,
    RevealedOutput,
    RevealRequest,
    StateEdit,
    StateImportEnvelope,
    StateVersion,
    StateVersionEnvelope,
    StateVersionPage,
)
from takosumi.web import bodies
from takosumi.web.api.parameters import CapsuleId, StateVersionId, WorkspaceId
from takosumi.web.errors import NO_STORE
from takosumi.web.routing import BackendRoute, Call, Paged, router
from takosumi.workflows import shown_resource, state_edits
from takosumi.workflows import state as raw_state
from takosumi.workflows.execution import dependency_inputs

routes = router("state")
_DOCUMENT = {"content": {"application/json": {"schema": {"type": "object"}}}}
_UPLOAD = {"requestBody": {"required": True, "description": "A state file.", **_DOCUMENT}}


_HELD: dict[int | str, dict[str, Any]] = {
    202: {"model": HeldStateEdit, "description": "It waits for approval."}
}


def _changed(call: Call, result: StateVersion | Run) -> StateVersionEnvelope | HeldStateEdit:
    if isinstance(result, StateVersion):
        return StateVersionEnvelope(state_version=result)
    call.status = 202
    return HeldStateEdit(run=result)


def _upload(call: Call, request: Request) -> AbstractAsyncContextManager[Path]:
    return bodies.spooled(request, call.s.settings.scratch_dir, call.s.settings.limits.state_size)


@routes.get("/capsules/{capsuleId}/outputs")
async def get_outputs(call: Call, id: CapsuleId) -> OutputEnvelope:
    """Those of the last successful apply."""
    return OutputEnvelope(output=await call.read_inline(outputs.current, call.s.vault, id))


@routes.post("/capsules/{capsuleId}/reveal-output")
def reveal_output(call: Call, id: CapsuleId, body: RevealRequest) -> RevealedOutput:
    """One Output, even if it is sensitive. For owners, and audited."""
    return raw_state.reveal(call.s, call.caller, id, body.name)


@routes.get("/capsules/{capsuleId}/current-resource-inventory")
def get_inventory(call: Call, id: CapsuleId) -> InventoryEnvelope:
    """The resources in the Capsule's current state, without their attributes."""
    return InventoryEnvelope(inventory=raw_state.inventory(call.s, call.caller, id))


@routes.get("/capsules/{capsuleId}/resource")
def get_resource(call: Call, id: CapsuleId, address: str) -> ResourceEnvelope:
    """One resource of the current state, masked as in a diff."""
    return ResourceEnvelope(resource=shown_resource.read(call.s, call.caller, id, address))


@routes.get("/capsules/{capsuleId}/state-versions")
async def list_state_versions(call: Call, id: CapsuleId, window: Paged) -> StateVersionPage:
    """The Capsule's state history, without the states themselves."""
    return await call.read_inline(state.list_versions, id, window)


@routes.get("/state-versions/{stateVersionId}")
async def get_state_version(call: Call, id: StateVersionId) -> StateVersionEnvelope:
    """One StateVersion's record, without the state itself."""
    return StateVersionEnvelope(state_version=await call.read_inline(state.get, id))


@routes.get(
    "/state-versions/{stateVersionId}/state",
    response_class=StreamingResponse,
    responses={200: _DOCUMENT},
)
def download_state(call: Call, id: StateVersionId) -> StreamingResponse:
    """The state itself, secrets included. For owners, with the `write` scope, and audited."""
    size, chunks = raw_state.download(call.s, call.caller, id)
    headers = NO_STORE | {"Content-Length": str(size)}
    return StreamingResponse(chunks, media_type="application/json", headers=headers)


@routes.get(
    "/state-versions/{stateVersionId}/files",
    response_class=Response,
    responses={200: {"content": {"application/x-tar": {}}}, 204: {"description": "It has none."}},
)
def download_files(call: Call, id: StateVersionId) -> Response:
    """The files that applies have left in the checkout. Guarded and audited as the state is."""
    archive = raw_state.download_files(call.s, call.caller, id)
    return Response(archive, 200 if archive else 204, NO_STORE, "application/x-tar")


@routes.post("/workspaces/{workspaceId}/state-imports", status_code=201, openapi_extra=_UPLOAD)
async def import_state(call: Call, id: WorkspaceId, request: Request) -> StateImportEnvelope:
    """Holds a state for one install plan, which names it as `initialStateId` within a day."""
    await run_in_threadpool(call.read, access.require, Action.OWN, id)
    async with _upload(call, request) as upload:
        imported = await run_in_threadpool(raw_state.import_state, call.s, call.caller, id, upload)
    return StateImportEnvelope(state_import=imported)


@routes.post(
    "/capsules/{capsuleId}/state-versions", status_code=201, openapi_extra=_UPLOAD, responses=_HELD
)
async def push_state(
    call: Call,
    id: CapsuleId,
    request: Request,
    generation: Annotated[int, Query(ge=0, description="The generation that it replaces.")],
    force: Annotated[bool, Query(description="Take any lineage and serial.")] = False,
) -> StateVersionEnvelope | HeldStateEdit:
    """Replaces the Capsule's state with the body. For owners, and audited."""
    await run_in_threadpool(call.read, state_edits.writable, id, generation)
    async with _upload(call, request) as upload:
        version = await run_in_threadpool(
            state_edits.push, call.s, call.caller, id, generation, force, upload
        )
    return _changed(call, version)


@routes.post("/capsules/{capsuleId}/state-edits", status_code=201, responses=_HELD)
def edit_state(call: Call, id: CapsuleId, body: StateEdit) -> StateVersionEnvelope | HeldStateEdit:
    """`tofu state mv` or `tofu state rm`. A move to another Capsule changes both states or none."""
    return _changed(call, state_edits.edit(call.s, call.caller, id, body))


@routes.post("/capsules/{capsuleId}/release")
def release_capsule(call: Call, id: CapsuleId, body: ReleaseRequest) -> Release:
    """Ends the Capsule and destroys nothing. Approval rules hold it as they do a state edit."""
    return state_edits.release(call.s, call.caller, id, body)


def get_remote_state(call: Call, id: CapsuleId) -> Response:
    """The Outputs that are not sensitive, for an `http` backend. The token may be its password."""
    document = dependency_inputs.as_remote_state(call.s, call.caller, id)
    return Response(document, headers=NO_STORE, media_type="application/json")


routes.add_api_route(
    "/capsules/{capsuleId}/remote-state",
    get_remote_state,
    responses={200: _DOCUMENT},
    route_class_override=BackendRoute,
)


@routes.get("/workspaces/{workspaceId}/current-state-versions")
async def list_current_state_versions(
    call: Call, id: WorkspaceId, window: Paged
) -> StateVersionPage:
    """The current StateVersion of each Capsule that has one."""
    return await call.read_inline(state.list_current, id, window)
