"""Planning many Capsules at once. The reconciler takes an update on from there."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, capsules, dependencies, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import following, selecting, status
from takosumi.ledger.runs import groups, kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunGroupRow, RunRow
from takosumi.schemas.groups import (
    DriftCheckRequest,
    GroupRequest,
    GroupType,
    RunGroupEnvelope,
    UpdateRequest,
)
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services


def _start_member(db: Session, s: Services, group: RunGroupRow, capsule: CapsuleRow) -> None:
    if group.type == "workspace_update":
        plan_member(db, s, group, following.set_group(db, capsule, group.id))
    else:
        snapshot = plan.deployed_snapshot(db, capsule)
        plan.enqueue(
            db, s, capsule, group.created_by, snapshot, kind="drift_check", group_id=group.id
        )


def plan_member(db: Session, s: Services, group: RunGroupRow, capsule: CapsuleRow) -> None:
    snapshot = plan.next_snapshot(db, capsule)
    runner_id = plan.runner_of(db, capsule)
    options = PlanOptions(
        runner_id=runner_id, upgrade_providers=group.upgrade_providers, of_many=True
    )
    plan.enqueue(db, s, capsule, group.created_by, snapshot, options, group_id=group.id)


def _create(
    db: Session,
    caller: Caller,
    s: Services,
    workspace_id: str,
    kind: GroupType,
    ids: set[str],
    upgrade: bool = False,
) -> RunGroupEnvelope:
    """A member that cannot be planned fails by itself, and holds up no other."""
    locked = {id: db.get(CapsuleRow, id, lock=True) for id in sorted(ids)}
    group = groups.create(
        db, caller, workspace_id, kind, dependencies.layers(db, workspace_id, ids), upgrade
    )
    for id in (id for layer in group.layers for id in layer):
        _start_member(db, s, group, locked[id])
    return groups.view(db, group)


def plan_update(
    db: Session, caller: Caller, s: Services, workspace_id: str, request: UpdateRequest
) -> RunGroupEnvelope:
    """Nothing outside the selection is planned, not even a consumer."""
    access.require(db, caller, Action.WRITE, workspace_id)
    chosen = [row for row in selecting.find(db, workspace_id, request) if row.status != "disabled"]
    ids = {row.id for row in chosen if request.include_current or not row.is_paused}
    if request.upgrade_providers and not request.include_current:
        ids &= {row.id for row in chosen if row.applied_run_id}
    elif not request.include_current:
        stale = {row.id for row in chosen if capsules.view(row).has_update}
        ids &= dependencies.with_consumers(db, workspace_id, stale)
    if not ids:
        is_any = request.include_current or request.upgrade_providers
        message = "No Capsule is stale. Sync a Source to look for new commits."
        raise Conflict(
            "None of these Capsules can be planned." if is_any else message, reason="nothing_stale"
        )
    return _create(db, caller, s, workspace_id, "workspace_update", ids, request.upgrade_providers)


def gather(
    db: Session, caller: Caller, workspace_id: str, request: GroupRequest
) -> RunGroupEnvelope:
    """Of plans that exist, such as those of installs and configurations."""
    access.require(db, caller, Action.WRITE, workspace_id)
    found = [access.load_within(db, workspace_id, RunRow, id) for id in request.run_ids]
    for run in found:
        if not kinds.of(run).deploys or runs.is_destroy(run) or run.created_by != caller.account_id:
            raise Conflict(f"Run {run.id} is not a plan that you asked for.")
    # One that an open update has taken in stays there.
    found = [run for run in found if run.run_group_id in (None, request.run_group_id)]
    ids = {run.capsule_id or "" for run in found}
    locked = [db.get(CapsuleRow, id, lock=True) for id in sorted(ids)]
    if request.run_group_id is None:
        group = groups.create(db, caller, workspace_id, "workspace_update", [])
    else:
        group = access.load_within(db, workspace_id, RunGroupRow, request.run_group_id)
        group = db.get(RunGroupRow, group.id, lock=True)
        if (group.created_by, group.type) != (caller.account_id, "workspace_update"):
            raise Conflict(f"RunGroup {group.id} is not an update that you began.")
    for capsule in locked:
        following.set_group(db, capsule, group.id)
    ids |= {id for layer in group.layers for id in layer}
    return groups.view(
        db, groups.gather(db, group, found, dependencies.layers(db, workspace_id, ids))
    )


def check_drift(
    db: Session, caller: Caller, s: Services, workspace_id: str, request: DriftCheckRequest
) -> RunGroupEnvelope:
    access.require(db, caller, Action.WRITE, workspace_id)
    chosen = selecting.find(db, workspace_id, request)
    found = [capsule for capsule in chosen if capsule.status in status.DEPLOYED][: request.limit]
    return _create(db, caller, s, workspace_id, "workspace_drift_check", {c.id for c in found})
