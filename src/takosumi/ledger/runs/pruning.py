"""Removing what old Runs hold. `workflows.maintenance.retention` says when."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.dependencies import DependencySnapshotRow
from takosumi.ledger.tables.discards import DiscardRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import DiagnosticsRow, LogChunkRow, PlanRow, RunEventRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow

_SLACK = timedelta(minutes=10)  # between machines' clocks


def prune_log(db: Session, run: RunRow) -> None:
    db.update(RunRow, run.id, log_pruned=True, generated_config_ref=None)
    overrides = run.options.overrides_ref if isinstance(run.options, PlanOptions) else None
    for ref in filter(None, [overrides, run.generated_config_ref]):
        db.insert_new(DiscardRow, id=ref)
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
        for ref in filter(None, refs if run.applied_by else [*refs, plan.diff_ref]):
            db.insert_new(DiscardRow, id=ref)


def forget_discarded(db: Session, refs: list[str]) -> None:
    db.delete(DiscardRow, DiscardRow.id.in_(refs))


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
    is_its_own = SnapshotRow.fetched_by_run_id == run.id
    db.delete(SnapshotRow, SnapshotRow.id == run.source_snapshot_id, is_its_own)
    db.delete(DependencySnapshotRow, DependencySnapshotRow.id == run.dependency_snapshot_id)
