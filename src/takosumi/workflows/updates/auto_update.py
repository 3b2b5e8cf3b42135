"""Taking a new commit without being asked, for Capsules that opted in."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Refusal
from takosumi.ledger import runs
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import DependencyPin, PlanOptions
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.workflows.run_requests import plan
from takosumi.workflows.run_requests.auto_apply import record_refusal, sponsor
from takosumi.workflows.services import Services


def _has_had_its_turn(db: Session, capsule: CapsuleRow, snapshot: SnapshotRow) -> bool:
    """So that a repeated delivery plans nothing twice, and a rollback is not undone."""
    same = sa.select(RunRow).filter_by(
        capsule_id=capsule.id, kind="plan", resolved_commit=snapshot.resolved_commit
    )
    return any(run.applied_by or runs.plan_options(run).automatic for run in db.all(same))


def _wiring(pinned: list[DependencyPin]) -> set[tuple[str, str]]:
    return {(pin.variable, pin.dependency_id) for pin in pinned}


def _require_nobody_at_work(db: Session, capsule: CapsuleRow) -> None:
    applied = db.find(RunRow, capsule.applied_run_id)
    if (
        applied is None
        or applied.install_config_id != capsule.install_config_id
        or runs.plan_options(applied).target
        or _wiring(pins.of_run(db, applied)) != _wiring(pins.current(db, capsule.id))
    ):
        message = "The configuration has changes that nobody has applied. Review and apply them."
        raise Conflict(message, reason="configuration_not_applied")
    for run in runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE):
        if runs.is_destroy(run) or run.ref != capsule.lane_ref:
            raise Conflict(f"Run {run.id} is open. Apply or cancel it.", reason="plan_open")


def start(db: Session, s: Services, capsule: CapsuleRow, snapshot: SnapshotRow) -> None:
    if capsule.auto_update_by is None or _has_had_its_turn(db, capsule, snapshot):
        return
    try:
        _require_nobody_at_work(db, capsule)
        options = PlanOptions(runner_id=plan.runner_of(db, capsule), automatic=True)
        plan.start(db, s, capsule, sponsor(db, capsule), snapshot, options)
    except Refusal as refusal:
        record_refusal(db, capsule, refusal)
