"""Forgetting a scheduled sync or drift check that found nothing, once a later one stands for it."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.runs.stages import Stage
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.dependencies import DependencySnapshotRow
from takosumi.ledger.tables.runs import DiagnosticsRow, LogChunkRow, PlanRow, RunEventRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow

_ITS_OWN = ("source.synced", "run.drift_check_scheduled")
_SLACK = timedelta(minutes=10)  # between machines' clocks


def _activity(run: RunRow) -> sa.ColumnElement[bool]:
    """The times lead to the index."""
    span = run.created_at - _SLACK, (run.finished_at or run.created_at) + _SLACK
    return sa.and_(
        ActivityRow.workspace_id == run.workspace_id,
        ActivityRow.created_at.between(*span),
        ActivityRow.run_id == run.id,
    )


def _is_idle_sync(db: Session, run: RunRow) -> bool:
    """Its snapshot shares the blobs of the one before it, and nothing was made from it."""
    made = db.get(SnapshotRow, run.source_snapshot_id)
    lane = made.source_id, made.ref, made.path
    before = snapshots.latest(db, *lane, SnapshotRow.created_at < made.created_at)
    if before is None or (before.archive_ref, before.tree_ref) != (made.archive_ref, made.tree_ref):
        return False
    users = sa.select(RunRow).filter_by(source_snapshot_id=made.id).where(RunRow.id != run.id)
    after = snapshots.latest(db, *lane, SnapshotRow.created_at > made.created_at)
    return after is not None and db.first(users) is None  # a report has a Run too


def _is_idle_check(db: Session, run: RunRow) -> bool:
    later = sa.select(RunRow).filter_by(capsule_id=run.capsule_id, kind="drift_check")
    later = later.join(PlanRow, PlanRow.id == RunRow.id).where(RunRow.created_at > run.created_at)
    if db.get(PlanRow, run.id).drift_marks is not None:  # the next check would compare with it
        later = later.where(PlanRow.drift_marks.is_not(None))
    return not run.has_changes and db.first(later) is not None


def found_nothing(db: Session, run: RunRow) -> bool:
    is_idle = {"source_sync": _is_idle_sync, "drift_check": _is_idle_check}.get(run.kind)
    if is_idle is None or (run.created_by, run.stage) != (runs.SYSTEM, Stage.SUCCEEDED):
        return False
    effects = sa.select(ActivityRow).where(_activity(run), ActivityRow.action.not_in(_ITS_OWN))
    return is_idle(db, run) and db.first(effects) is None


def forget(db: Session, run: RunRow) -> None:
    """Its plan's blobs must have been discarded."""
    db.delete(ActivityRow, _activity(run))
    for table in (LogChunkRow, DiagnosticsRow, RunEventRow):
        db.delete(table, table.run_id == run.id)
    db.delete(PlanRow, PlanRow.id == run.id)
    db.delete(RunRow, RunRow.id == run.id)
    if run.kind == "source_sync":
        db.delete(SnapshotRow, SnapshotRow.id == run.source_snapshot_id)
    elif run.dependency_snapshot_id:
        db.delete(DependencySnapshotRow, DependencySnapshotRow.id == run.dependency_snapshot_id)
