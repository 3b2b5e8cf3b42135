from typing import Annotated

from fastapi import Path

from takosumi.ledger.capsules import freezes
from takosumi.schemas.freezes import (
    FreezeEnvelope,
    FreezeList,
    FreezeRequest,
    UnfreezeRequest,
    Unfrozen,
)
from takosumi.web.api.parameters import WorkspaceId
from takosumi.web.routing import Call, router

routes = router("freezes")


@routes.get("/workspaces/{workspaceId}/freezes")
def list_freezes(call: Call, id: WorkspaceId) -> FreezeList:
    """Those that are in force."""
    return call.read(freezes.list_freezes, id)


@routes.post("/workspaces/{workspaceId}/freezes", status_code=201)
def freeze(call: Call, id: WorkspaceId, body: FreezeRequest) -> FreezeEnvelope:
    """Stops applies, auto-update and state edits of the selected Capsules. Plans go on."""
    return call.write(freezes.freeze, id, body)


@routes.post("/workspaces/{workspaceId}/unfreeze")
def unfreeze(call: Call, id: WorkspaceId, body: UnfreezeRequest) -> Unfrozen:
    """Takes the selected Capsules out of every freeze."""
    return call.write(freezes.unfreeze, id, body)


@routes.delete("/freezes/{freezeId}")
def lift_freeze(call: Call, id: Annotated[str, Path(alias="freezeId")]) -> Unfrozen:
    """Ends one freeze. Others that cover the same Capsules stay."""
    return call.write(freezes.lift, id)
