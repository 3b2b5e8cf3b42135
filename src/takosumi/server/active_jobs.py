"""The jobs that this worker has in hand."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from takosumi.base.locks import KeyedLocks


class ActiveJobs:
    def __init__(self) -> None:
        # With when each began. A worker that stalled may be given a job twice.
        self._held: list[tuple[str, str, float]] = []
        self._locks = KeyedLocks()

    @contextmanager
    def on(self, job_id: str, subject_id: str) -> Iterator[None]:
        """One job at a time for a Run, which has one folder. A job that waits is in hand too."""
        self._held.append(entry := (job_id, subject_id, time.monotonic()))
        try:
            with self._locks.of(subject_id if subject_id.startswith("run_") else job_id):
                yield
        finally:
            self._held.remove(entry)

    def held_for(self, seconds: float) -> set[str]:
        latest = time.monotonic() - seconds
        return {job_id for job_id, _, began in self._held.copy() if began <= latest}

    @property
    def jobs(self) -> set[str]:
        return {job_id for job_id, _, _ in self._held.copy()}

    @property
    def subjects(self) -> set[str]:
        return {subject_id for _, subject_id, _ in self._held.copy()}
