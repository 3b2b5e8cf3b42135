from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Header, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError

from takosumi.base.errors import Invalid, Unauthenticated
from takosumi.ledger import access, consumed, interfaces
from takosumi.ledger.interfaces import intents, tokens
from takosumi.ledger.tables.interfaces import InterfaceRow, OwnerKind
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import FailurePage, InterfaceType, Materializations, Retry
from takosumi.schemas.common import Name
from takosumi.schemas.consumed import ConsumedInterfaces, OfferedInterfaces
from takosumi.web import errors, routing
from takosumi.web.api.parameters import CapsuleId, InWorkspace, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.interfaces import blueprints, consumers, declare, people, proofs


class _InterfaceRoute(routing.ApiRoute):
    """These take only a bearer, and have error codes of their own."""

    def identify(self, request: Request) -> Call:
        try:
            call = routing.call_with_secret(request, routing.bearer(request))
        except Unauthenticated as refusal:
            raise Unauthenticated(refusal.message, code="unauthenticated") from None
        only_reads = request.method == "GET" or self.name == "mint_token"
        access.require_scope(call.caller, "read" if only_reads else "write")
        if call.caller.token_id:
            call.s.token_usage.note(call.caller.token_id)
        return call

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def reworded(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                raise errors.refusal_of(error, Invalid) from None

        return reworded


routes = router("interfaces", _InterfaceRoute)
workspace_routes = router("interfaces")
quiet_routes = router("interfaces", routing.QuietRoute)

InterfaceId = Annotated[str, Path(alias="interfaceId")]
BindingId = Annotated[str, Path(alias="bindingId")]
IfMatch = Annotated[str | None, Header(description="The Interface's ETag. Required.")]
Held = Annotated[
    wire.Permission | None, Query(description="Only what you hold it on. An app must give it.")
]
Person = Annotated[
    str | None, Query(alias="accountId", description="Only this person's, through any app.")
]


def _tagged(row: InterfaceRow, status: int = 200) -> Response:
    shown = interfaces.view(row)
    return Response(
        codec.dumps(shown), status, errors.NO_STORE | {"ETag": shown.etag}, "application/json"
    )


@routes.post("/interfaces", status_code=201, response_model=wire.Interface)
def create_interface(call: Call, body: wire.InterfaceCreate) -> Response:
    """Declares what a Capsule or the Workspace offers, and resolves its inputs."""
    return _tagged(call.write(declare.create, call.s, body), 201)


@routes.get("/interfaces")
def list_interfaces(
    call: Call,
    workspace_id: InWorkspace,
    window: Paged,
    type: str | None = None,
    phase: wire.InterfacePhase | None = None,
    owner_kind: Annotated[OwnerKind | None, Query(alias="ownerKind")] = None,
    owner_id: Annotated[str | None, Query(alias="ownerId")] = None,
    include_retired: Annotated[bool, Query(alias="includeRetired")] = False,
    permission: Held = None,
) -> wire.InterfacePage:
    """The Workspace's Interfaces. Retired ones are left out unless they are asked for."""
    only = interfaces.Filter(type, phase, owner_kind, owner_id, include_retired, permission)
    return call.read(interfaces.list_interfaces, workspace_id, window, only)


@routes.get("/interfaces/{interfaceId}", response_model=wire.Interface)
def get_interface(call: Call, id: InterfaceId, permission: Held = None) -> Response:
    """One Interface. Changing or retiring it takes this answer's `ETag`."""
    return _tagged(call.read(interfaces.load, id, permission))


@routes.patch("/interfaces/{interfaceId}", response_model=wire.Interface)
def update_interface(
    call: Call, id: InterfaceId, body: wire.InterfacePatch, if_match: IfMatch = None
) -> Response:
    """Changes its name, labels or spec, and resolves it again."""
    return _tagged(call.write(declare.update, call.s, id, if_match, body))


@routes.delete("/interfaces/{interfaceId}", response_model=wire.Interface)
def retire_interface(call: Call, id: InterfaceId, if_match: IfMatch = None) -> Response:
    """Ends it for good, and revokes its Bindings."""
    return _tagged(call.write(declare.retire, call.s, id, if_match))


@routes.post("/interfaces/{interfaceId}/status", response_model=wire.Interface)
def report_status(call: Call, id: InterfaceId, body: wire.StatusReport) -> Response:
    """Records conditions, such as health, that were observed from outside."""
    return _tagged(call.write(declare.report_status, id, body))


@routes.post("/interfaces/{interfaceId}/bindings", status_code=201)
def create_binding(call: Call, id: InterfaceId, body: wire.BindingCreate) -> wire.InterfaceBinding:
    """Lets one subject use the Interface with the given permissions.

    A grant to a member's account id also lets their apps in again after a revocation.
    """
    return call.write(people.create_binding, call.s, id, body)


@routes.get("/interfaces/{interfaceId}/bindings")
def list_bindings(
    call: Call, id: InterfaceId, window: Paged, permission: Held = None, account_id: Person = None
) -> wire.BindingPage:
    """Who may use the Interface, and whether each Binding is ready."""
    return call.read(people.list_bindings, call.s, id, window, permission, account_id)


@routes.get("/interfaces/{interfaceId}/bindings/{bindingId}")
def get_binding(
    call: Call, id: InterfaceId, binding_id: BindingId, permission: Held = None
) -> wire.InterfaceBinding:
    """One Binding, with the reason if it is not ready."""
    return call.read(people.get_binding, call.s, id, binding_id, permission)


@routes.delete("/interfaces/{interfaceId}/bindings/{bindingId}")
def revoke_binding(call: Call, id: InterfaceId, binding_id: BindingId) -> wire.InterfaceBinding:
    """Ends the Binding and its tokens at once. That of an account id takes their apps' along."""
    return call.write(people.revoke_binding, call.s, id, binding_id)


@routes.post("/interfaces/{interfaceId}/revocations")
def revoke_person(call: Call, id: InterfaceId, body: wire.RevocationCreate) -> wire.Revocation:
    """Ends a member's Bindings through every app, and gives no app another until they are bound."""
    return call.write(people.revoke_person, call.s, id, body.account_id)


@routes.post("/interfaces/{interfaceId}/token")
def mint_token(call: Call, id: InterfaceId, body: wire.TokenRequest) -> wire.InterfaceToken:
    """Only for the OAuth access token of an app."""
    return call.write(tokens.mint, id, body.permission)


@routes.post("/interfaces/{interfaceId}/host-proof")
def check_host_proof(call: Call, id: InterfaceId) -> wire.HostProof:
    """Looks for the challenge now, instead of waiting for the schedule."""
    return proofs.check_now(call.s, call.caller, id)


@routes.put("/interfaces/{interfaceId}/host-grant")
def grant_host(call: Call, id: InterfaceId) -> wire.HostProof:
    """An operator vouches that the Interface's owner controls its host."""
    return call.write(proofs.grant, call.s, id, True)


@routes.delete("/interfaces/{interfaceId}/host-grant")
def withdraw_host_grant(call: Call, id: InterfaceId) -> wire.HostProof:
    """An operator stops vouching for the Interface's host."""
    return call.write(proofs.grant, call.s, id, False)


@routes.get("/workspaces/{workspaceId}/offered-interfaces")
def list_offered_interfaces(
    call: Call, id: WorkspaceId, type: Name, version: Name
) -> OfferedInterfaces:
    """Those that can be chosen for a Capsule's alias."""
    wanted = InterfaceType(type=type, version=version)
    return OfferedInterfaces(offers=call.read(consumed.list_offers, id, wanted))


@routes.get("/capsules/{capsuleId}/consumed-interfaces")
def list_consumed_interfaces(call: Call, id: CapsuleId) -> ConsumedInterfaces:
    """The Interface that is chosen for each alias, in the configuration that is in force."""
    return ConsumedInterfaces(consumed_interfaces=call.read(consumed.of_capsule, id))


@routes.get("/capsules/{capsuleId}/interface-materializations")
def list_materializations(call: Call, id: CapsuleId) -> Materializations:
    """For the Capsule's own app: what its Principal may call now, by alias."""
    return call.read(consumers.materializations, id)


@quiet_routes.get("/workspaces/{workspaceId}/ui-surfaces")
def list_ui_surfaces(
    call: Call,
    id: WorkspaceId,
    window: Paged,
    capsule_id: Annotated[str | None, Query(alias="capsuleId")] = None,
) -> wire.InterfacePage:
    """The launcher entries that you may open."""
    return call.read(interfaces.ui_surfaces, id, window, capsule_id)


@workspace_routes.get("/workspaces/{workspaceId}/interface-materialization-failures")
def list_failures(call: Call, id: WorkspaceId, window: Paged) -> FailurePage:
    """The blueprints that could not be made into Interfaces after an apply."""
    return call.read(intents.list_failures, id, window)


@workspace_routes.post(
    "/workspaces/{workspaceId}/interface-materialization-failures/{intentId}/retries",
    status_code=202,
)
def retry_materialization(
    call: Call, id: WorkspaceId, intent_id: Annotated[str, Path(alias="intentId")]
) -> Retry:
    """Tries again to make an Interface from its blueprint."""
    return call.write(blueprints.retry, call.s, id, intent_id)
