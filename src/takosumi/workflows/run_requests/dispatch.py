"""Sending a Run to its queue, and clearing the way where its pool has no worker."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.jobs import Jobs, pool_of, queue_of
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.base.settings import DEFAULT_POOL, Settings
from takosumi.ledger import nodes, pull_requests, runs
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.workflows.services import Services

_NEEDS_ITS_POOL = (Stage.QUEUED, Stage.RUNNING, Stage.APPLY_QUEUED)


def of_runner(settings: Settings, runner_id: str) -> str:
    """A Run whose profile is gone goes to the default pool, and fails there saying so."""
    profile = settings.runner_profiles.get(runner_id)
    return profile.pool if profile else DEFAULT_POOL


def enqueue(db: Session, jobs: Jobs, settings: Settings, run: RunRow) -> None:
    kind = kinds.of(run)
    job, key = "apply" if run.applied_by else kind.job, kind.queue_key(run) or run.id
    if job is None:
        raise TypeError(f"Run {run.id} is a {run.kind}, which has no job")
    queue = kind.queue or queue_of(of_runner(settings, runs.plan_options(run).runner_id))
    jobs.enqueue_ordered(db, queue, job, run.id, key=key, workspace_id=run.workspace_id)


def enqueue_publish(db: Session, jobs: Jobs, pull: PullRequestRow, delay: float = 0) -> None:
    """A Source's calls go one at a time, which also keeps two jobs from adding a comment each."""
    jobs.enqueue(db, "outbound", "pull_request", pull.id, key=pull.source_id, delay=delay)


def enqueue_for_pull(db: Session, jobs: Jobs, job: str, pull: PullRequestRow) -> None:
    key = f"{pull.source_id} pulls"  # not the Source's own: a sync must not wait for this
    jobs.enqueue_ordered(db, "sources", job, pull.id, key=key, workspace_id=pull.workspace_id)


def enqueue_base_checks(db: Session, jobs: Jobs, sync: RunRow, commit: str) -> None:
    for pull in pull_requests.based_elsewhere(db, sync.source_id or "", sync.ref or "", commit):
        enqueue_for_pull(db, jobs, "pull_request_check", pull)


def stranded_jobs(s: Services) -> list[str]:
    """Those that any worker can end: the Run was cancelled, or its apply's node is lost."""
    with s.database.read() as db:
        queues = db.execute(sa.select(JobRow.queue).distinct()).scalars().all()
        unserved = [queue for queue in queues if not nodes.first_of_pool(db, pool_of(queue))]
        needless = RunRow.stage.not_in(_NEEDS_ITS_POOL) | RunRow.cancel_requested_at.is_not(None)
        jobs = sa.select(JobRow.id, JobRow.subject_id).join(RunRow, RunRow.id == JobRow.subject_id)
        found = db.execute(jobs.where(JobRow.queue.in_(unserved), needless)).all()
    waiting = s.jobs.waiting_in(unserved) if found else set()
    found = [job for job in found if job.id in waiting]
    for _, run_id in found:
        with s.database.write() as db:
            if (run := runs.lock(db, run_id)).stage == Stage.RUNNING:
                runs.move(db, run, Stage.CANCELLED)  # no worker is left to notice the request
    return [job_id for job_id, _ in found]
