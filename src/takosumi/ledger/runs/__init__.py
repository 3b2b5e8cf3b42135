"""Runs. `move` is the only function that changes a Run's stage."""

from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.base.ids import new_id, now
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import alerts, reviews
from takosumi.ledger.runs.stages import REVIEWABLE, TRANSITIONS, WORKING, Stage, stage_of
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import ApprovalRow, RunEventRow, RunRow
from takosumi.schemas.common import Wire
from takosumi.schemas.runs import ApproveRequest

log = structlog.get_logger()
Kind = Literal[
    "source_sync",
    "compatibility_check",
    "plan",
    "drift_check",
    "pull_request_plan",
    "backup",
    "restore",
]
PLANNING = ("plan", "drift_check", "pull_request_plan")  # only the first can be applied
SYSTEM = "system"  # the actor of what a schedule or a webhook starts
Mode = Literal["plan", "destroy", "refresh", "output"]

_EVENTS = {
    Stage.QUEUED: "requested",
    Stage.RUNNING: "started",
    Stage.AWAITING_APPROVAL: "completed",
    Stage.PLANNED: "completed",
    Stage.APPLY_QUEUED: "queued",
    Stage.APPLYING: "started",
    Stage.SUCCEEDED: "completed",
}


class PlanOptions(Wire):
    mode: Mode = "plan"
    runner_id: str
    target: list[str] | None = None
    replace: list[str] | None = None
    upgrade_providers: bool = False
    automatic: bool = False  # applied by itself, if it needs no approval


def plan_options(run: RunRow) -> PlanOptions:
    return PlanOptions.model_validate(run.options)


def is_destroy(run: RunRow) -> bool:
    return run.options.get("mode") == "destroy"


def is_held_edit(run: RunRow) -> bool:
    """A change to the state by hand that an approval rule has made wait."""
    return run.kind == "restore" and run.plan_digest is not None


def has_lost_diff(run: RunRow) -> bool:
    return run.plan_pruned and not run.applied_by and not is_held_edit(run)


def plan_removed(run: RunRow) -> Conflict:
    message = f"The plan of Run {run.id} was removed because of its age. Choose a newer Run."
    return Conflict(message, reason="plan_removed")


def audit(db: Session, run: RunRow, event: str, actor: str | None = None, **data: Any) -> None:
    phase = "apply" if run.applied_by else "plan" if run.kind in PLANNING else run.kind
    if phase == "apply" and is_destroy(run) and event in ("completed", "failed"):
        phase = "destroy"
    facts = {key: value for key, value in data.items() if value is not None}
    db.insert(
        RunEventRow,
        id=new_id("evt"),
        run_id=run.id,
        type=f"{phase}.{event}",
        actor=actor,
        data=facts or None,
    )
    db.publish(run.workspace_id)
    if structlog.is_configured():  # in a server, not in an admin command
        about = {"run_id": run.id, "workspace_id": run.workspace_id, "kind": run.kind}
        about |= {"error_code": run.error_code} if run.error_code else {}
        db.after_commit.append(lambda: log.info(f"{phase}.{event}", **about))


def create(db: Session, kind: Kind, workspace_id: str, actor: str, **values: Any) -> RunRow:
    run = db.insert(
        RunRow,
        id=new_id("run"),
        workspace_id=workspace_id,
        kind=kind,
        stage=Stage.QUEUED,
        created_by=actor,
        **values,
    )
    audit(db, run, "requested", actor)
    return run


def record_done(db: Session, kind: Kind, workspace_id: str, actor: str, **values: Any) -> RunRow:
    """A Run for work that was done within one request."""
    run = move(db, create(db, kind, workspace_id, actor, **values), Stage.RUNNING)
    return move(db, run, Stage.SUCCEEDED)


def lock(db: Session, run_id: str) -> RunRow:
    """The Capsule first, as everywhere, so that its Runs' transactions cannot deadlock."""
    db.find(CapsuleRow, db.get(RunRow, run_id).capsule_id, lock=True)
    return db.get(RunRow, run_id, lock=True)


def lock_for(db: Session, caller: Caller, run_id: str, action: Action = Action.WRITE) -> RunRow:
    access.load(db, caller, action, RunRow, run_id)
    return lock(db, run_id)


def move(
    db: Session,
    run: RunRow,
    stage: Stage,
    actor: str | None = None,
    event: str | None = None,
    **values: Any,
) -> RunRow:
    if stage not in TRANSITIONS.get(Stage(db.get(RunRow, run.id, lock=True).stage), ()):
        raise RuntimeError(f"Run {run.id} cannot move from {run.stage} to {stage}")
    times: dict[Stage, dict[str, datetime | None]] = {
        Stage.RUNNING: {"started_at": now()},
        Stage.APPLY_QUEUED: {"finished_at": None},
        Stage.APPLYING: {"apply_started_at": now()},
    }
    values |= times.get(stage, {"finished_at": run.finished_at or now()})
    moved = db.update(RunRow, run.id, stage=stage, **values)
    audit(db, moved, event or _EVENTS.get(stage, stage), actor, errorCode=moved.error_code)
    alerts.follow(db, moved)
    return moved


