"""Taking the newest commit and Outputs unasked, in the name of the member who turned that on."""

from datetime import datetime, timedelta

from takosumi.base import ids
from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Refusal
from takosumi.ledger import access, runs
from takosumi.ledger.access import Action
from takosumi.ledger.capsules import freezes
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import kinds, reviews
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.workflows.reconciler import conditions
from takosumi.workflows.reconciler.standing import Standing
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services

_TRIES, _RETRY_AFTER = 3, timedelta(minutes=10)


def is_on(capsule: CapsuleRow) -> bool:
    return capsule.auto_update_by is not None and not capsule.is_paused


def is_automatic(run: RunRow) -> bool:
    return isinstance(run.options, PlanOptions) and run.options.automatic


def advance(db: Session, s: Services, now: Standing) -> CapsuleCondition | None:
    """Plans or applies, or else returns what keeps it from that."""
    if not is_on(now.capsule):
        return None
    hold = _hold(db, now) if now.has_update else None
    own = [run for run in now.unended if is_automatic(run)]
    ended = {run.id for run in own if _end_if_overtaken(db, now, run, hold)}
    if hold or not now.has_update:
        return hold
    left = [run for run in now.unended if run.id not in ended]
    try:
        for run in left:
            is_ready = is_automatic(run) and run in now.open
            if is_ready and (run.review is None or reviews.is_carried(db, run)):
                applies.start(db, s, run, _sponsor(db, now.capsule))
                return None
        if any(run in now.working for run in left) or not _deserves_a_try(now, ended):
            return None
        sponsor = _sponsor(db, now.capsule)
        if not _is_observed(now):
            return conditions.awaiting_sync()
        options = PlanOptions(runner_id=plan.runner_of(db, now.capsule), automatic=True)
        snapshot = plan.next_snapshot(db, now.capsule)
        plan.start(db, s, now.capsule, sponsor, snapshot, options)
    except Refusal as refusal:
        return conditions.refused(refusal)
    return None


def is_owed(now: Standing) -> bool:
    """Whether it has still to bring about what it was last told of."""
    if not (is_on(now.capsule) and now.capsule.head_origin == "observed" and now.has_update):
        return False
    is_applying = any(run.stage == Stage.APPLYING for run in now.attempts)
    return not is_applying and all(run in now.working for run in _turns(now))


def retry_at(now: Standing) -> datetime | None:
    """A Run that failed before it changed anything may have met an outage."""
    turns = _turns(now) if is_on(now.capsule) else []
    is_harmless = all(run.stage == Stage.FAILED and not run.apply_started_at for run in turns)
    if turns and is_harmless and len(turns) < _TRIES and turns[0].finished_at:
        return turns[0].finished_at + _RETRY_AFTER
    return None


def _turns(now: Standing) -> list[RunRow]:
    """A person's plan counts only if it is gathering approvals, or its apply began."""
    return [
        run
        for run in now.attempts
        if is_automatic(run) or run.apply_started_at or (run.review and run in now.open)
    ]


def _deserves_a_try(now: Standing, ended: set[str]) -> bool:
    if all(run.id in ended for run in _turns(now)):
        return True
    return (due := retry_at(now)) is not None and due <= ids.now()


def _is_observed(now: Standing) -> bool:
    """A sync for a person's own plan starts nothing. A producer's new Outputs do."""
    if now.capsule.head_origin == "observed":
        return True
    newest = runs.latest_plans(now.db, now.capsule.id, 1, RunRow.stage != Stage.EXPIRED)
    is_tried = any(is_automatic(run) and now.has_inputs(run) for run in newest)
    return "inputs" in now.differs and not is_tried


def _sponsor(db: Session, capsule: CapsuleRow) -> str:
    if db.get(WorkspaceRow, capsule.workspace_id).archived_at:
        raise Conflict("The Workspace is archived.", reason="workspace_archived")
    sponsor = capsule.auto_update_by or ""
    if access.role_of(db, sponsor, capsule.workspace_id) not in Action.WRITE.roles:
        message = "Whoever turned auto-update on may no longer deploy. Turn it on in your name."
        raise Conflict(message, reason="forbidden")
    return sponsor


def _is_deliberate(run: RunRow, capsule: CapsuleRow) -> bool:
    """Someone means to take the Capsule elsewhere than to the head of its lane."""
    if not kinds.of(run).deploys:
        return True
    return runs.is_destroy(run) or runs.plan_options(run).rollback or run.ref != capsule.lane_ref


def _hold(db: Session, now: Standing) -> CapsuleCondition | None:
    """What people have left open or half done, and producers that must go first."""
    capsule, applied = now.capsule, now.applied
    if applied is None:
        return conditions.not_applied()
    if mark := freezes.of(capsule):
        return conditions.frozen(mark)
    if unsettled := runs.unacknowledged(db, capsule.id):
        return conditions.unacknowledged(unsettled)
    if capsule.status == "error" and (
        not now.failed_apply or _is_deliberate(now.failed_apply, capsule)
    ):
        return conditions.failed(now.failed_apply)
    if now.has_new_configuration:
        return conditions.configuration_not_applied()
    if now.was_targeted:
        return conditions.partly_applied(applied)
    for run in (*now.working, *now.open):
        if _is_deliberate(run, capsule):
            return conditions.plan_open(run)
        if run.applied_by and not is_automatic(run):
            return conditions.at_work(db, run)
    if producer := now.producer_that("blocked", "updating"):
        return conditions.awaiting_producer(producer)
    if now.missing_inputs:
        return conditions.refused(now.missing_inputs)
    if "inputs" in now.differs and pins.wiring(pins.of_run(db, applied)) != pins.wiring(now.inputs):
        return conditions.configuration_not_applied()
    return None


def _end_if_overtaken(
    db: Session, now: Standing, run: RunRow, hold: CapsuleCondition | None
) -> bool:
    """Only the newest commit is applied. A plan that people review yields to nothing else."""
    is_reviewed = run.review is not None
    if run.stage == Stage.APPLYING or (is_reviewed and run.applied_by):
        return False
    if now.head and not now.has_code(run):
        if is_reviewed and now.capsule.head_origin != "observed":
            return False
        why = f"Commit {now.head.resolved_commit[:10]} is newer."
    elif is_reviewed or (now.has_update and not hold):
        return False
    else:
        why = hold.message if hold else "The Capsule is up to date without it."
    runs.supersede(db, run, why)
    return True
