"""Making a restored ledger safe to start: the world has moved on since its backup."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.jobs import Jobs, fair_queue
from takosumi.base.settings import Settings
from takosumi.ledger import activity, capsules, nodes, pull_requests, runs
from takosumi.ledger.capsules import following
from takosumi.ledger.notifications.log import drop_pending
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.workflows.run_requests import dispatch


def resume(db: Session, jobs: Jobs, settings: Settings) -> None:
    nodes.forget_all(db)
    fair_queue.clear(db)
    drop_pending(db, "It comes from a backup, and may have been sent since that was made.")
    behind = Conflict(
        "The state comes from a backup, and may lack what was applied since. "
        "Review a plan, then turn auto-update on again.",
        reason="restored_from_backup",
    )
    for capsule in capsules.live(db, CapsuleRow.auto_update_by.is_not(None)):
        capsules.set_auto_update(db, capsule, None)
        facts = {"reason": behind.reason, "message": behind.message}
        activity.record(db, None, "capsule.auto_update_failed", capsule, **facts)
    for capsule in capsules.live(db, CapsuleRow.run_group_id.is_not(None)):
        following.set_group(db, capsule, None)
    following.recheck_all(db)
    why = "It comes from a backup, and may have been applied since that was made."
    for run in db.all(sa.select(RunRow).where(RunRow.stage.in_(REVIEWABLE))):
        runs.expire(db, run, "plan_expired", why)
    # Planning it again would replace its job folder, which may hold the state of that apply.
    unfinished = sa.select(RunRow).where(RunRow.stage.in_([Stage.QUEUED, Stage.RUNNING]))
    for run in db.all(unfinished.where(RunRow.kind.in_(kinds.DEPLOYING))):
        runs.end(db, run, Stage.CANCELLED, behind.reason, why)
    for run in db.all(sa.select(RunRow).where(RunRow.stage.in_(WORKING)).order_by(RunRow.id)):
        if run.stage == Stage.APPLY_QUEUED:
            # It has probably run since. As another node's, it ends as interrupted, not twice.
            runs.move(db, runs.assign(db, run, "before-the-restore"), Stage.APPLYING)
        dispatch.enqueue(db, jobs, settings, run)
    # Their jobs are gone. The next webhook, or `takosumi pr plan`, starts them afresh.
    pull_requests.abandon_fetches(db)
