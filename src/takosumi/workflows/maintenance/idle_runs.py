"""Whether a scheduled sync or drift check found nothing, and a later one stands for it."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.runs import kinds, pruning
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.runs import (
    PlanRow,
    RunRow,
    Stage,
)
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.workflows.maintenance import old_snapshots

_ITS_OWN = ("source.synced", "run.drift_check_scheduled")


def _is_idle_sync(db: Session, run: RunRow) -> bool:
    """Its snapshot repeats the commit of the one before it, and nothing was made from it."""
    made = db.get(SnapshotRow, run.source_snapshot_id, lock=True)  # nothing takes it up meanwhile
    lane = made.source_id, made.ref, made.path
    before = snapshots.latest(db, *lane, SnapshotRow.number < made.number)
    if before is None or before.resolved_commit != made.resolved_commit:
        return False
    users = sa.select(RunRow).filter_by(source_snapshot_id=made.id).where(RunRow.id != run.id)
    after = snapshots.latest(db, *lane, SnapshotRow.number > made.number)
    is_used = db.first(users) or old_snapshots.spoken_for(db, [made])  # a report has a Run too
    return after is not None and not is_used


def _is_idle_check(db: Session, run: RunRow) -> bool:
    later = sa.select(RunRow).filter_by(capsule_id=run.capsule_id, kind=run.kind)
    later = later.join(PlanRow, PlanRow.id == RunRow.id).where(RunRow.number > run.number)
    if db.get(PlanRow, run.id).drift_marks is not None:  # the next check would compare with it
        later = later.where(PlanRow.drift_marks.is_not(None))
    return not run.has_changes and db.first(later) is not None


def found_nothing(db: Session, run: RunRow) -> bool:
    if not kinds.of(run).forgotten_if_idle or (run.created_by, run.stage) != (
        runs.SYSTEM,
        Stage.SUCCEEDED,
    ):
        return False
    is_idle = _is_idle_check if kinds.of(run).plans else _is_idle_sync
    effects = pruning.activity_of(run), ActivityRow.action.not_in(_ITS_OWN)
    return is_idle(db, run) and db.first(sa.select(ActivityRow).where(*effects)) is None
