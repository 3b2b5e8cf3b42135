"""Keeping an update's RunGroup current: a member is planned again when its plan no longer fits."""

from takosumi.base import ids
from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.capsules import following
from takosumi.ledger.runs import groups, kinds
from takosumi.ledger.runs.stages import PLAN_LIFE
from takosumi.ledger.tables.runs import RunGroupRow, RunRow, Stage
from takosumi.workflows.reconciler import auto_update, conditions
from takosumi.workflows.reconciler.standing import Standing
from takosumi.workflows.run_requests import holds
from takosumi.workflows.run_requests.groups import plan_member
from takosumi.workflows.run_requests.outdated_plans import CONNECTION_CHANGED
from takosumi.workflows.services import Services


def advance(db: Session, s: Services, now: Standing) -> None:
    capsule = now.capsule
    group = db.find(RunGroupRow, capsule.run_group_id)
    if group is None or any(kinds.of(run).deploys for run in (*now.working, *now.open)):
        return
    last = groups.member(db, group.id, capsule.id)
    awaits_producer = any(row.run_group_id == group.id for row in now.producers)
    if last is None or _is_called_off(group, last):
        following.set_group(db, capsule, None)
    elif last.error_code == CONNECTION_CHANGED and conditions.unusable_connection(now.connections):
        return  # it is planned again once that is mended
    elif _was_set_aside(db, now, last):
        plan_member(db, s, group, capsule)
    elif not now.has_update or (last.stage == Stage.SUCCEEDED and now.has_inputs(last)):
        if _is_undone(now, last):
            plan_member(db, s, group, capsule)  # or the group would end on that Run
        if not awaits_producer:
            following.set_group(db, capsule, None)
    elif _has_news(now, last) and not holds.failed_producer(db, capsule, group.id):
        plan_member(db, s, group, capsule)


def _is_called_off(group: RunGroupRow, last: RunRow) -> bool:
    is_cancelled = last.stage == Stage.CANCELLED and last.error_code is None
    return is_cancelled or group.created_at + PLAN_LIFE <= ids.now()


def _was_set_aside(db: Session, now: Standing, last: RunRow) -> bool:
    """By a rename or a rotation: no other plan has taken its place, and it is still wanted."""
    if last.error_code not in (runs.SUPERSEDED, CONNECTION_CHANGED) or now.missing_inputs:
        return False
    is_newest = runs.latest_plans(db, now.capsule.id, 1)[0].id == last.id
    return is_newest and not (now.has_update or auto_update.is_automatic(last))


def _is_undone(now: Standing, last: RunRow) -> bool:
    """The commit that it failed on, or the Outputs that it was made with, have been taken back."""
    is_spoilt = last.stage == Stage.FAILED or last.error_code == "dependency_snapshot_stale"
    return (
        is_spoilt and not now.missing_inputs and not (now.has_code(last) and now.has_inputs(last))
    )


def _has_news(now: Standing, last: RunRow) -> bool:
    """After a failure, a fix that someone fetched for their own plan is left to that plan."""
    if now.missing_inputs:
        return False
    if last.stage != Stage.FAILED or not now.has_inputs(last):
        return True
    return now.capsule.head_origin == "observed" and not now.has_code(last)
