from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Path
from fastapi.concurrency import run_in_threadpool

from takosumi.base.retry import TRANSIENT
from takosumi.ledger.access import Action
from takosumi.ledger.capsules import install_plans
from takosumi.ledger.tables.capsules import InstallOperation, InstallPlanRow
from takosumi.schemas.installs import InstallPhase, InstallPlanEnvelope, InstallRequest
from takosumi.web.api.parameters import IdempotencyKey, WorkspaceId, replay
from takosumi.web.long_poll import Prefer, wait_for
from takosumi.web.routing import Call, router
from takosumi.workflows.capsules import coordinator, install
from takosumi.workflows.capsules.coordinator import Step

routes = router("install plans")
InstallPlanId = Annotated[str, Path(alias="installPlanId")]


def unconfirmed(model: type) -> dict[int | str, dict[str, Any]]:
    return {202: {"model": model, "description": "The step may not have been taken. Repeat it."}}


@routes.post(
    "/workspaces/{workspaceId}/install-plans",
    status_code=201,
    responses=replay(InstallPlanEnvelope),
)
def create_install_plan(
    call: Call, id: WorkspaceId, body: InstallRequest, key: IdempotencyKey = None
) -> InstallPlanEnvelope:
    """Begins an install from a Git URL. Reconcile it to get a Capsule and its first plan."""
    envelope, created = call.write(install.create, call.s, id, key, body)
    call.status = 201 if created else 200
    return envelope


@routes.get("/install-plans/{installPlanId}")
def get_install_plan(call: Call, id: InstallPlanId) -> InstallPlanEnvelope:
    """Where an install plan stands. Reading it takes no step."""
    return install.envelope(call.read(install_plans.load, Action.READ, "install", id))


@routes.post("/install-plans/{installPlanId}/reconcile", responses=unconfirmed(InstallPlanEnvelope))
async def reconcile_install_plan(
    call: Call, id: InstallPlanId, prefer: Prefer = None
) -> InstallPlanEnvelope:
    """Takes at most one step. Repeat while `nextAction` is `reconcile`."""
    row = await reconcile(call, "install", id, install.STEPS, prefer)
    return install.envelope(row)


async def reconcile(
    call: Call,
    operation: InstallOperation,
    id: str,
    steps: Mapping[InstallPhase, Step],
    prefer: str | None,
) -> InstallPlanRow:
    def step() -> InstallPlanRow:
        return coordinator.reconcile(call.s, call.caller, operation, id, steps)

    def is_awaited(row: InstallPlanRow) -> bool:
        return row.phase in install_plans.ENDED or row.generation != before.generation

    before = await run_in_threadpool(call.read, install_plans.load, Action.WRITE, operation, id)
    try:
        after = await run_in_threadpool(step)
        return await wait_for(
            call.s.database.pubsub, before.workspace_id, prefer, after, step, is_awaited
        )
    except TRANSIENT:
        call.status = 200 if before.phase in install_plans.ENDED else 202
        return before
