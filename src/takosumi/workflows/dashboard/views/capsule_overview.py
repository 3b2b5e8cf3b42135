"""How one Capsule stands: its code, and the Runs that are open or call for a look."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access, capsules, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import freezes
from takosumi.ledger.connections import users
from takosumi.ledger.runs import views
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING, stage_of
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import ALERTING, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.schemas.freezes import FreezeMark
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import Source
from takosumi.workflows.capsules import delete
from takosumi.workflows.dashboard.views import supplies
from takosumi.workflows.run_requests import plan


@dataclass(frozen=True)
class CapsuleOverview:
    capsule: CapsuleRow
    source: Source
    deployed: SnapshotRow | None
    newer: SnapshotRow | None  # on its lane, and not applied
    newest: SnapshotRow  # what a plan takes
    in_state: SnapshotRow  # what a refresh, a drift check and a destroy take
    producer: CapsuleRow | None  # the one that it waits for
    guard: str
    freeze: FreezeMark | None
    connections: list[users.Use]
    supplied: dict[str, supplies.Supply]
    has_source: bool
    has_resources: bool
    applied: Run | None
    working: Run | None
    to_review: Run | None
    unsettled: Run | None
    failure: Run | None
    drift: Run | None

    @property
    def is_moving(self) -> bool:
        condition = self.capsule.condition
        return bool(self.working or (condition and condition.next_step == "wait"))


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
    newest, adopted = plan.next_snapshot(db, capsule), snapshots.adopted(db, capsule)
    source = db.get(SourceRow, capsule.source_id)
    producer_id = capsule.condition.producer_capsule_id if capsule.condition else None
    return CapsuleOverview(
        capsule=capsule,
        source=Source.of(source),
        deployed=adopted,
        newer=newest if adopted and not snapshots.are_alike(capsule, adopted, newest) else None,
        newest=newest,
        in_state=plan.deployed_snapshot(db, capsule),
        producer=db.find(CapsuleRow, producer_id),
        freeze=freezes.of(capsule),
        connections=users.of_capsule(db, capsule),
        supplied=supplies.of_capsule(db, capsule),
        has_source=source.removed_at is None,
        guard=capsules.authority_guard(capsule),
        has_resources=delete.needs_destroying(db, capsule),
        applied=shown(db.find(RunRow, capsule.applied_run_id)),
        working=shown(next((run for run in open_runs if run.stage in WORKING), None)),
        to_review=shown(next(worth_review, None)),
        unsettled=shown(runs.unacknowledged(db, capsule.id)),
        failure=shown(alerts.get("failure")),
        drift=shown(alerts.get("drift")),
    )
