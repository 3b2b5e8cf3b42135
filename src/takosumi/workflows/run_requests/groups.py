"""Planning many Capsules at once. The reconciler takes an update on from there."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, capsules, dependencies, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import following, status
from takosumi.ledger.runs import groups, kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunGroupRow, RunRow
from takosumi.schemas.groups import DriftCheckRequest, GroupRequest, GroupType, RunGroupEnvelope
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
    plan.enqueue(db, s, capsule, group.created_by, snapshot, group_id=group.id)


def _create(
    db: Session, caller: Caller, s: Services, workspace_id: str, kind: GroupType, ids: set[str]
) -> RunGroupEnvelope:
    """A member that cannot be planned fails by itself, and holds up no other."""
    locked = {id: db.get(CapsuleRow, id, lock=True) for id in sorted(ids)}
    group = groups.create(
        db, caller, workspace_id, kind, dependencies.layers(db, workspace_id, ids)
    )
    for id in (id for layer in group.layers for id in layer):
        _start_member(db, s, group, locked[id])
    return groups.view(db, group)


def plan_update(db: Session, caller: Caller, s: Services, workspace_id: str) -> RunGroupEnvelope:
    access.require(db, caller, Action.WRITE, workspace_id)
    unsettled = CapsuleRow.workspace_id == workspace_id, CapsuleRow.status.in_(["stale", "error"])
    stale = [row for row in capsules.live(db, *unsettled) if capsules.view(row).has_update]
    if not stale:
        raise Conflict(
            "No Capsule is stale. Sync a Source to look for new commits.", reason="nothing_stale"
        )
    ids = dependencies.with_consumers(db, workspace_id, {capsule.id for capsule in stale})
    ids -= {row.id for row in capsules.live(db, unsettled[0], CapsuleRow.is_paused.is_(True))}
    return _create(db, caller, s, workspace_id, "workspace_update", ids)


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
    deployed = CapsuleRow.status.in_(status.DEPLOYED)
    found = capsules.live(db, CapsuleRow.workspace_id == workspace_id, deployed)[: request.limit]
    return _create(db, caller, s, workspace_id, "workspace_drift_check", {c.id for c in found})
