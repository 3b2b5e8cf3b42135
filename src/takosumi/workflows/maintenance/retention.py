"""Removing old logs, plans, snapshots and jobs, and Runs that found nothing. State always stays."""

from collections.abc import Callable
from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.settings import MiB
from takosumi.ledger import discards
from takosumi.ledger.runs import logs, pruning
from takosumi.ledger.tables.runs import (
    HOLDS_LOG,
    HOLDS_PLAN,
    RunRow,
)
from takosumi.workflows import run_lifecycle
from takosumi.workflows.maintenance import idle_runs, old_snapshots
from takosumi.workflows.services import Services

# One transaction must be short, since on SQLite all other writes wait for it.
_BATCH, _BATCH_BYTES, _BATCHES = 20, 16 * MiB, 25


def _done_with(days: int) -> sa.Select[RunRow]:
    return (
        sa.select(RunRow)
        .where(pruning.is_done_with(now() - timedelta(days=days)))
        .order_by(RunRow.finished_at)
        .limit(_BATCH)
        # Workers take different Runs, and none waits for a lock.
        .with_for_update(key_share=True, skip_locked=True)
    )


def _in_batches(
    s: Services, days: int, holds: sa.TextClause, prune: Callable[[Services, Session, RunRow], int]
) -> None:
    for _ in range(_BATCHES if days else 0):
        with s.database.write() as db:
            due, freed = db.all(_done_with(days).where(holds)), 0
            if not due:
                return
            for run in due:
                if freed < _BATCH_BYTES:
                    freed += prune(s, db, run)


def _prune_log(s: Services, db: Session, run: RunRow) -> int:
    if idle_runs.found_nothing(db, run):
        pruning.forget(db, run)
        return 0
    last = logs.last_chunk(db, run.id)
    pruning.prune_log(db, run)
    if last is None:
        return 0
    days = s.settings.retention.log_days
    run_lifecycle.log_message(
        s, db, run, f"This log was removed: the server keeps logs for {days} day(s)."
    )
    return last.end_byte


def _prune_plan(s: Services, db: Session, run: RunRow) -> int:
    pruning.prune_plan(db, run)
    return 0


def prune_logs(s: Services) -> None:
    _in_batches(s, s.settings.retention.log_days, HOLDS_LOG, _prune_log)


def prune_plans(s: Services) -> None:
    _in_batches(s, s.settings.retention.plan_days, HOLDS_PLAN, _prune_plan)


def prune_snapshots(s: Services) -> None:
    days = s.settings.retention.plan_days
    for _ in range(_BATCHES if days else 0):
        with s.database.write() as db:
            if not old_snapshots.expire_some(db, now() - timedelta(days=days), 5 * _BATCH):
                return


def prune_jobs(s: Services) -> None:
    days = s.settings.retention.job_days
    for _ in range(_BATCHES if days else 0):
        if not s.jobs.forget(now() - timedelta(days=days), 5 * _BATCH):
            return


def delete_discarded(s: Services) -> None:
    """The row goes after its blob, so a crash or a second worker only repeats a deletion."""
    before = now() - discards.GRACE
    for _ in range(_BATCHES):
        with s.database.read() as db:
            due = discards.due(db, before, 5 * _BATCH)
        if not due:
            return
        for ref in (ref for ref, is_named in due.items() if not is_named):
            s.blobs.delete(ref)
        with s.database.write() as db:
            discards.forget(db, list(due), before)


CHORES = (prune_logs, prune_plans, prune_snapshots, prune_jobs, delete_discarded)
