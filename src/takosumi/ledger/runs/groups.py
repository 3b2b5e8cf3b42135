"""RunGroups. A group has no stage of its own: it stands where its Runs stand."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import reviews, views
from takosumi.ledger.tables.runs import RunGroupRow, RunRow
from takosumi.schemas import codec
from takosumi.schemas.groups import (
    GroupApproval,
    GroupStatus,
    GroupType,
    RunGroup,
    RunGroupEnvelope,
)
from takosumi.schemas.runs import ApproveRequest

_FIRST_MATCH: dict[GroupStatus, set[str]] = {
    "running": {"queued", "running"},
    "waiting_approval": {"waiting_approval"},
    "failed": {"failed"},
    "cancelled": {"cancelled", "expired"},
}


def create(
    db: Session,
    caller: Caller,
    workspace_id: str,
    type: GroupType,
    layers: list[list[str]],
    upgrade_providers: bool = False,
) -> RunGroupRow:
    group = db.insert(
        RunGroupRow,
        id=new_id("rg"),
        workspace_id=workspace_id,
        type=type,
        created_by=caller.account_id,
        layers=layers,
        upgrade_providers=upgrade_providers,
    )
    activity.record(db, caller.account_id, "run_group.created", group, type=type)
    return group


def gather(
    db: Session, group: RunGroupRow, found: list[RunRow], layers: list[list[str]]
) -> RunGroupRow:
    for run in found:
        db.update(RunRow, run.id, run_group_id=group.id)
    return db.update(RunGroupRow, group.id, layers=layers)


def members(db: Session, group_id: str) -> dict[str | None, RunRow]:
    """Each Capsule's newest Run: a consumer gets another once its producer is applied."""
    query = sa.select(RunRow).where(RunRow.run_group_id == group_id).order_by(RunRow.number)
    return {run.capsule_id: run for run in db.all(query)}


def member(
    db: Session, group_id: str, capsule_id: str, *where: sa.ColumnElement[bool]
) -> RunRow | None:
    query = sa.select(RunRow).filter_by(run_group_id=group_id, capsule_id=capsule_id)
    return db.first(query.where(*where).order_by(RunRow.number.desc()))


def view(db: Session, group: RunGroupRow) -> RunGroupEnvelope:
    newest = members(db, group.id)
    listed = [views.view(db, newest[id]) for layer in group.layers for id in layer]
    statuses = {run.status for run in listed}
    status = next((name for name, of in _FIRST_MATCH.items() if of & statuses), "succeeded")
    graph = {"order": group.layers, "runs": {run.capsule_id: run.id for run in listed}}
    ended = max([group.created_at, *(run.finished_at for run in listed if run.finished_at)])
    shown = RunGroup.of(
        group,
        status=status,
        graph_json=codec.dumps(graph).decode(),
        finished_at=None if status in ("running", "waiting_approval") else ended,
    )
    return RunGroupEnvelope(run_group=shown, runs=listed)


def get(db: Session, caller: Caller, group_id: str) -> RunGroupEnvelope:
    return view(db, access.load(db, caller, Action.READ, RunGroupRow, group_id))


def seen(db: Session, caller: Caller, group_id: str, digests: dict[str, str]) -> list[RunRow]:
    """The Runs that a person has reviewed, in the order in which their Capsules are locked."""
    group = access.load(db, caller, Action.WRITE, RunGroupRow, group_id)
    query = sa.select(RunRow).where(RunRow.run_group_id == group.id, RunRow.id.in_(digests))
    found = db.all(query.order_by(RunRow.capsule_id))
    if not found or len(found) != len(digests):
        raise Conflict("Those are not plans of this RunGroup. Review it again.")
    return found


def approve_seen(db: Session, caller: Caller, group_id: str, digests: dict[str, str]) -> None:
    """All of them or none."""
    for run in seen(db, caller, group_id, digests):
        runs.approve(db, caller, run.id, ApproveRequest(plan_digest=digests[run.id]))


def _approve_waiting(db: Session, caller: Caller, group: RunGroupRow) -> None:
    """Passes over the Runs that need someone else's approval, unless there are no others."""
    by_capsule = sorted(members(db, group.id).values(), key=lambda run: run.capsule_id or "")
    waiting = [
        run for run in (runs.lock(db, m.id) for m in by_capsule) if reviews.is_waiting(db, run)
    ]
    mine = [run for run in waiting if not reviews.excludes(reviews.current(db, run), run, caller)]
    for run in mine or waiting:
        runs.approve(db, caller, run.id, ApproveRequest())


def approve(db: Session, caller: Caller, group_id: str, request: GroupApproval) -> RunGroupEnvelope:
    group = access.load(db, caller, Action.WRITE, RunGroupRow, group_id)
    if request.plan_digests is None:
        _approve_waiting(db, caller, group)
    else:
        approve_seen(db, caller, group.id, request.plan_digests)
    return view(db, group)
