"""The jobs that this worker has in hand."""

from collections.abc import Iterator
from contextlib import contextmanager

from takosumi.base.locks import KeyedLocks


class ActiveJobs:
    def __init__(self) -> None:
        self._held: list[tuple[str, str]] = []  # a worker that stalled may be given a job twice
        self._locks = KeyedLocks()

    @contextmanager
    def on(self, job_id: str, subject_id: str) -> Iterator[None]:
        """One job at a time for a Run, which has one folder. A job that waits is in hand too."""
        self._held.append((job_id, subject_id))
        try:
            with self._locks.of(subject_id if subject_id.startswith("run_") else job_id):
                yield
        finally:
            self._held.remove((job_id, subject_id))

    @property
    def jobs(self) -> set[str]:
        return {job_id for job_id, _ in self._held.copy()}

    @property
    def subjects(self) -> set[str]:
        return {subject_id for _, subject_id in self._held.copy()}
