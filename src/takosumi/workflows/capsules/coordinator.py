"""What install, revision and configuration plans share: an idempotent record, moved stepwise."""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Failure, Forbidden, NotFound, Refusal
from takosumi.base.ids import new_id, now
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs.stages import Stage
from takosumi.ledger.tables.capsules import InstallPlanRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.schemas.installs import InstallDiagnostic, InstallPhase
from takosumi.workflows.services import Services

# A step does its slow reading first, and returns the part that runs in the transaction.
Commit = Callable[[Session], dict[str, Any]]
Step = Callable[[Services, InstallPlanRow], Commit | None]
ENDED = ("reviewable", "failed")


def check_key(key: str | None) -> str:
    if not key:
        message = "Send an Idempotency-Key header, so that a retry cannot do the work twice."
        raise Refusal(message, code="idempotency_key_required")
    if len(key) > 256 or key != key.strip() or any(c < " " or c == "\x7f" for c in key):
        raise Refusal("Idempotency-Key: at most 256 bytes, without control characters.")
    return key


def _identity(caller: Caller, workspace_id: str, scope: str, key: str | None) -> dict[str, str]:
    return {
        "workspace_id": workspace_id,
        "created_by": caller.account_id,
        "scope": scope,
        "idempotency_key": check_key(key),
    }


def begin(
    db: Session, caller: Caller, workspace_id: str, scope: str, key: str | None, **values: Any
) -> tuple[InstallPlanRow, bool]:
    """The record for this key, and whether this call made it."""
    identity = _identity(caller, workspace_id, scope, key)
    prefix = {"install": "gip", "revision": "grp"}.get(values["operation"], "cfp")
    if plan := db.insert_new(InstallPlanRow, id=new_id(prefix), **identity, **values):
        return plan, True
    (plan,) = db.all(sa.select(InstallPlanRow).filter_by(**identity))
    return _same_request(plan, values["request_digest"]), False


def _same_request(plan: InstallPlanRow, request_digest: str) -> InstallPlanRow:
    if plan.request_digest != request_digest:
        raise Conflict(
            "This Idempotency-Key was used for another request. Use a new key.",
            code="idempotency_conflict",
        )
    return plan


def find_replay(
    db: Session, caller: Caller, workspace_id: str, scope: str, key: str | None, request_digest: str
) -> InstallPlanRow | None:
    identity = _identity(caller, workspace_id, scope, key)
    plan = db.first(sa.select(InstallPlanRow).filter_by(**identity))
    return _same_request(plan, request_digest) if plan else None


def load(db: Session, caller: Caller, action: Action, operation: str, id: str) -> InstallPlanRow:
    plan = access.load(db, caller, action, InstallPlanRow, id)
    if plan.operation != operation:
        raise NotFound(f"There is no {operation} plan {id}.")
    return plan


def reconcile(
    s: Services, caller: Caller, operation: str, plan_id: str, steps: Mapping[InstallPhase, Step]
) -> InstallPlanRow:
    """At most one step, in one transaction, so a lost answer leaves nothing half done."""
    with s.database.read() as db:
        plan = load(db, caller, Action.WRITE, operation, plan_id)
    step = next((step for phase, step in steps.items() if phase == plan.phase), None)
    try:
        commit = step(s, plan) if step else None
        return _advance(s, caller, plan, commit) if commit else plan
    except Forbidden:
        raise
    except (Refusal, Failure) as error:
        code = error.reason if isinstance(error, Refusal) else error.code or f"{operation}_failed"
        changes = failed(code, str(error))
        return _advance(s, caller, plan, lambda _: changes)


def checked(report: ReportRow) -> dict[str, Any]:
    return {
        "install_module_path": report.module_path,
        "compatibility_report_id": report.id,
        "compatibility_check_run_id": report.run_id,
    }


def failed(code: str, message: str) -> dict[str, Any]:
    return {"phase": "failed", "diagnostic": InstallDiagnostic(code=code, message=message)}


def _without_requester(db: Session, plan: InstallPlanRow) -> dict[str, Any] | None:
    """Anyone who may write can reconcile, but the steps act in the name of whoever asked."""
    needed = Action.OWN if plan.request.get("initialStateId") else Action.WRITE
    if plan.plan_run_id or access.role_of(db, plan.created_by, plan.workspace_id) in needed.roles:
        return None
    return failed("requester_gone", "Whoever asked for it no longer has the role. Ask anew.")


def _advance(s: Services, caller: Caller, seen: InstallPlanRow, commit: Commit) -> InstallPlanRow:
    with s.database.write() as db:
        plan = access.load(db, caller, Action.WRITE, InstallPlanRow, seen.id, lock=True)
        if plan.generation != seen.generation:
            return plan  # another request took this step
        changes = _without_requester(db, plan) or commit(db)
        if changes["phase"] in ENDED:
            changes |= {"completed_at": now(), "sealed_variables": None}
        db.publish(plan.workspace_id)
        return db.update(InstallPlanRow, plan.id, generation=plan.generation + 1, **changes)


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
        return lambda _: {"phase": next_phase, "source_snapshot_id": run.source_snapshot_id}

    return step


def await_plan(s: Services, plan: InstallPlanRow) -> Commit | None:
    run = _finished(s, plan.plan_run_id, "plan_run_failed")
    return None if run is None else lambda _: {"phase": "reviewable"}


def progress(plan: InstallPlanRow) -> dict[str, Any]:
    home = f"/api/v1/{plan.operation}-plans/{plan.id}"
    links = {"self": home}
    if plan.phase not in ENDED:
        links["reconcile"] = f"{home}/reconcile"
    if plan.plan_run_id:
        links["run"] = f"/api/v1/runs/{plan.plan_run_id}"
    next_action = {"reviewable": "review_run", "failed": "none"}.get(plan.phase, "reconcile")
    return {"next_action": next_action, "links": links}
