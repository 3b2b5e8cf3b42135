"""What follows for a Capsule once no step is left: its status, its condition, and who is told."""

from datetime import datetime, timedelta

from takosumi.base import ids
from takosumi.base.database import Session
from takosumi.ledger import activity, runs
from takosumi.ledger.capsules import following, status
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import expiry
from takosumi.ledger.tables.capsules import CapsuleRow, Hold
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.schemas.notifications import EventType
from takosumi.workflows.notifications import events
from takosumi.workflows.reconciler import auto_update, conditions
from takosumi.workflows.reconciler.standing import Standing
from takosumi.workflows.run_requests import holds
from takosumi.workflows.services import Services

_RECHECK = timedelta(seconds=30)
_GRACE = timedelta(minutes=10)  # for a person to finish what they have just begun
_TOLD_BY_RUN: dict[str, EventType] = {
    "awaiting_review": "plan.needs_review",
    "acknowledgement_required": "run.failed",
    "apply_failed": "run.failed",
    "action_unfinished": "run.failed",
    "plan_failed": "run.failed",
    "sync_failed": "run.failed",
}
_LISTED_AS_RUN = _TOLD_BY_RUN.keys() - {"sync_failed"}
_OWN_DOING = ("awaiting_sync", "plan_cancelled", "not_applied", "empty_plan", "frozen")


def record(db: Session, s: Services, now: Standing, obstacle: CapsuleCondition | None) -> None:
    capsule, old = _set_status(db, now), now.capsule.condition
    found = _explain(db, now, obstacle)
    if found is None:
        return following.conclude(db, capsule, None)
    is_same = old is not None and _identity(old) == _identity(found)
    commit = now.head.resolved_commit if now.head and "code" in now.differs else None
    since = (old.since if old and is_same else None) or ids.now()
    facts = {"differs": now.differs, "new_secret": now.has_new_secret or None, "commit": commit}
    found = found.model_copy(update=facts | {"since": since})
    is_its_own = now.is_behind or found.producer_capsule_id is None
    is_stuck, announce_at = found.next_step != "wait" and is_its_own, None
    is_announced = is_same and capsule.is_announced
    if is_stuck and not is_announced:
        announce_at = since if _is_urgent(now, found) else since + _GRACE
        if is_announced := announce_at == since or announce_at <= ids.now():
            _announce(db, s, now, found)
    times = [None if is_announced else announce_at, *_next_looks(now, found, obstacle)]
    return following.conclude(
        db,
        capsule,
        found,
        needs_person=is_stuck and found.reason not in _LISTED_AS_RUN,
        is_announced=is_announced,
        hold=_hold(now, found),
        recheck_at=min(filter(None, times), default=None),
    )


def _identity(condition: CapsuleCondition) -> tuple[str | None, ...]:
    about = condition.producer_capsule_id or condition.connection_id or condition.interface_alias
    return condition.reason, condition.run_id, about


def _has_new_code(now: Standing) -> bool:
    return "code" in now.differs and now.capsule.head_origin != "passed_over"


def _set_status(db: Session, now: Standing) -> CapsuleRow:
    capsule = now.capsule
    cause = "source" if _has_new_code(now) else "dependency" if "inputs" in now.differs else None
    if capsule.status not in status.DEPLOYED or (capsule.status == "stale") == bool(cause):
        return capsule
    after = status.apply_event(db, capsule.id, "fell_behind" if cause else "caught_up")
    run_id = now.head.fetched_by_run_id if now.head and cause == "source" else None
    activity.record(db, None, f"capsule.{after.status}", capsule, run_id, cause=cause)
    return after


def _explain(
    db: Session, now: Standing, obstacle: CapsuleCondition | None
) -> CapsuleCondition | None:
    capsule = now.capsule
    if applying := next((run for run in now.working if run.applied_by), None):
        return conditions.at_work(db, applying)
    if unsettled := runs.unacknowledged(db, capsule.id):
        return conditions.unacknowledged(unsettled)
    if unusable := conditions.unusable_connection(now.connections):
        return unusable
    found = _why_behind(db, now, obstacle) if now.is_behind else None
    # Nobody can sign in meanwhile, so only a Run that is under way or has failed comes first.
    if now.applied and not (found and found.run_id) and now.lost_interface:
        return conditions.lost_interface(now.lost_interface)
    if found:
        return found
    if failed_sync := db.find(RunRow, capsule.failed_sync_run_id):
        return conditions.sync_failed(failed_sync)
    # It has all that it can have, but its inputs are not yet those of the head.
    producer = (
        now.producer_that("blocked", "updating", "behind") if auto_update.is_on(capsule) else None
    )
    return conditions.awaiting_producer(producer) if producer else None


