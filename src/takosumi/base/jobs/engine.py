"""DBOS as a worker uses it. There is one in a process."""

import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dbos import DBOS, DBOSPortableJSONSerializer

from takosumi.base.database import Database
from takosumi.base.jobs import system_url

Work = Callable[[str, str, str], None]  # takes the job's id, its name and its subject's id


@dataclass(frozen=True)
class Queue:
    """DBOS keeps these limits in the database, the same for all workers."""

    slots: int
    poll_seconds: float = 0.25
    one_for_each_key: bool = False


def log_to(handler: logging.Handler) -> None:
    """Without a handler, it makes one with a format of its own."""
    logger = logging.getLogger("dbos")
    logger.handlers, logger.propagate = [handler], False


def _register(name: str, work: Work) -> None:
    """One step, under a name that never changes: a later version recovers it by that name."""

    def body(subject_id: str) -> None:
        work(DBOS.workflow_id or "", name, subject_id)

    def job(subject_id: str) -> None:
        step(subject_id)

    body.__qualname__, job.__qualname__ = f"{name}_step", f"{name}_job"
    step = DBOS.step(name=f"{name}.work")(body)
    DBOS.workflow(name=name, max_recovery_attempts=1_000_000)(job)


def launch(
    database: Database, node_id: str, queues: dict[str, Queue], names: Iterable[str], work: Work
) -> None:
    DBOS(
        config={
            "name": "takosumi",
            "system_database_url": system_url(database),
            "system_database_engine": database.engine,
            # A constant: DBOS leaves jobs of other versions waiting for ever.
            "application_version": "v1",
            "executor_id": node_id,
            "serializer": DBOSPortableJSONSerializer(),
            "use_listen_notify": False,  # no job waits for a message, and it costs a connection
            "log_level": "ERROR",
        }
    )
    for name in names:
        _register(name, work)
    DBOS.listen_queues(list(queues))
    DBOS.launch()
    for name, queue in queues.items():
        DBOS.register_queue(
            name,
            worker_concurrency=queue.slots,
            polling_interval_sec=queue.poll_seconds,
            partition_concurrency=1 if queue.one_for_each_key else None,
        )


def wake(queue: str) -> None:
    DBOS.wake_queue(queue)


def requeue(job_ids: list[str], queue: str | None = None) -> None:
    DBOS.resume_workflows(job_ids, queue_name=queue)


def take_over(node_ids: list[str]) -> int:
    """Returns how many jobs those nodes had."""
    return len(DBOS.recover_workflows(node_ids))


def stop_taking_jobs() -> None:
    """At once, which leaves them to other workers. Those at work go on."""
    patience = {"workflow_completion_timeout_sec": 10**9}
    threading.Thread(target=DBOS.destroy, kwargs=patience, daemon=True).start()
