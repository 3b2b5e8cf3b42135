"""Planning many Capsules at once, and passing a producer's new Outputs on to its consumers."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, capsules, dependencies, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import status
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import groups
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunGroupRow, RunRow, Stage
from takosumi.schemas.groups import DriftCheckRequest, GroupType, RunGroupEnvelope
from takosumi.workflows import staleness
from takosumi.workflows.run_requests import plan
from takosumi.workflows.run_requests.outdated_plans import why_outdated
from takosumi.workflows.services import Services


def _start_member(db: Session, s: Services, group: RunGroupRow, capsule: CapsuleRow) -> None:
    if group.type == "workspace_update":
        snapshot = plan.next_snapshot(db, capsule)
        plan.enqueue(db, s, capsule, group.created_by, snapshot, group_id=group.id)
    else:
        snapshot = plan.deployed_snapshot(db, capsule)
        plan.enqueue(
            db, s, capsule, group.created_by, snapshot, kind="drift_check", group_id=group.id
        )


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
    stale = capsules.live(db, CapsuleRow.workspace_id == workspace_id, CapsuleRow.status == "stale")
    if not stale:
        raise Conflict(
            "No Capsule is stale. Sync a Source to look for new commits.", reason="nothing_stale"
        )
    ids = dependencies.with_consumers(db, workspace_id, {capsule.id for capsule in stale})
    return _create(db, caller, s, workspace_id, "workspace_update", ids)


def check_drift(
    db: Session, caller: Caller, s: Services, workspace_id: str, request: DriftCheckRequest
) -> RunGroupEnvelope:
    access.require(db, caller, Action.WRITE, workspace_id)
    deployed = CapsuleRow.status.in_(status.DEPLOYED)
    found = capsules.live(db, CapsuleRow.workspace_id == workspace_id, deployed)[: request.limit]
    return _create(db, caller, s, workspace_id, "workspace_drift_check", {c.id for c in found})


def lock_with_consumers(db: Session, capsule_id: str) -> None:
    """By id, as whatever else locks several Capsules does. A consumer may be the older one."""
    edges = dependencies.of_producer(db, capsule_id)
    for id in sorted({capsule_id, *(edge.consumer_capsule_id for edge in edges)}):
        db.get(CapsuleRow, id, lock=True)


def replan_consumers(db: Session, s: Services, applied: RunRow) -> None:
    """In the transaction that commits a producer's Outputs. It refuses nothing."""
    edges = dependencies.of_producer(db, applied.capsule_id or "")
    group = db.find(RunGroupRow, applied.run_group_id)
    members = groups.members(db, group.id) if group else {}
    for consumer_id in sorted({edge.consumer_capsule_id for edge in edges}):
        consumer = staleness.refresh(db, consumer_id)
        for run in runs.open_plans(db, consumer_id):
            if moved := why_outdated(db, run, consumer):
                runs.expire(db, run, *moved)
        earlier = db.find(RunRow, members[consumer_id].id) if consumer_id in members else None
        # One that is still queued will read the new Outputs when it begins.
        is_wanted = earlier and earlier.stage not in (Stage.QUEUED, Stage.CANCELLED)
        if group and earlier and is_wanted and pins.why_outdated(db, earlier):
            _start_member(db, s, group, consumer)
