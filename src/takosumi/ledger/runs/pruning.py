"""Removing what old Runs hold. `workflows.maintenance.retention` says when."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import discards
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import PLAN_LIFE, REVIEWABLE, WORKING
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.dependencies import DependencySnapshotRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import DiagnosticsRow, LogChunkRow, PlanRow, RunEventRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow

_SLACK = timedelta(minutes=10)  # between machines' clocks


def is_done_with(before: datetime) -> sa.ColumnElement[bool]:
    """A Run that had ended by then, and that neither a person nor a lost node can come back to."""
    return sa.and_(
        RunRow.finished_at < before,
        RunRow.stage.not_in(WORKING),
        RunRow.stage.not_in(REVIEWABLE) | (RunRow.planned_at <= now() - PLAN_LIFE),
        RunRow.apply_started_at.is_(None) | RunRow.collected | RunRow.kind.not_in(kinds.DEPLOYING),
        ~RunRow.needs_acknowledgement,
        RunRow.alert.is_(None),
    )


def prune_log(db: Session, run: RunRow) -> None:
    db.update(RunRow, run.id, log_pruned=True, generated_config_ref=None)
    overrides = run.options.overrides_ref if isinstance(run.options, PlanOptions) else None
    discards.add(db, overrides, run.generated_config_ref)
    db.delete(LogChunkRow, LogChunkRow.run_id == run.id)
    if run.apply_started_at is None:  # an apply's may say what became of its state
        db.delete(DiagnosticsRow, DiagnosticsRow.run_id == run.id)


def prune_plan(db: Session, run: RunRow) -> None:
    """Its blobs are only listed as discarded, and deleted later."""
    db.update(RunRow, run.id, plan_pruned=True)
    if plan := db.find(PlanRow, run.id):
        refs = [plan.plan_ref, plan.files_ref, plan.steps_ref, plan.subject_ref, plan.secrets_ref]
        refs += [plan.json_ref, plan.planned_outputs.ref if plan.planned_outputs else None]
        # What was applied stays on show, and StateVersions are compared by it.
        discards.add(db, *refs, None if run.applied_by else plan.diff_ref)


def activity_of(run: RunRow) -> sa.ColumnElement[bool]:
    """The times lead to the index."""
    span = run.created_at - _SLACK, (run.finished_at or run.created_at) + _SLACK
    return sa.and_(
        ActivityRow.workspace_id == run.workspace_id,
        ActivityRow.created_at.between(*span),
        ActivityRow.run_id == run.id,
    )


def forget(db: Session, run: RunRow) -> None:
    """The Run, and all that only it made."""
    if not run.plan_pruned:
        prune_plan(db, run)
    db.delete(ActivityRow, activity_of(run))
    for table in (LogChunkRow, DiagnosticsRow, RunEventRow):
        db.delete(table, table.run_id == run.id)
    db.delete(PlanRow, PlanRow.id == run.id)
    db.delete(RunRow, RunRow.id == run.id)
    snapshot = db.find(SnapshotRow, run.source_snapshot_id)
    if snapshot and snapshot.fetched_by_run_id == run.id:
        if not snapshot.files_removed:
            discards.add(db, snapshot.archive_ref, snapshot.tree_ref)
        db.delete(SnapshotRow, SnapshotRow.id == snapshot.id)
    db.delete(DependencySnapshotRow, DependencySnapshotRow.id == run.dependency_snapshot_id)