def fail(db: Session, run: RunRow, code: str, message: str, **values: Any) -> RunRow:
    message = message.replace("\0", "")[:4000]
    if code == "policy_denied":
        values["policy_status"] = "deny"
        audit(db, run, "policy_evaluated", status="deny")
    failed = move(db, run, Stage.FAILED, error_code=code, error=message, **values)
    activity.record(db, None, "run.failed", failed, capsuleId=run.capsule_id, errorCode=code)
    return failed


def of_capsule(
    db: Session, capsule_id: str, stages: set[Stage], *, pull_requests: bool = False
) -> list[RunRow]:
    """Plans for pull requests are left out unless asked for: they stand in nothing's way."""
    query = sa.select(RunRow).where(RunRow.capsule_id == capsule_id, RunRow.stage.in_(stages))
    query = query if pull_requests else query.where(RunRow.pull_request.is_(None))
    return db.all(query.order_by(RunRow.id))


def open_plans(db: Session, capsule_id: str) -> list[RunRow]:
    """Without held state edits, which neither a newer plan nor a Dependency outdates."""
    return [run for run in of_capsule(db, capsule_id, REVIEWABLE) if not is_held_edit(run)]


def expire_plans(db: Session, capsule_id: str, code: str, why: str) -> None:
    for run in of_capsule(db, capsule_id, REVIEWABLE):
        move(db, run, Stage.EXPIRED, error_code=code, error=why)


def why_expired(run: RunRow) -> tuple[str, str]:
    return run.error_code or "plan_expired", run.error or "It is more than a week old."


def require_reviewable(run: RunRow, verb: str, plan_digest: str | None) -> None:
    stage = stage_of(run)
    if run.kind != "plan" and not is_held_edit(run):
        kind = run.kind.replace("_", " ")
        raise Conflict(f"Run {run.id} is a {kind}, which cannot be {verb}.", reason="not_a_plan")
    if stage is Stage.EXPIRED:
        code, why = why_expired(run)
        raise Conflict(f"The plan of Run {run.id} has expired. {why} Plan again.", reason=code)
    if stage not in REVIEWABLE:
        advice = "Wait for it to end." if stage in WORKING else "Plan again."
        fate = f"is {stage.replace('_', ' ')}" if stage in WORKING else f"has ended ({stage})"
        raise Conflict(
            f"Run {run.id} {fate}, so it cannot be {verb}. {advice}",
            reason="policy_denied" if run.policy_status == "deny" else "plan_not_ready",
        )
    if plan_digest not in (None, run.plan_digest):
        raise Conflict(
            f"That is not the plan of Run {run.id}. Review it again.", reason="plan_digest_mismatch"
        )


def approve(db: Session, caller: Caller, run_id: str, request: ApproveRequest) -> RunRow:
    run = lock_for(db, caller, run_id)
    if run.applied_by and run.review and request.plan_digest in (None, run.plan_digest):
        return run
    require_reviewable(run, "approved", request.plan_digest)
    review = reviews.current(db, run)
    if review is None:
        raise Conflict(f"Run {run.id} needs no approval. Apply it.", reason="approval_not_needed")
    if reviews.excludes(review, run, caller):
        raise Forbidden(
            f"You asked for Run {run.id}, so someone else must approve it.",
            reason="approver_is_requester",
        )
    approval = db.insert_new(
        ApprovalRow,
        id=new_id("apr"),
        run_id=run.id,
        account_id=caller.account_id,
        plan_digest=run.plan_digest,
        reason=request.reason,
    )
    review = reviews.current(db, run)
    run = db.update(RunRow, run.id, review=review)
    if approval:
        activity.record(db, caller.account_id, "run.approved", run, planDigest=run.plan_digest)
    if run.stage == Stage.AWAITING_APPROVAL and not reviews.lacks_approvals(review):
        return move(db, run, Stage.PLANNED, caller.account_id, "approved")
    if approval:
        audit(db, run, "approved", caller.account_id)
    return run


def stop(db: Session, run: RunRow, actor: str | None) -> RunRow:
    """A Run that is being worked on is only asked to stop: its job must save state first."""
    if run.stage not in (Stage.RUNNING, Stage.APPLYING):
        run = move(db, run, Stage.CANCELLED, actor)
    elif run.cancel_requested_at is None:
        run = db.update(RunRow, run.id, cancel_requested_at=now())
        audit(db, run, "cancel_requested", actor)
    else:
        return run
    activity.record(db, actor, "run.cancelled", run, capsuleId=run.capsule_id)
    return run


def cancel(db: Session, caller: Caller, run_id: str) -> RunRow:
    run = lock_for(db, caller, run_id, Action.DECLARE)
    is_own_plan = run.created_by == caller.account_id and run.applied_by is None
    action = access.to_plan(db, run.capsule_id) if is_own_plan else Action.WRITE
    access.require(db, caller, action, run.workspace_id)
    if (stage := stage_of(run)) not in TRANSITIONS:
        raise Conflict(f"Run {run.id} has already ended ({stage}).", reason="run_ended")
    return stop(db, run, caller.account_id)


def unacknowledged(db: Session, capsule_id: str) -> RunRow | None:
    query = sa.select(RunRow).where(RunRow.capsule_id == capsule_id, RunRow.needs_acknowledgement)
    return db.first(query.order_by(RunRow.id))
