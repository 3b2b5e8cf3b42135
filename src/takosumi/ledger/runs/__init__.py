"""Runs. `move` is the only function that changes a Run's stage."""

from typing import Any, TypeVar

import sqlalchemy as sa
import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.base.ids import new_id, now
from takosumi.ledger import access, activity, discards, snapshot_files
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import alerts, kinds, reviews
from takosumi.ledger.runs.stages import REVIEWABLE, TRANSITIONS, WORKING, stage_of
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import Empty, PendingEdit, PlanOptions, RunOptions
from takosumi.ledger.tables.runs import AT_WORK, ApprovalRow, Kind, RunEventRow, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.rules import Review
from takosumi.schemas.runs import ApproveRequest, Counterpart, PullRequestRef

log = structlog.get_logger()
Options = TypeVar("Options", bound=RunOptions)
SYSTEM = "system"  # the actor of what a schedule or a webhook starts
SUPERSEDED = "plan_superseded"
ACTION_FAILED = "capsule_lifecycle_action_failed"

_LAST_NUMBER = sa.select(sa.func.max(RunRow.number)).filter_by(capsule_id=sa.bindparam("capsule"))
_OF_CAPSULE = sa.select(RunRow).filter_by(capsule_id=sa.bindparam("capsule"))
_IN_STAGES = _OF_CAPSULE.where(RunRow.stage.in_(sa.bindparam("stages", expanding=True)))
_IN_STAGES_BUT_TRIALS = _IN_STAGES.where(RunRow.kind.not_in(kinds.TRIALS))
_UNACKNOWLEDGED = _OF_CAPSULE.where(RunRow.needs_acknowledgement)
_EVENTS = {
    Stage.QUEUED: "requested",
    Stage.RUNNING: "started",
    Stage.AWAITING_APPROVAL: "completed",
    Stage.PLANNED: "completed",
    Stage.APPLY_QUEUED: "queued",
    Stage.APPLYING: "started",
    Stage.SUCCEEDED: "completed",
}


def options_of(run: RunRow, model: type[Options]) -> Options:
    if not isinstance(run.options, model):
        raise TypeError(f"Run {run.id} is a {run.kind}, and has no {model.__name__}")
    return run.options


def plan_options(run: RunRow) -> PlanOptions:
    return options_of(run, PlanOptions)


def is_destroy(run: RunRow) -> bool:
    return isinstance(run.options, PlanOptions) and run.options.mode == "destroy"


def counterpart_of(run: RunRow) -> Counterpart | None:
    return run.options.counterpart if isinstance(run.options, PendingEdit) else None


def has_lost_diff(run: RunRow) -> bool:
    return run.plan_pruned and not run.applied_by and kinds.of(run).plans


def phase_of(run: RunRow) -> str:
    """What its audit events and its default error code begin with."""
    kind = kinds.of(run)
    return "apply" if run.applied_by else "plan" if kind.plans else kind.wire_type


def type_of(run: RunRow) -> str:
    """Its `type` on the wire, which follows the phase."""
    if not kinds.of(run).deploys:
        return kinds.of(run).wire_type
    return f"destroy_{phase_of(run)}" if is_destroy(run) else phase_of(run)


def plan_removed(run: RunRow) -> Conflict:
    message = f"The plan of Run {run.id} was removed because of its age. Choose a newer Run."
    return Conflict(message, reason="plan_removed")


def audit(db: Session, run: RunRow, event: str, actor: str | None = None, **data: Any) -> None:
    phase = phase_of(run)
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
    if run.capsule_id and not kinds.of(run).only_looks:
        db.changed.add(run.capsule_id)
    if other := counterpart_of(run):
        db.changed.add(other.capsule_id)
    if structlog.is_configured():  # in a server, not in an admin command
        about = {"run_id": run.id, "workspace_id": run.workspace_id, "kind": run.kind}
        about |= {"error_code": run.error_code} if run.error_code else {}
        db.after_commit.append(lambda: log.info(f"{phase}.{event}", **about))