def _why_behind(
    db: Session, now: Standing, obstacle: CapsuleCondition | None
) -> CapsuleCondition | None:
    capsule = now.capsule
    for run in now.working:
        return conditions.at_work(db, run)
    if capsule.run_group_id and (
        failed := holds.failed_producer(db, capsule, capsule.run_group_id)
    ):
        return conditions.awaiting_producer(failed, has_failed=True)
    if obstacle and obstacle.reason not in ("awaiting_sync", "not_applied"):
        is_planned = obstacle.next_step == "plan" and any(run in now.open for run in now.attempts)
        if not is_planned:
            return obstacle
    if now.missing_inputs:
        return conditions.refused(now.missing_inputs)
    for run in now.open:
        is_plan = kinds.of(run).deploys and runs.plan_options(run).mode == "plan"
        if is_plan and (run in now.attempts or run.has_changes):
            return conditions.awaiting_review(run)
    if capsule.is_paused and now.has_update:
        return conditions.paused()
    for run in now.attempts[:1]:
        if run.stage == Stage.FAILED or auto_update.is_automatic(run):
            return conditions.failed(run)
    if capsule.status == "error":
        return conditions.failed(now.failed_apply)
    if now.applied is None:
        return conditions.not_applied()
    if now.has_new_configuration:
        return conditions.configuration_not_applied()
    if obstacle:
        return obstacle
    for run in now.attempts if auto_update.is_on(capsule) else []:
        if auto_update.is_automatic(run):
            return conditions.failed(run)
    if _has_new_code(now):
        return conditions.new_commit()
    if "inputs" in now.differs:
        return conditions.new_inputs()
    return conditions.partly_applied(now.applied) if now.was_targeted else None


def _is_updating(now: Standing) -> bool:
    return auto_update.is_on(now.capsule) and now.applied is not None and now.has_update


def _hold(now: Standing, found: CapsuleCondition) -> Hold | None:
    """A Capsule that is merely stale holds nobody: its consumers would wait for a person."""
    if found.producer_capsule_id and now.capsule.status != "error":
        return None  # its consumers find that producer themselves
    is_updating = _is_updating(now)
    if any(run.applied_by for run in now.working) or (is_updating and now.working):
        return "updating" if found.next_step == "wait" else "blocked"
    is_broken = now.capsule.status == "error" or found.reason == "acknowledgement_required"
    is_due = is_updating and now.capsule.head_origin == "observed"
    return "blocked" if is_broken or is_due else "behind" if now.is_behind else None


def _is_urgent(now: Standing, found: CapsuleCondition) -> bool:
    """Whether it came about with nobody at hand."""
    capsule = now.capsule
    if found.reason == "awaiting_review":
        return any(auto_update.is_automatic(run) for run in now.open)
    if found.reason in _TOLD_BY_RUN or found.reason == "auto_update_paused" or found.connection_id:
        return True
    if found.reason == "interface_gone":
        return True
    is_news = "inputs" in now.differs or (_has_new_code(now) and capsule.head_origin == "observed")
    is_unattended = auto_update.is_on(capsule) or capsule.condition is None
    return is_news and is_unattended and found.reason not in _OWN_DOING


def _announce(db: Session, s: Services, now: Standing, found: CapsuleCondition) -> None:
    run = db.find(RunRow, found.run_id)
    is_untold = run is not None and run.stage == Stage.CANCELLED  # which sends no `run.failed`
    told_by = None if is_untold else _TOLD_BY_RUN.get(found.reason)
    events.capsule_waiting(db, s, now.capsule, found, told_by)
    has_stopped = found.next_step != "review" or found.reason == "plan_open"
    if _is_updating(now) and has_stopped and found.reason not in _OWN_DOING:
        facts = {"reason": found.reason, "message": found.message}
        activity.record(db, None, "capsule.auto_update_failed", now.capsule, found.run_id, **facts)


def _next_looks(
    now: Standing, found: CapsuleCondition, obstacle: CapsuleCondition | None
) -> list[datetime | None]:
    """When its answer may change although nothing marks the Capsule."""
    moment, retry = ids.now(), auto_update.retry_at(now)
    times = [*map(expiry, now.open), retry if retry and retry > moment else None]
    times += [mark.until for mark in now.capsule.freezes if mark.holds]
    if now.working or (obstacle and obstacle.next_step in ("mend", "resume")):
        times.append(moment + _RECHECK)
    return times
