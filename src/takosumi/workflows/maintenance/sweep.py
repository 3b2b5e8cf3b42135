"""Clearing away what finished work left on this node and in storage."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import structlog
from filelock import FileLock

from takosumi.base import files
from takosumi.base.ids import now
from takosumi.base.retry import safe_summary
from takosumi.ledger import sources
from takosumi.ledger.capsules import install_plans
from takosumi.ledger.notifications.log import prune
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.state import imports
from takosumi.ledger.tables.runs import RunRow
from takosumi.workflows import resource_index
from takosumi.workflows.apply.job import attach
from takosumi.workflows.capsules import draft_sources
from takosumi.workflows.maintenance import retention
from takosumi.workflows.services import Services

log = structlog.get_logger()
_CACHE_LIFE = timedelta(days=30)


def sweep(s: Services, *, records: bool = True) -> None:
    """A folder that cannot be dealt with now must not keep the rest from being swept."""
    folders = [partial(_job_folder, run_id=path.name) for path in s.settings.jobs_dir.glob("run_*")]
    chores: list[Callable[[Services], None]] = [*folders, _caches]
    if records:  # one worker does it for all
        chores += [
            _unused_records,
            draft_sources.discard_expired,
            resource_index.catch_up,
            *retention.CHORES,
        ]
    for chore in chores:
        try:
            chore(s)
        except Exception as error:
            log.warning("Sweeping failed and will be tried again", error=safe_summary(error))


def _job_folder(s: Services, run_id: str) -> None:
    folder = s.job_folder(run_id)
    with s.database.write() as db:
        # The lock keeps an apply from being asked for while its plan's folder is removed.
        run = db.find(RunRow, run_id, lock=True)
        if run and run.stage in WORKING:
            return
        if folder.supervised:
            if run and run.apply_started_at:  # it was given up for lost
                folder.request_stop("cancelled")
            return
        job = folder.job()
        if not (job and job.writes_state and (folder.started or (run and run.apply_started_at))):
            folder.abort()
            folder.remove()
            return
    if run and run.apply_started_at:
        attach(s, run.id)
    else:
        log.warning("A job folder holds state of an apply not on record", path=str(folder.path))


def _older(paths: list[Path], age: timedelta) -> list[Path]:
    cutoff = time.time() - age.total_seconds()
    return [path for path in paths if path.exists() and path.stat().st_mtime < cutoff]


def _caches(s: Services) -> None:
    cache = s.settings.cache_dir
    providers = [*cache.glob("providers/init/*.json"), *cache.glob("providers/packages/*/*/*/*/*")]
    for path in _older(providers, _CACHE_LIFE):
        files.remove(path)
    for path in _older(list(s.settings.scratch_dir.glob("*")), timedelta(minutes=1)):
        if not files.is_locked(path):
            files.remove(path)
    for path in _older([path for path in cache.glob("git/*") if path.is_dir()], _CACHE_LIFE):
        with FileLock(f"{path}.lock"):
            files.remove(path)


def _unused_records(s: Services) -> None:
    before = now() - _CACHE_LIFE
    with s.database.write() as db:
        unused = imports.delete_expired(db)
        sources.forget_deliveries_and_scans(db, before)
        prune(db)
        install_plans.expire_unfinished(db, before)
    for ref in unused:
        s.blobs.delete(ref)