def create(
    db: Session,
    kind: Kind,
    workspace_id: str,
    actor: str,
    options: RunOptions | None = None,
    *,
    capsule: CapsuleRow | None = None,
    snapshot: SnapshotRow | None = None,
    source_id: str | None = None,
    ref: str | None = None,
    report_id: str | None = None,
    group_id: str | None = None,
    pull_request: PullRequestRef | None = None,
) -> RunRow:
    """`source_id` and `ref` are for a Run that has no snapshot yet."""
    if snapshot:
        snapshot_files.take_up(db, snapshot.id)
    last = capsule and db.execute(_LAST_NUMBER, capsule=capsule.id).scalar()
    run = db.insert(
        RunRow,
        id=new_id("run"),
        workspace_id=workspace_id,
        kind=kind,
        stage=Stage.QUEUED,
        created_by=actor,
        options=options or Empty(),
        capsule_id=capsule.id if capsule else None,
        number=(last or 0) + 1,
        environment=capsule.environment if capsule else None,
        install_config_id=capsule.install_config_id
        if capsule and kinds.KINDS[kind].plans
        else None,
        source_id=snapshot.source_id if snapshot else source_id,
        ref=snapshot.ref if snapshot else ref,
        source_snapshot_id=snapshot.id if snapshot else None,
        resolved_commit=snapshot.resolved_commit if snapshot else None,
        compatibility_report_id=report_id,
        run_group_id=group_id,
        pull_request=pull_request,
    )
    options_of(run, kinds.of(run).options)
    audit(db, run, "requested", actor)
    return run


def complete(db: Session, run: RunRow) -> RunRow:
    """For a new Run whose work was done within its request."""
    return move(db, move(db, run, Stage.RUNNING), Stage.SUCCEEDED)


def lock(db: Session, run_id: str) -> RunRow:
    """The Capsule first, as everywhere, so that its Runs' transactions cannot deadlock."""
    run = db.get(RunRow, run_id)
    other = counterpart_of(run)
    for capsule_id in sorted(filter(None, [run.capsule_id, other.capsule_id if other else None])):
        db.find(CapsuleRow, capsule_id, lock=True)
    return db.get(RunRow, run_id, lock=True)


def lock_for(db: Session, caller: Caller, run_id: str, action: Action = Action.WRITE) -> RunRow:
    access.load(db, caller, action, RunRow, run_id)
    return lock(db, run_id)


def _drop_unfinished(db: Session, run: RunRow) -> None:
    """What stands in for a plan while it is made. Only how the two compare is kept."""
    discards.add(db, run.preview_ref)
    if run.preview_ref or run.refresh_progress:
        compared = run.preview if run.preview and run.preview.differences is not None else None
        db.update(RunRow, run.id, preview=compared, preview_ref=None, refresh_progress=None)


def move(
    db: Session, run: RunRow, stage: Stage, actor: str | None = None, event: str | None = None
) -> RunRow:
    run = db.get(RunRow, run.id, lock=True)
    if stage not in TRANSITIONS.get(run.stage, ()):
        raise RuntimeError(f"Run {run.id} cannot move from {run.stage} to {stage}")
    _drop_unfinished(db, run)
    moved = db.update(
        RunRow,
        run.id,
        stage=stage,
        started_at=now() if stage is Stage.RUNNING else run.started_at,
        apply_started_at=now() if stage is Stage.APPLYING else run.apply_started_at,
        finished_at=None if stage in WORKING else run.finished_at or now(),
    )
    audit(db, moved, event or _EVENTS.get(stage, stage), actor, errorCode=moved.error_code)
    alerts.update_after_move(db, moved)
    return moved


def assign(db: Session, run: RunRow, node_id: str) -> RunRow:
    return db.update(RunRow, run.id, node_id=node_id)


def begin_attempt(db: Session, run: RunRow, process_id: str) -> RunRow:
    """An attempt that another process has not ended in order counts as a crash."""
    _drop_unfinished(db, run)
    crashes = run.crashes + (run.process_id not in (None, process_id))
    return db.update(RunRow, run.id, process_id=process_id, crashes=crashes)


def leave_attempts(db: Session, process_id: str) -> None:
    db.update_where(RunRow, sa.and_(AT_WORK, RunRow.process_id == process_id), process_id=None)


def queue_apply(db: Session, run: RunRow, actor: str, review: Review | None) -> RunRow:
    run = db.update(RunRow, run.id, applied_by=actor, review=review)
    return move(db, run, Stage.APPLY_QUEUED, actor)


def end(db: Session, run: RunRow, stage: Stage, code: str, why: str) -> RunRow:
    return move(db, db.update(RunRow, run.id, error_code=code, error=why), stage)


def expire(db: Session, run: RunRow, code: str, why: str) -> RunRow:
    return end(db, run, Stage.EXPIRED, code, why)


def fail(db: Session, run: RunRow, code: str, message: str) -> RunRow:
    if code == "policy_denied":
        audit(
            db, db.update(RunRow, run.id, policy_status="deny"), "policy_evaluated", status="deny"
        )
    failed = end(db, run, Stage.FAILED, code, message.replace("\0", "")[:4000])
    activity.record(db, None, "run.failed", failed, capsuleId=run.capsule_id, errorCode=code)
    return failed


