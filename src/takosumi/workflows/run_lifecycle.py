"""What every job does around its own work: claim the Run, log, notice a cancel, record failure."""

import time
from collections.abc import Callable

from takosumi.base.database import Session
from takosumi.base.errors import Cancelled, Failure, Refusal
from takosumi.base.ids import now
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import runs
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.runner.masking import Masker
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine
from takosumi.workflows.notifications import events
from takosumi.workflows.services import Services

EXPECTED = (Failure, Refusal, Cancelled)
_CANCEL_POLL = 0.2


def claim(s: Services, db: Session, run_id: str) -> RunRow | None:
    """For work that is safe to repeat. None if there is nothing left to do."""
    run = runs.lock(db, run_id)
    if run.stage == Stage.QUEUED:
        run = runs.move(db, run, Stage.RUNNING)
    return runs.assign(db, run, s.node_id) if run.stage == Stage.RUNNING else None


def require_claimed(s: Services, db: Session, run_id: str) -> RunRow:
    """Raises Cancelled if it was cancelled, or taken over while this worker stalled."""
    run = runs.lock(db, run_id)
    if run.cancel_requested_at or (run.stage, run.node_id) != (Stage.RUNNING, s.node_id):
        raise Cancelled
    return run


def log_message(s: Services, db: Session, run: RunRow, message: str) -> None:
    line = LogLine(
        at=now(), phase="apply" if run.applied_by else "plan", level="info", message=message
    )
    logs.append(db, s.vault, run, [line])


class CancelWatch:
    """Cheap enough to call in a tight loop."""

    def __init__(self, s: Services, run_id: str) -> None:
        self._s, self._run_id = s, run_id
        self._next_look, self._cancelled = 0.0, False

    def __call__(self) -> bool:
        if not self._cancelled and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _CANCEL_POLL
            try:
                with self._s.database.read() as db:
                    run = db.get(RunRow, self._run_id)
            except TRANSIENT:
                return False  # an outage is no reason to stop
            # An apply that was given up for lost must not go on behind everyone's back.
            is_given_up = run.apply_started_at is not None and run.stage != Stage.APPLYING
            self._cancelled = run.cancel_requested_at is not None or is_given_up
        return self._cancelled


def diagnostics_of(error: Failure | Refusal) -> list[Diagnostic]:
    if isinstance(error, Failure):
        return error.diagnostics
    return [Diagnostic(code=error.reason, message=error.message)]


def fail_or_cancel(
    s: Services,
    run_id: str,
    error: Failure | Refusal | Cancelled,
    masker: Masker | None = None,
    *,
    planning: bool = False,
    then: Callable[[Session, RunRow], None] = lambda db, run: None,
) -> None:
    """End a Run that changed nothing. An apply that has begun is never ended this way.

    `then` joins the transaction of a failure.
    """
    with s.database.write() as db:
        run = runs.lock(db, run_id)
        if planning and run.applied_by:
            return  # another worker made the plan while this one stalled
        unclaimed = run.stage in (Stage.QUEUED, Stage.APPLY_QUEUED)
        if not unclaimed and (run.stage, run.node_id) != (Stage.RUNNING, s.node_id):
            return
        if isinstance(error, Cancelled) or run.cancel_requested_at:
            runs.move(db, run, Stage.CANCELLED)
            return
        failure = Failure(list(map((masker or Masker()).diagnostic, diagnostics_of(error))))
        logs.add_diagnostics(db, s.vault, run, failure.diagnostics)
        code = failure.code or f"{runs.phase_of(run)}_failed"
        run = runs.fail(db, run, code, str(failure))
        events.run_failed(db, s, run)
        then(db, run)


def may_start(s: Services, run_id: str) -> bool:
    """Not if the apply was cancelled, or given up for lost, between its claim and now."""
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
    return run.stage == Stage.APPLYING and run.cancel_requested_at is None
