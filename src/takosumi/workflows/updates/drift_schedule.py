"""Starting the drift checks that are due, a few at a time however many are overdue."""

import sqlalchemy as sa
import structlog

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.retry import TRANSIENT, safe_summary
from takosumi.ledger import nodes, runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.drift import WATCHED, ScheduleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.ledger.workspaces import drift
from takosumi.workflows.run_requests import dispatch, plan
from takosumi.workflows.services import Services

log = structlog.get_logger()
_BATCH = 100


def _free_slots(s: Services) -> tuple[int, set[str]]:
    """How many more checks this worker may start, and the pools in which its own lie stranded."""
    mine = sa.select(ScheduleRow.id, ScheduleRow.run_id, RunRow.stage).join(
        RunRow, RunRow.id == ScheduleRow.run_id
    )
    with s.database.read() as db:
        started = db.execute(mine.where(WATCHED, ScheduleRow.watched_by == s.node_id)).all()
        awaited = [nodes.missing_pool(db, run) for _, run, stage in started if stage in WORKING]
    stranded = [pool for pool in awaited if pool and pool not in s.settings.pools]
    ended = [id for id, _, stage in started if stage not in WORKING]
    for id in ended:
        with s.database.write() as db:
            drift.mark_check_ended(db, id, s.node_id)
    most = s.settings.concurrent_drift_checks or max(1, s.settings.concurrent_runs // 4)
    return most - len(awaited) + len(stranded), set(stranded)


def _pool(db: Session, s: Services, capsule: CapsuleRow) -> str:
    runner_id = configs.settings_of(db, capsule).runner_id
    return dispatch.of_runner(s.settings, runner_id)


def _start_check(db: Session, s: Services, capsule_id: str, stranded: set[str]) -> bool:
    """Whether a check was started."""
    capsule = db.get(CapsuleRow, capsule_id, lock=True)
    entry = db.find(ScheduleRow, capsule_id, lock=True)
    if entry is None or entry.due_at > now():
        return False  # another worker was first
    if capsule.status == "destroyed":
        drift.unschedule(db, entry)
        return False
    at_work = runs.of_capsule(db, capsule.id, WORKING)
    is_applying = any(run.applied_by for run in at_work)  # what it makes would read as drift
    if is_applying or _pool(db, s, capsule) in stranded:
        drift.postpone(db, entry)
        return False
    drift.advance(db, entry)
    if (
        capsule.status not in ("active", "stale")
        or db.get(WorkspaceRow, capsule.workspace_id).archived_at
        or any(run.kind in kinds.REPORTING_DRIFT for run in at_work)
    ):
        return False
    snapshot = plan.deployed_snapshot(db, capsule)
    run = plan.enqueue(db, s, capsule, runs.SYSTEM, snapshot, kind="drift_check")
    drift.mark_check_started(db, entry, run.id, s.node_id)
    return True


def check_due(s: Services) -> None:
    """Any number of workers may call it: the Capsule's lock lets one of them take each turn."""
    due = sa.select(ScheduleRow).where(ScheduleRow.due_at <= now()).order_by(ScheduleRow.due_at)
    with s.database.read() as db:
        entries = db.all(due.limit(_BATCH))
    free, stranded = _free_slots(s) if entries else (0, set())
    for entry in entries:
        if free <= 0:
            return
        try:
            with s.database.write() as db:
                free -= _start_check(db, s, entry.id, stranded)
        except TRANSIENT:
            raise
        except Exception as error:  # one Capsule must not keep the rest from their turns
            log.warning(
                "A drift check could not start", capsule=entry.id, error=safe_summary(error)
            )
