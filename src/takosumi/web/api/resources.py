from typing import Annotated

from fastapi import Depends

from takosumi.ledger.state.resources import versions
from takosumi.schemas.resources import ResourceHistory, ResourcePage, ResourceQuery, VersionsInUse
from takosumi.web.api.parameters import CapsuleId, WorkspaceId
from takosumi.web.routing import Call, LongPaged, Paged, router
from takosumi.workflows import resources

routes = router("resources")


@routes.get("/workspaces/{workspaceId}/resources")
def search_resources(
    call: Call, id: WorkspaceId, wanted: Annotated[ResourceQuery, Depends()], window: LongPaged
) -> ResourcePage:
    """What the current states hold, without any attribute."""
    return resources.search(call.s, call.caller, id, wanted, window)


@routes.get("/workspaces/{workspaceId}/versions")
def list_versions_in_use(call: Call, id: WorkspaceId) -> VersionsInUse:
    """The versions of OpenTofu and of providers with which the Capsules were last applied."""
    return call.read(versions, id)


@routes.get("/capsules/{capsuleId}/resource-history")
def get_resource_history(call: Call, id: CapsuleId, address: str, window: Paged) -> ResourceHistory:
    """The Runs that changed one resource, each with its masked diff."""
    return resources.history(call.s, call.caller, id, address, window)
