"""Marking a Capsule's failure and its drift while they still matter.

Both could be derived from its newest Runs, but only by visiting every Capsule of the Workspace.
"""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import REVIEWABLE
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import ALERTING, Alert, RunRow, Stage


def clear(db: Session, capsule_id: str | None, *where: sa.ColumnElement[bool]) -> None:
    db.update_where(RunRow, sa.and_(RunRow.capsule_id == capsule_id, ALERTING, *where), alert=None)


def _raise(db: Session, run: RunRow, alert: Alert) -> None:
    clear(db, run.capsule_id, RunRow.alert == alert)
    db.update(RunRow, run.id, alert=alert)


def update_after_move(db: Session, run: RunRow) -> None:
    """After a Run has moved."""
    settled = {Stage.SUCCEEDED, Stage.FAILED, Stage.CANCELLED, *REVIEWABLE}
    signal, options = kinds.of(run).health_signal, run.options
    if signal is None or run.stage not in settled or not run.capsule_id:
        return
    capsule = db.get(CapsuleRow, run.capsule_id)
    is_broken = capsule.status == "error"
    if capsule.status == "destroyed":
        clear(db, capsule.id)
    elif run.stage == Stage.FAILED:
        # That an apply was left half done matters more than a later plan's failure.
        if run.applied_by or not is_broken:
            _raise(db, run, "failure")
    elif run.stage == Stage.CANCELLED:
        if is_broken and run.apply_started_at:
            _raise(db, run, "failure")
    elif signal == "drift":
        clear(db, capsule.id, RunRow.kind == run.kind)
        if run.has_changes and run.base_state_generation == capsule.current_state_generation:
            _raise(db, run, "drift")
    elif isinstance(options, PlanOptions):
        if not is_broken:
            clear(db, capsule.id, RunRow.alert == "failure")
        saw_everything = not options.target and options.mode != "output"
        if run.stage == Stage.SUCCEEDED and saw_everything:
            clear(db, capsule.id, RunRow.alert == "drift")
