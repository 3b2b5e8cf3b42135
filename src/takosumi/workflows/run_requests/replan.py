"""Asking once more for what a Run was asked to do."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import runs, state
from takosumi.ledger.access import Caller
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.capsules import DestroyRequest, PlanRequest
from takosumi.schemas.runs import Run
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services


def _keeps_its_code(db: Session, run: RunRow) -> bool:
    """A change of ref or a rollback is repeated, unless the Capsule has moved on since."""
    capsule = db.get(CapsuleRow, run.capsule_id)
    latest = snapshots.latest(db, capsule.source_id, capsule.lane_ref, capsule.lane_path)
    news = [state.current(db, capsule), latest if run.ref == capsule.lane_ref else None]
    has_moved = any(row and row.created_at > run.created_at for row in news)
    return capsule.install_config_id == run.install_config_id and not has_moved


def plan_again(db: Session, caller: Caller, s: Services, run_id: str) -> Run:
    run = runs.lock_for(db, caller, run_id)
    if run.capsule_id is None or run.kind not in ("plan", "drift_check"):
        raise Conflict(f"Run {run.id} is not a plan, so it cannot be planned again.")
    options = runs.plan_options(run)
    if run.kind == "drift_check":
        return plan.request_drift_check(db, caller, s, run.capsule_id)
    if options.mode == "destroy":
        destroy = DestroyRequest(runner_id=options.runner_id, target=options.target)
        return plan.request_destroy(db, caller, s, run.capsule_id, destroy)
    request = PlanRequest(
        operation=options.mode,
        compatibility_report_id=run.compatibility_report_id if _keeps_its_code(db, run) else None,
        **options.model_dump(exclude={"mode", "automatic"}),
    )
    return plan.request_plan(db, caller, s, run.capsule_id, request)
