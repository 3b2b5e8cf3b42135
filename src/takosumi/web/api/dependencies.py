from typing import Annotated

from fastapi import Path

from takosumi.ledger import dependencies
from takosumi.ledger.dependencies import shares
from takosumi.schemas.dependencies import (
    Dependencies,
    DependencyCreate,
    DependencyEnvelope,
    Graph,
    OutputShareCreate,
    OutputShareEnvelope,
    OutputSharePage,
)
from takosumi.web.api.parameters import CapsuleId, InWorkspace, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.capsules import depend

routes = router("dependencies")
ShareId = Annotated[str, Path(alias="shareId")]


@routes.get("/workspaces/{workspaceId}/graph")
def get_graph(call: Call, id: WorkspaceId) -> Graph:
    """The Workspace's Capsules and the Dependencies between them."""
    return call.read(dependencies.graph, id)


@routes.get("/capsules/{capsuleId}/dependencies")
def list_dependencies(call: Call, id: CapsuleId) -> Dependencies:
    """The Dependencies in which the Capsule is the producer or the consumer."""
    return call.read(dependencies.list_dependencies, id)


@routes.post("/capsules/{capsuleId}/dependencies", status_code=201)
def create_dependency(call: Call, id: CapsuleId, body: DependencyCreate) -> DependencyEnvelope:
    """The Capsule in the path is the consumer."""
    return DependencyEnvelope(dependency=depend.add(call.s, call.caller, id, body))


@routes.delete("/dependencies/{dependencyId}", status_code=204)
def delete_dependency(call: Call, id: Annotated[str, Path(alias="dependencyId")]) -> None:
    """The consumer's next plan no longer gets these Outputs."""
    call.write(depend.remove, id)


@routes.get("/output-shares")
async def list_shares(call: Call, workspace_id: InWorkspace, window: Paged) -> OutputSharePage:
    """Those that the Workspace gives and those that it receives."""
    return await call.read_inline(shares.list_shares, workspace_id, window)


@routes.post("/output-shares", status_code=201)
def create_share(call: Call, body: OutputShareCreate) -> OutputShareEnvelope:
    """Offers named Outputs of a Capsule to another Workspace, which must approve."""
    return OutputShareEnvelope(share=call.write(shares.create, body))


@routes.post("/output-shares/{shareId}/approve")
def approve_share(call: Call, id: ShareId) -> OutputShareEnvelope:
    """The receiver accepts an offer. Its Capsules can then depend on those Outputs."""
    return OutputShareEnvelope(share=call.write(shares.approve, id))


@routes.post("/output-shares/{shareId}/decline")
def decline_share(call: Call, id: ShareId) -> OutputShareEnvelope:
    """The receiver turns down an offer that it has not accepted. The share ends as `revoked`."""
    return OutputShareEnvelope(share=call.write(shares.decline, id))


@routes.post("/output-shares/{shareId}/revoke")
def revoke_share(call: Call, id: ShareId) -> OutputShareEnvelope:
    """The giver ends a share. Capsules that depend on it can no longer be planned."""
    return OutputShareEnvelope(share=call.write(shares.revoke, id))
