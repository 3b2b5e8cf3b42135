"""Starting a pull request's Runs: producers first, and each consumer on their planned Outputs."""

from graphlib import TopologicalSorter

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import dependencies, pull_requests, runs
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.pull_requests import PendingPlan, PullRequestRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.runs import PullRequestRef
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services


def in_order(
    db: Session, tracking: list[CapsuleRow], merged: dict[str, SnapshotRow], touched: set[str]
) -> list[PendingPlan]:
    """`merged` has a snapshot for each path that changes.

    A consumer that does not follow the base branch is left out. The pull request could choose
    its inputs, and with them where its providers send their credentials.
    """
    capsules, producers = {row.id: row for row in tracking}, dict[str, set[str]]()
    level = {*touched}
    producers |= {id: set() for id in level}
    while level:
        edges = [edge for id in level for edge in dependencies.of_producer(db, id)]
        edges = [edge for edge in edges if edge.consumer_capsule_id in capsules]
        level = {edge.consumer_capsule_id for edge in edges} - producers.keys()
        for edge in edges:
            producers.setdefault(edge.consumer_capsule_id, set()).add(edge.producer_capsule_id)
    return [
        PendingPlan(
            capsule_id=id,
            snapshot_id=(
                merged.get(capsules[id].lane_path) or plan.next_snapshot(db, capsules[id])
            ).id,
            is_touched=id in touched,
            producers=sorted(producers[id]),
        )
        for id in TopologicalSorter(dict(sorted(producers.items()))).static_order()
    ]


def _gets_other_inputs(db: Session, row: PullRequestRow, capsule: CapsuleRow) -> bool:
    try:
        then = pins.current(db, capsule, pull_requests.planned_outputs(db, row.id))
        present = pins.current(db, capsule)
    except Conflict:
        return True
    return any(pin.unknown for pin in then) or pins.values(then) != pins.values(present)


def advance(db: Session, s: Services, row: PullRequestRow) -> None:
    """What would refuse a plan fails its Run instead, so that the pull request shows it."""
    if not row.pending:
        return
    started = db.all(sa.select(RunRow).where(RunRow.id.in_(row.run_ids)))
    busy = {run.capsule_id for run in started if run.stage in WORKING}
    with_plan = {run.capsule_id for run in started if run.plan_digest}
    cancelled = {run.capsule_id for run in started if run.stage == Stage.CANCELLED}
    due, left = list[PendingPlan](), list[PendingPlan]()
    for item in row.pending:
        if not cancelled.isdisjoint(item.producers):
            cancelled.add(item.capsule_id)
        elif not busy.isdisjoint(item.producers):
            left.append(item)
            busy.add(item.capsule_id)
        elif item.is_touched or (
            not with_plan.isdisjoint(item.producers)
            and _gets_other_inputs(db, row, db.get(CapsuleRow, item.capsule_id))
        ):
            due.append(item)
            busy.add(item.capsule_id)
    about, actor, run_ids = PullRequestRef.of(row), row.go_ahead_by or runs.SYSTEM, [*row.run_ids]
    for item in sorted(due, key=lambda item: item.capsule_id):
        capsule = db.get(CapsuleRow, item.capsule_id, lock=True)
        snapshot = db.get(SnapshotRow, item.snapshot_id)
        if capsule.status not in ("destroyed", "disabled"):
            run = plan.enqueue(db, s, capsule, actor, snapshot, kind="trial", pull_request=about)
            run_ids.append(run.id)
    row = pull_requests.set_plans(db, row, run_ids, left)
    if due and len(run_ids) < len(started) + len(due):  # others may wait for one that has ended
        advance(db, s, row)
