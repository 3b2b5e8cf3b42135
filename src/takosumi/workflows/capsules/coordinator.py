"""Moving an install plan or a revision plan on, one step at a time."""

from collections.abc import Callable, Mapping
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Forbidden, Refusal
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import install_plans
from takosumi.ledger.tables.capsules import InstallOperation, InstallPlanRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.schemas.installs import InstallPhase, InstallRequest
from takosumi.workflows.services import Services

# A step does its slow reading first, and returns the part that runs in the transaction.
Commit = Callable[[Session], InstallPlanRow]
Step = Callable[[Services, InstallPlanRow], Commit | None]


def reconcile(
    s: Services,
    caller: Caller,
    operation: InstallOperation,
    plan_id: str,
    steps: Mapping[InstallPhase, Step],
) -> InstallPlanRow:
    """At most one step, in one transaction, so a lost answer leaves nothing half done."""
    with s.database.read() as db:
        plan = install_plans.load(db, caller, Action.WRITE, operation, plan_id)
    step = steps.get(plan.phase)
    try:
        commit = step(s, plan) if step else None
        return _advance(s, caller, plan, commit) if commit else plan
    except Forbidden:
        raise
    except (Refusal, Failure) as error:
        code = error.reason if isinstance(error, Refusal) else error.code or f"{operation}_failed"
        message = str(error)
        return _advance(s, caller, plan, lambda db: install_plans.fail(db, plan, code, message))


def _has_requester(db: Session, plan: InstallPlanRow) -> bool:
    """Anyone who may write can reconcile, but the steps act in the name of whoever asked."""
    imports = isinstance(plan.request, InstallRequest) and plan.request.initial_state_id
    needed = Action.OWN if imports else Action.WRITE
    return access.role_of(db, plan.created_by, plan.workspace_id) in needed.roles


def _advance(s: Services, caller: Caller, seen: InstallPlanRow, commit: Commit) -> InstallPlanRow:
    with s.database.write() as db:
        plan = access.load(db, caller, Action.WRITE, InstallPlanRow, seen.id, lock=True)
        if plan.generation != seen.generation:
            return plan  # another request took this step
        if plan.plan_run_id or _has_requester(db, plan):
            return install_plans.bump_generation(db, commit(db))
        message = "Whoever asked for it no longer has the role. Ask anew."
        return install_plans.bump_generation(
            db, install_plans.fail(db, plan, "requester_gone", message)
        )


def _finished(s: Services, run_id: str | None, code: str) -> RunRow | None:
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
    if run.stage in (Stage.QUEUED, Stage.RUNNING):
        return None
    if run.applied_by is None and run.stage in (Stage.FAILED, Stage.CANCELLED):
        raise Failure.of(code, run.error or f"Run {run.id} was cancelled.")
    return run


def await_sync(next_phase: InstallPhase) -> Step:
    def step(s: Services, plan: InstallPlanRow) -> Commit | None:
        run = _finished(s, plan.source_sync_run_id, "source_sync_failed")
        if run is None:
            return None
        return lambda db: install_plans.set_phase(
            db, install_plans.attach_sync(db, plan, run), next_phase
        )

    return step


def await_plan(s: Services, plan: InstallPlanRow) -> Commit | None:
    run = _finished(s, plan.plan_run_id, "plan_run_failed")
    return None if run is None else lambda db: install_plans.set_phase(db, plan, "reviewable")


def progress(plan: InstallPlanRow) -> dict[str, Any]:
    home = f"/api/v1/{plan.operation}-plans/{plan.id}"
    links = {"self": home}
    if plan.phase not in install_plans.ENDED:
        links["reconcile"] = f"{home}/reconcile"
    if plan.plan_run_id:
        links["run"] = f"/api/v1/runs/{plan.plan_run_id}"
    next_action = {"reviewable": "review_run", "failed": "none"}.get(plan.phase, "reconcile")
    return {"next_action": next_action, "links": links}
