"""The worker: the engine runs the jobs, and plain threads keep the node's lease and sweep."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from takosumi.base.errors import SetupError
from takosumi.base.jobs import engine, fair_queue, queue_of, spare_of
from takosumi.base.retry import TRANSIENT, safe_summary
from takosumi.base.settings import DEFAULT_POOL, Settings
from takosumi.ledger import runs
from takosumi.server.active_jobs import ActiveJobs
from takosumi.server.cluster import require_known_pools
from takosumi.server.lease import Lease
from takosumi.workflows import reconciler
from takosumi.workflows.apply.job import applying_here, commit_stray_checkpoints
from takosumi.workflows.connections import expiry
from takosumi.workflows.interfaces import proofs
from takosumi.workflows.jobs import JOBS, run_to_completion
from takosumi.workflows.maintenance.sweep import sweep
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services
from takosumi.workflows.updates import drift_schedule
from takosumi.workflows.updates.observe import sync_due_sources

log = structlog.get_logger()
_SWEEP_EVERY = 60
_LOOK_EVERY = 10
_STUCK_SECONDS = 3
Chore = Callable[[], None]


def _is_container_main() -> bool:
    """Then our exit ends the container, and the supervisors with it."""
    marked = "KUBERNETES_SERVICE_HOST" in os.environ or any(
        Path(name).exists() for name in ("/.dockerenv", "/run/.containerenv")
    )
    return os.getpid() == 1 or (os.getppid() == 1 and marked)


def _queues(settings: Settings) -> dict[str, engine.Queue]:
    """Each has its own slots."""
    queues = dict.fromkeys(map(queue_of, settings.pools), engine.Queue(settings.concurrent_runs))
    queues |= dict.fromkeys(map(spare_of, list(queues)), engine.Queue(slots=1, poll_seconds=2))
    if DEFAULT_POOL in settings.pools:
        queues["sources"] = engine.Queue(slots=8)
        queues["outbound"] = engine.Queue(slots=4, poll_seconds=1, one_for_each_key=True)
    return queues


class Worker:
    def __init__(self, s: Services) -> None:
        require_known_pools(s.settings)
        self._s = s
        self._lock = FileLock(s.settings.data_dir / "worker.lock", thread_local=False)
        self._busy = ActiveJobs()
        self._unattended: set[str] = set()
        self._queues, self._lease = _queues(s.settings), Lease(s)
        self._draining = threading.Event()
        mode = s.settings.on_stop
        self._interrupts = mode == "interrupt" or (mode == "auto" and _is_container_main())

    def start(self) -> None:
        s = self._s
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            raise SetupError(
                f"Another Takosumi is working in {s.settings.data_dir}. "
                "Stop it, or give this one its own TAKOSUMI_DATA_DIR."
            ) from None
        self._lease.renew()
        engine.launch(s.database, s.node_id, self._queues, JOBS, self._work)
        s.jobs.wake = self._wake
        renewal = s.settings.lease_seconds / 4
        self._repeat(self._lease.renew, renewal)
        self._repeat(self._unless_draining(self._lease.take_over_lost_jobs), min(renewal, 10))
        self._repeat(self._unless_draining(self._pick_up_dropped_work), _LOOK_EVERY)
        self._repeat(lambda: sweep(s, records=self._lease.leads), _SWEEP_EVERY)
        self._repeat(lambda: drift_schedule.check_due(s), _LOOK_EVERY / 2)
        self._repeat(self._if_leading(self._free_stuck_jobs), min(renewal, _LOOK_EVERY / 2))
        self._repeat(self._if_leading(lambda: expiry.tell_due(s)), _LOOK_EVERY)
        self._repeat(self._if_leading(lambda: proofs.check_due(s)), _LOOK_EVERY)
        self._repeat(self._if_leading(lambda: reconciler.recheck_due(s)), _LOOK_EVERY / 2)
        self._repeat(
            self._if_leading(lambda: commit_stray_checkpoints(s)), min(renewal, _LOOK_EVERY)
        )
        self._repeat(self._unless_draining(self._lend_spare_slots), 1)
        observe_every = min(s.settings.auto_sync_seconds / 4, 15)
        self._repeat(self._if_leading(lambda: sync_due_sources(s)), observe_every)

    def _unless_draining(self, chore: Chore) -> Chore:
        return lambda: None if self._draining.is_set() else chore()

    def _if_leading(self, chore: Chore) -> Chore:
        """For what one worker can do for all. It must be safe when two do it."""
        return self._unless_draining(lambda: chore() if self._lease.leads else None)

    def _wake(self, queue: str) -> None:
        if queue in self._queues and not self._draining.is_set():
            engine.wake(queue)

    def _work(self, job_id: str, name: str, subject_id: str) -> None:
        with self._busy.on(job_id, subject_id):
            if not self._draining.is_set():
                run_to_completion(self._s, job_id, name, subject_id)
                return
        threading.Event().wait()  # it stays pending, and the next start takes it up

    def _free_stuck_jobs(self) -> None:
        if stranded := dispatch.stranded_jobs(self._s):
            engine.requeue(stranded, queue_of(DEFAULT_POOL))
        with self._s.database.read() as db:
            abandoned = fair_queue.abandoned(db)
        for job_id in abandoned:
            log.warning("The queue lost a job, which will be tried again", job_id=job_id)
            with self._s.database.write() as db:
                self._s.jobs.requeue(db, job_id)

    def _lend_spare_slots(self) -> None:
        """While no slot turns over, a Workspace that has none gets the pool's spare one."""
        slots, held = self._s.settings.concurrent_runs, self._busy.held_for(_STUCK_SECONDS)
        if len(held) < slots:
            return
        with self._s.database.read() as db:
            queues = map(queue_of, self._s.settings.pools)
            found = {
                queue: fair_queue.shut_out(db, queue, spare_of(queue), held, slots)
                for queue in queues
            }
        for queue, job_id in found.items():
            if job_id:
                engine.requeue([job_id], spare_of(queue))
                engine.wake(spare_of(queue))

    def _repeat(self, chore: Chore, seconds: float) -> None:
        def loop() -> None:
            while True:
                try:
                    chore()
                except Exception as error:
                    log.warning(
                        "Housekeeping failed and will be tried again", error=safe_summary(error)
                    )
                time.sleep(seconds)

        threading.Thread(target=loop, daemon=True).start()

    def _pick_up_dropped_work(self) -> None:
        # After a restart an apply's job may go to another node, which can only wait for this one.
        for run_id in set(applying_here(self._s)) - self._busy.subjects:
            threading.Thread(target=self._work, args=(run_id, "apply", run_id), daemon=True).start()
        # The engine leaves a job pending, and its Capsule blocked, if SQLite's disk is full as it
        # notes the job's start or end. Seen idle twice, a job is not merely about to begin.
        mine = {job for job, node in self._s.jobs.running().items() if node == self._s.node_id}
        idle = mine - self._busy.jobs
        if dropped := idle & self._unattended:
            engine.requeue(sorted(dropped))
        self._unattended = idle - dropped

    def drain(self, hurry: threading.Event) -> None:
        """Take no new job and let those at work end. The process must exit afterwards."""
        settings = self._s.settings
        self._draining.set()
        engine.stop_taking_jobs()
        if subjects := self._busy.subjects:
            log.info(f"Waiting up to {settings.drain_seconds} s for {len(subjects)} job(s)")
        self._wait(settings.drain_seconds, hurry)
        if self._busy.jobs and self._interrupts:
            log.info("Interrupting OpenTofu, so that its state is saved")
            self._s.interrupting.set()
            # Also directly: a job that waits for the database is not following its folder.
            for subject_id in self._busy.subjects:
                self._s.job_folder(subject_id).request_stop("shutdown")
            grace = max(profile.stop_grace_seconds for profile in settings.runner_profiles.values())
            self._wait(grace + 30, threading.Event())
        if self._busy.jobs:
            with suppress(*TRANSIENT), self._s.database.write() as db:
                runs.leave_attempts(db, self._s.process_id)
            log.info("Leaving now. An apply carries on, and the next start records its result")
        else:
            self._lease.give_up()

    def _wait(self, seconds: float, hurry: threading.Event) -> None:
        deadline = time.monotonic() + seconds
        while self._busy.jobs and time.monotonic() < deadline and not hurry.wait(0.05):
            pass