def of_capsule(
    db: Session, capsule_id: str, stages: set[Stage], *, trials: bool = False
) -> list[RunRow]:
    """Trials are left out unless asked for: they stand in nothing's way."""
    query = _IN_STAGES if trials else _IN_STAGES_BUT_TRIALS
    return sorted(db.all(query, capsule=capsule_id, stages=[*stages]), key=lambda run: run.number)


def latest_plans(
    db: Session, capsule_id: str, most: int, *where: sa.ColumnElement[bool]
) -> list[RunRow]:
    """Those that can deploy, newest first."""
    query = sa.select(RunRow).where(RunRow.capsule_id == capsule_id, *where)
    query = query.where(RunRow.kind.in_(kinds.DEPLOYING)).order_by(RunRow.number.desc())
    return db.all(query.limit(most))


def last_applied(db: Session, capsule_id: str, *where: sa.ColumnElement[bool]) -> RunRow | None:
    """The last whose apply began, however it ended."""
    found = latest_plans(db, capsule_id, 1, RunRow.apply_started_at.is_not(None), *where)
    return found[0] if found else None


def open_plans(db: Session, capsule_id: str) -> list[RunRow]:
    """Without state edits, which neither a newer plan nor a Dependency outdates."""
    return [run for run in of_capsule(db, capsule_id, REVIEWABLE) if kinds.of(run).supersedes]


def expire_plans(db: Session, capsule_id: str, code: str, why: str) -> None:
    for run in of_capsule(db, capsule_id, REVIEWABLE):
        expire(db, run, code, why)


def why_expired(run: RunRow) -> tuple[str, str]:
    return run.error_code or "plan_expired", run.error or "It is more than a week old."


def require_reviewable(run: RunRow, verb: str, plan_digest: str | None) -> None:
    stage = stage_of(run)
    if not kinds.of(run).can_be_applied:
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
    if run.pull_request:
        reviews.require_open_pull_request(db, run, request.plan_digest)
    else:
        require_reviewable(run, "approved", request.plan_digest)
    review = reviews.current(db, run)
    if review is None:
        step = "" if run.pull_request else " Apply it."
        raise Conflict(f"Run {run.id} needs no approval.{step}", reason="approval_not_needed")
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
        plan_digest=run.plan_digest or "",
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


def note_review(db: Session, run: RunRow) -> bool:
    """Whether its approvals, or the number that it needs, have changed since they were noted."""
    review = reviews.current(db, run)
    if review != run.review:
        db.update(RunRow, run.id, review=review)
    return review != run.review


def carry_approvals(db: Session, run: RunRow, earlier: RunRow) -> RunRow:
    """To a plan that is the same as the one they were given for."""
    given = [it for it in reviews.approvals(db, earlier) if reviews.counts(db, run.review, run, it)]
    for item in given:
        db.insert(
            ApprovalRow,
            id=new_id("apr"),
            run_id=run.id,
            account_id=item.account_id,
            plan_digest=run.plan_digest or "",
            reason=item.reason,
            carried_from=earlier.id,
        )
        facts = {"fromRunId": earlier.id, "toRunId": run.id}
        for each in (earlier, run):
            audit(db, each, "approval_carried", item.account_id, **facts)
        activity.record(
            db,
            item.account_id,
            "run.approval_carried",
            run,
            fromRunId=earlier.id,
            planDigest=run.plan_digest,
        )
    review = reviews.current(db, run)
    run = db.update(RunRow, run.id, review=review)
    return (
        run if reviews.lacks_approvals(review) else move(db, run, Stage.PLANNED, None, "approved")
    )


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


def supersede(db: Session, run: RunRow, why: str) -> None:
    """Ends a Run that has not begun to apply, whatever its stage."""
    if run.stage in REVIEWABLE:
        expire(db, run, SUPERSEDED, why)
    else:
        stop(db, db.update(RunRow, run.id, error_code=SUPERSEDED, error=why), None)


def cancel(db: Session, caller: Caller, run_id: str) -> RunRow:
    run = lock_for(db, caller, run_id, Action.PLAN)
    is_own_plan = run.created_by == caller.account_id and run.applied_by is None
    action = access.action_to_plan(db, run.capsule_id) if is_own_plan else Action.WRITE
    access.require(db, caller, action, run.workspace_id)
    if (stage := stage_of(run)) not in TRANSITIONS:
        raise Conflict(f"Run {run.id} has already ended ({stage}).", reason="run_ended")
    return stop(db, run, caller.account_id)


def unacknowledged(db: Session, capsule_id: str) -> RunRow | None:
    return min(
        db.all(_UNACKNOWLEDGED, capsule=capsule_id), key=lambda run: run.number, default=None
    )
