"""A worker's lease, and what it does about those of others. The engine notices no death."""

from contextlib import suppress

import structlog

from takosumi.base.jobs import engine
from takosumi.base.retry import TRANSIENT
from takosumi.base.settings import DEFAULT_POOL
from takosumi.ledger import nodes
from takosumi.workflows.apply.job import applying_here
from takosumi.workflows.services import Services

log = structlog.get_logger()


class Lease:
    def __init__(self, s: Services) -> None:
        self._s, self._seconds = s, s.settings.lease_seconds
        self._was_away = True
        self.leads = False  # the oldest live node of the default pool does

    def renew(self) -> None:
        s, was_away, self._was_away = self._s, self._was_away, True
        with s.database.write() as db:
            nodes.renew(db, s.node_id, self._seconds, s.settings.pools, was_away=was_away)
            self.leads = nodes.first_of_pool(db, DEFAULT_POOL) == s.node_id
        self._was_away = False

    def give_up(self) -> None:
        """On leaving with nothing at work, so that nobody waits for the lease to run out."""
        with suppress(*TRANSIENT):
            if not applying_here(self._s):
                self._seconds = 0
                self.renew()

    def take_over_lost_jobs(self) -> None:
        s = self._s
        try:
            # One that was given up can come back, take a job and be gone before it renews.
            unknown = set(filter(None, s.jobs.running().values())) if self.leads else set()
            with s.database.read() as db:
                may_judge = nodes.may_judge(db, s.node_id)
                unknown -= {node.id for node in nodes.live(db)} if unknown else set()
                lost = sorted({*nodes.lapsed(db), *unknown} - {s.node_id})
        except Exception:
            self._was_away = True  # the others could not renew theirs either
            raise
        if lost and may_judge and not self._was_away:
            if jobs := engine.take_over(lost):
                log.warning(f"Taking over {jobs} job(s) of silent nodes", nodes=lost)
            with s.database.write() as db:
                nodes.forget(db, lost)
