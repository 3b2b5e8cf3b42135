from typing import Annotated, Literal

from fastapi import Path, Query

from takosumi.base.errors import NotOffered
from takosumi.ledger import capsules
from takosumi.ledger.capsules import configs
from takosumi.schemas.capsules import (
    CapsuleEnvelope,
    CapsulePage,
    CapsulePatch,
    Deletion,
    DestroyRequest,
    InstallConfigEnvelope,
    InstallConfigPage,
    PlanRequest,
    ProviderBindingsEnvelope,
)
from takosumi.schemas.connections import WorkloadIdentityEnvelope
from takosumi.schemas.runs import RunEnvelope
from takosumi.web.api.parameters import CapsuleId, WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.capsules import delete, update
from takosumi.workflows.configuration import workload_identity
from takosumi.workflows.run_requests import plan

routes = router("capsules")
ConfigId = Annotated[str, Path(alias="capsuleConfigId")]


@routes.get("/workspaces/{workspaceId}/capsules")
async def list_capsules(
    call: Call,
    id: WorkspaceId,
    window: Paged,
    include_destroyed: Annotated[bool, Query(alias="includeDestroyed")] = True,
    name: str | None = None,
) -> CapsulePage:
    """The Workspace's Capsules, each with its status."""
    return await call.read_inline(capsules.list_capsules, id, window, include_destroyed, name)


@routes.get("/capsules/{capsuleId}")
async def get_capsule(call: Call, id: CapsuleId) -> CapsuleEnvelope:
    """One Capsule, with its status and the condition that says what it waits for."""
    return CapsuleEnvelope(capsule=await call.read_inline(capsules.get, id))


@routes.get("/capsules/{capsuleId}/workload-identity")
def get_workload_identity(call: Call, id: CapsuleId) -> WorkloadIdentityEnvelope:
    """The issuer and subjects by which a cloud can trust this Capsule's Runs."""
    found = call.read(workload_identity.describe, call.s, id)
    return WorkloadIdentityEnvelope(workload_identity=found)


@routes.patch("/capsules/{capsuleId}")
def update_capsule(call: Call, id: CapsuleId, body: CapsulePatch) -> CapsuleEnvelope:
    """Changes its name, status or auto-update. Variables change through a plan."""
    return CapsuleEnvelope(capsule=call.write(update.patch, call.s, id, body))


@routes.delete(
    "/capsules/{capsuleId}",
    status_code=202,
    responses={200: {"model": Deletion, "description": "It was destroyed already"}},
)
def delete_capsule(call: Call, id: CapsuleId) -> Deletion:
    """Plans its destruction, or ends it at once if it has nothing to destroy."""
    deletion = call.write(delete.delete, call.s, id)
    call.status = 200 if deletion.already_deleted else 202
    return deletion


@routes.post("/capsules/{capsuleId}/plan", status_code=201)
def plan_capsule(call: Call, id: CapsuleId, body: PlanRequest | None = None) -> RunEnvelope:
    """Plans the newest snapshot of the Capsule's ref, or the report's. It does not sync."""
    return RunEnvelope(run=call.write(plan.request_plan, call.s, id, body or PlanRequest()))


@routes.post("/capsules/{capsuleId}/destroy-plan", status_code=201)
def plan_destroy(call: Call, id: CapsuleId, body: DestroyRequest | None = None) -> RunEnvelope:
    """Plans to destroy all its resources. Nothing goes until the plan is applied.

    It uses the deployed commit, unless you give the snapshot of another.
    """
    return RunEnvelope(run=call.write(plan.request_destroy, call.s, id, body or DestroyRequest()))


@routes.get("/capsules/{capsuleId}/provider-bindings")
def get_provider_bindings(call: Call, id: CapsuleId) -> ProviderBindingsEnvelope:
    """Which Connection each of the module's providers uses."""
    return ProviderBindingsEnvelope(provider_binding_set=call.read(configs.provider_bindings, id))


@routes.get("/capsule-configs")
def list_configs(
    call: Call,
    window: Paged,
    workspace_id: Annotated[str | None, Query(alias="workspaceId")] = None,
    view: Literal["all", "store"] = "all",
) -> InstallConfigPage:
    """A Workspace's InstallConfigs, or without `workspaceId` the shared default."""
    if view == "store":
        raise NotOffered("This server has no Store.")
    return call.read(configs.list_configs, call.s.vault, workspace_id, window)


@routes.get("/capsule-configs/{capsuleConfigId}")
def get_config(call: Call, id: ConfigId) -> InstallConfigEnvelope:
    """One InstallConfig. Secret values are masked."""
    return InstallConfigEnvelope(install_config=call.read(configs.get, call.s.vault, id))


@routes.post("/capsules/{capsuleId}/drift-check", status_code=201)
def check_drift(call: Call, id: CapsuleId) -> RunEnvelope:
    """A plan of the deployed code that can never be applied."""
    return RunEnvelope(run=call.write(plan.request_drift_check, call.s, id))
