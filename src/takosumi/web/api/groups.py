from typing import Annotated

from fastapi import Path

from takosumi.ledger.runs import groups as records
from takosumi.ledger.workspaces import drift
from takosumi.schemas.drift import DriftSchedule
from takosumi.schemas.groups import (
    DriftCheckRequest,
    GroupApproval,
    GroupChanges,
    GroupRequest,
    RunGroupEnvelope,
    UpdateRequest,
)
from takosumi.web.api.parameters import WorkspaceId
from takosumi.web.routing import Call, Paged, router
from takosumi.workflows.plans import group_changes
from takosumi.workflows.run_requests import groups

routes = router("run groups")
GroupId = Annotated[str, Path(alias="runGroupId")]


@routes.post("/workspaces/{workspaceId}/plan-update", status_code=201)
def plan_update(call: Call, id: WorkspaceId, body: UpdateRequest | None = None) -> RunGroupEnvelope:
    """Plans the stale Capsules and their consumers, among all or those that are selected."""
    return call.write(groups.plan_update, call.s, id, body or UpdateRequest())


@routes.get("/workspaces/{workspaceId}/drift-schedule")
def get_drift_schedule(call: Call, id: WorkspaceId, window: Paged) -> DriftSchedule:
    """The checks that the policy's `driftChecks` call for, soonest first."""
    return call.read(drift.list_schedule, id, window)


@routes.post("/workspaces/{workspaceId}/drift-check", status_code=201)
def check_workspace_drift(
    call: Call, id: WorkspaceId, body: DriftCheckRequest | None = None
) -> RunGroupEnvelope:
    """Starts a drift check of each deployed Capsule, or of those that are selected."""
    return call.write(groups.check_drift, call.s, id, body or DriftCheckRequest())


@routes.post("/workspaces/{workspaceId}/run-groups", status_code=201)
def create_group(call: Call, id: WorkspaceId, body: GroupRequest) -> RunGroupEnvelope:
    """Gathers plans that you have asked for into one update."""
    return call.write(groups.gather, id, body)


@routes.get("/run-groups/{runGroupId}")
def get_group(call: Call, id: GroupId) -> RunGroupEnvelope:
    """One RunGroup with its Runs."""
    return call.read(records.get, id)


@routes.get("/run-groups/{runGroupId}/changes")
def get_group_changes(call: Call, id: GroupId) -> GroupChanges:
    """The changes of its plans, with identical ones folded together."""
    return group_changes.read(call.s, call.caller, id)


@routes.post("/run-groups/{runGroupId}/approve")
def approve_group(call: Call, id: GroupId, body: GroupApproval | None = None) -> RunGroupEnvelope:
    """Approves the members that wait. It applies nothing."""
    return call.write(records.approve, id, body or GroupApproval())
