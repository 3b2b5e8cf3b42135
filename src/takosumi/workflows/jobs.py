"""The jobs that can be enqueued by name, and how each survives an error."""

from collections.abc import Callable
from dataclasses import dataclass

import structlog
from tenacity import RetryCallState, Retrying, retry, retry_if_exception_type, wait_exponential

from takosumi.base.errors import Cancelled, Failure, Refusal
from takosumi.base.jobs import fair_queue
from takosumi.base.retry import TRANSIENT, is_transient, safe_summary
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.workflows import reconciler, run_lifecycle
from takosumi.workflows.apply.job import run_apply
from takosumi.workflows.notifications import deliver
from takosumi.workflows.plans.planning import run_plan
from takosumi.workflows.pull_requests import fetch, outdated, publish
from takosumi.workflows.services import Services
from takosumi.workflows.updates import lanes
from takosumi.workflows.updates.sync import run_sync

log = structlog.get_logger()
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Job:
    """Its functions take the id of its subject: a Run, or any other record."""

    work: Callable[[Services, str], None]
    # Records an error that waiting will not mend. If it raises, the job starts over.
    give_up: Callable[[Services, str, Exception], None]
    # Whether to go on waiting for storage, which holds a slot of the queue.
    is_wanted: Callable[[Services, str], bool] = lambda s, subject_id: True


def _is_not_cancelled(s: Services, run_id: str) -> bool:
    return not run_lifecycle.CancelWatch(s, run_id)()


def _expected(error: Exception, run_id: str) -> Failure | Refusal | Cancelled:
    if isinstance(error, run_lifecycle.EXPECTED):
        return error
    log.exception("A job failed")
    message = f"The server failed ({safe_summary(error)}). Its log has more on Run {run_id}."
    return Failure.of("internal_error", message)


def _fail_run(s: Services, run_id: str, error: Exception) -> None:
    run_lifecycle.fail_or_cancel(s, run_id, _expected(error, run_id), planning=True)


def _fail_sync(s: Services, run_id: str, error: Exception) -> None:
    run_lifecycle.fail_or_cancel(s, run_id, _expected(error, run_id), then=lanes.record_failure)


def _has_begun(s: Services, run_id: str) -> bool:
    with s.database.read() as db:
        return db.get(RunRow, run_id).apply_started_at is not None


def _fail_apply(s: Services, run_id: str, error: Exception) -> None:
    if not _has_begun(s, run_id):
        run_lifecycle.fail_or_cancel(s, run_id, _expected(error, run_id))
    if _has_begun(s, run_id):  # read again: a worker that stalled may just have begun
        raise error  # there may be state to collect, so this is never given up


def _plan_and_publish(s: Services, run_id: str) -> None:
    run_plan(s, run_id)
    publish.after_plan(s, run_id)


def _fail_and_publish(s: Services, run_id: str, error: Exception) -> None:
    _fail_run(s, run_id, error)
    publish.after_plan(s, run_id)


# Queued jobs outlive an upgrade, so a name stays here for good and keeps its argument.
JOBS: dict[str, Job] = {
    "sync": Job(run_sync, _fail_sync, _is_not_cancelled),
    "plan": Job(run_plan, _fail_run, _is_not_cancelled),
    "apply": Job(run_apply, _fail_apply, _is_not_cancelled),
    "reconcile": Job(reconciler.reconcile, reconciler.give_up),
    "notify": Job(deliver.deliver, deliver.give_up),
    "pull_request": Job(publish.refresh_and_publish, publish.retry_or_give_up),
    "pull_request_check": Job(outdated.check, outdated.give_up),
    "pull_request_fetch": Job(fetch.fetch_and_plan, fetch.give_up),
    "pull_request_plan": Job(_plan_and_publish, _fail_and_publish, _is_not_cancelled),
}


def run_to_completion(s: Services, job_id: str, name: str, subject_id: str) -> None:
    """Runs a job until it can end, which lets the next of its key begin."""
    run_job(s, name, subject_id)
    while not _leave(s, job_id, subject_id):
        run_job(s, name, subject_id)


@retry(wait=wait_exponential(0.25, max=5), retry=retry_if_exception_type(TRANSIENT))
def _leave(s: Services, job_id: str, subject_id: str) -> bool:
    with s.database.write() as db:
        if not fair_queue.is_held_by(db, job_id, s.node_id):
            return True  # its new holder ends it
        run = db.find(RunRow, subject_id)
        if run and run.stage == Stage.RUNNING and run.node_id != s.node_id:
            # Our claim failed, or a worker that stalled took the Run back. Left to that node,
            # it would have no job, and nobody would end it if the node is lost.
            run_lifecycle.claim(s, db, run.id)
            return False
        s.jobs.finish(db, job_id)
        return True


def run_job(s: Services, name: str, subject_id: str) -> None:
    """Every job can be entered again, so an outage is handled as a crash is: by starting over."""

    def complain(attempt: RetryCallState) -> None:
        error = safe_summary(attempt.outcome and attempt.outcome.exception())
        log.warning("A job failed and will be tried again", error=error)

    subject = {"run_id" if subject_id.startswith("run_") else "subject": subject_id}
    with structlog.contextvars.bound_contextvars(job=name, **subject):
        for attempt in Retrying(wait=wait_exponential(0.25, max=5), before_sleep=complain):
            with attempt:
                state = attempt.retry_state
                _attempt(s, JOBS[name], subject_id, patient=state.idle_for < _PATIENCE_SECONDS)


def _attempt(s: Services, job: Job, subject_id: str, *, patient: bool) -> None:
    try:
        job.work(s, subject_id)
    except Exception as error:
        if is_transient(error) and patient and job.is_wanted(s, subject_id):
            raise
        job.give_up(s, subject_id, error)
