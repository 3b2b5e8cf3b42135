"""How one Capsule stands: its code, and the Runs that are open or call for a look."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING, stage_of
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import ALERTING, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import Source
from takosumi.workflows import staleness
from takosumi.workflows.capsules import delete


@dataclass(frozen=True)
class CapsuleOverview:
    capsule: CapsuleRow
    source: Source
    deployed: SnapshotRow | None
    newer: SnapshotRow | None  # on its lane, and not applied
    has_resources: bool
    applied: Run | None
    working: Run | None
    to_review: Run | None
    unsettled: Run | None
    failure: Run | None
    drift: Run | None


def read(db: Session, caller: Caller, capsule_id: str) -> CapsuleOverview:
    def shown(run: RunRow | None) -> Run | None:
        return views.for_list(db, run) if run else None

    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    open_runs = runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE)
    worth_review = (
        run
        for run in open_runs
        if stage_of(run) in REVIEWABLE
        and (run.has_changes or run.stage == Stage.AWAITING_APPROVAL or not capsule.applied_run_id)
    )
    marked = db.all(sa.select(RunRow).where(RunRow.capsule_id == capsule.id, ALERTING))
    alerts = {run.alert: run for run in marked if not run.needs_acknowledgement}
    latest = snapshots.latest(db, capsule.source_id, capsule.lane_ref, capsule.lane_path)
    revision = capsule.adopted_source_revision
    adopted = revision.source_snapshot_id if revision else None
    return CapsuleOverview(
        capsule=capsule,
        source=Source.of(db.get(SourceRow, capsule.source_id)),
        deployed=db.find(SnapshotRow, adopted),
        newer=latest if staleness.is_behind_lane(db, capsule) else None,
        has_resources=delete.needs_destroying(db, capsule),
        applied=shown(db.find(RunRow, capsule.applied_run_id)),
        working=shown(next((run for run in open_runs if run.stage in WORKING), None)),
        to_review=shown(next(worth_review, None)),
        unsettled=shown(runs.unacknowledged(db, capsule.id)),
        failure=shown(alerts.get("failure")),
        drift=shown(alerts.get("drift")),
    )
