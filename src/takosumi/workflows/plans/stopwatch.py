"""How far a plan has come, and where its time went."""

import time
from contextlib import suppress
from datetime import timedelta

from takosumi.base.database import Session
from takosumi.base.errors import Cancelled
from takosumi.base.ids import now
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import runs
from takosumi.ledger.runs import results
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.refreshes import Refreshes
from takosumi.schemas.runs import RefreshProgress, SlowResource, Timings
from takosumi.workflows import run_lifecycle
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services

_JUST_BEFORE = timedelta(seconds=10)
_TELL_EVERY = 1.0
_NOTICEABLE = 0.05


class Stopwatch:
    """Made as OpenTofu starts."""

    def __init__(self, s: Services, run: RunRow, checkout: Checkout) -> None:
        self._s, self._run, self._checkout = s, run, checkout
        self._refreshes = Refreshes(checkout.folder.events_file)
        self._before = (now() - (run.started_at or run.created_at)).total_seconds()
        self._began = self._ended = time.monotonic()
        self._told, self._next_word = 0, self._began + _TELL_EVERY

    def tell_progress(self) -> None:
        # Only OpenTofu knows how many resources a target stands for.
        if time.monotonic() < self._next_word or runs.plan_options(self._run).target:
            return
        self._refreshes.catch_up()
        total = self._checkout.state.resource_count
        if (done := min(self._refreshes.done, total)) != self._told:
            with suppress(Cancelled, *TRANSIENT), self._s.database.write() as db:
                run = run_lifecycle.require_claimed(self._s, db, self._run.id)
                results.save_progress(db, run, RefreshProgress(done=done, total=total))
            self._told, self._next_word = done, time.monotonic() + _TELL_EVERY

    def stop(self) -> None:
        """OpenTofu has ended."""
        self._ended = time.monotonic()
        self._refreshes.catch_up()

    def _fetch(self, db: Session) -> float | None:
        sync = db.find(RunRow, self._checkout.snapshot.fetched_by_run_id)
        if sync and sync.finished_at and sync.finished_at + _JUST_BEFORE > self._run.created_at:
            return (sync.finished_at - sync.created_at).total_seconds()
        return None

    def timings(self, db: Session, masker: Masker | None) -> Timings:
        """Without a masker, the plan has failed, and the secrets in its addresses are not known."""
        run, scan, tofu = self._run, self._checkout.scan_seconds, self._ended - self._began
        refresh = self._refreshes.seconds
        spent = {
            "fetch": self._fetch(db),
            "queue": ((run.started_at or run.created_at) - run.created_at).total_seconds(),
            "scan": scan,
            "prepare": self._before - scan,
            "refresh": refresh and min(refresh, tofu),
            "plan": tofu - (refresh or 0),
            "checks": time.monotonic() - self._ended if masker else None,
        }
        slowest = [
            SlowResource(address=masker.address(address), seconds=round(min(seconds, tofu), 3))
            for address, seconds in self._refreshes.slowest
            if masker and seconds >= _NOTICEABLE
        ]
        steps = {name: round(max(it, 0.0), 3) for name, it in spent.items() if it is not None}
        return Timings.model_validate(steps | {"slowest": slowest or None})
