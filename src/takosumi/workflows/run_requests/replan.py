"""Asking once more for what a Run was asked to do."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import runs, state
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds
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
    kind = kinds.of(run)
    if run.capsule_id is None or not kind.can_be_repeated:
        raise Conflict(f"Run {run.id} is not a plan, so it cannot be planned again.")
    if kind.health_signal == "drift":
        return plan.request_drift_check(db, caller, s, run.capsule_id)
    options = runs.plan_options(run)
    is_chosen = options.runner_id != configs.settings_of(db, run).runner_id
    runner_id = options.runner_id if is_chosen else None
    if options.mode == "destroy":
        destroy = DestroyRequest(runner_id=runner_id, target=options.target)
        return plan.request_destroy(db, caller, s, run.capsule_id, destroy)
    keeps_report = not options.deployed and _keeps_its_code(db, run)
    request = PlanRequest(
        operation=options.mode,
        compatibility_report_id=run.compatibility_report_id if keeps_report else None,
        runner_id=runner_id,
        target=options.target,
        replace=options.replace,
        upgrade_providers=options.upgrade_providers,
        deployed=options.deployed,
    )
    return plan.request_plan(db, caller, s, run.capsule_id, request)
