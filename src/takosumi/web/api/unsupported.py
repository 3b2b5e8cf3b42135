"""Routes that are retired, and routes of features that this server leaves out."""

from fastapi import Request
from starlette.exceptions import HTTPException

from takosumi.base.errors import NotOffered
from takosumi.ledger import access
from takosumi.ledger.access import Action
from takosumi.ledger.capsules import configs
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.web.api.capsules import ConfigId
from takosumi.web.api.parameters import CapsuleId, WorkspaceId
from takosumi.web.routing import Call, router

routes = router("absent")
_LEFT_OUT = {
    "/workspaces/{workspaceId}/billing": ("GET", "billing"),
    "/workspaces/{workspaceId}/usage": ("GET", "usage"),
    "/capsules/{capsuleId}/usage-summary": ("GET", "usage"),
    "/runs/{runId}/cost": ("GET", "cost"),
    "/dashboard/bootstrap": ("GET", "dashboard_json"),
    "/dashboard/overview": ("GET", "dashboard_json"),
    "/connections/oauth/{helperId}/start": ("POST", "connection_oauth"),
    "/connections/oauth/{helperId}/callback": ("GET", "connection_oauth"),
}


@routes.patch("/capsule-configs/{capsuleConfigId}", include_in_schema=False)
def patch_config(call: Call, id: ConfigId) -> None:
    if id != configs.DEFAULT.id:
        call.read(access.load, Action.READ, ConfigRow, id)
    raise HTTPException(405)


@routes.put("/capsules/{capsuleId}/provider-bindings", include_in_schema=False)
def put_bindings(call: Call, id: CapsuleId) -> None:
    call.read(access.load, Action.READ, CapsuleRow, id)
    raise HTTPException(405)


@routes.post("/workspaces/{workspaceId}/capsules", include_in_schema=False)
def post_capsule(call: Call, id: WorkspaceId) -> None:
    call.read(access.require, Action.READ, id)
    raise HTTPException(405)


def _left_out(request: Request) -> None:
    _, feature = _LEFT_OUT[request.scope["route"].name]
    raise NotOffered(f'"{feature}" is not enabled for this endpoint. See /api/v1/capabilities.')


for path, (method, _) in _LEFT_OUT.items():
    routes.add_api_route(path, _left_out, methods=[method], name=path, include_in_schema=False)
