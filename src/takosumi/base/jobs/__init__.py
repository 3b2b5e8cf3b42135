"""Enqueueing jobs by name, in the caller's transaction. Only this package knows of DBOS."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal, cast

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from takosumi.base.database import Database, Session
from takosumi.base.ids import new_id
from takosumi.base.jobs import fair_queue
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.base.settings import DEFAULT_POOL


def queue_of(pool: str) -> str:
    """A pool's plans and applies. The default pool also serves "sources" and "outbound"."""
    return "runs" if pool == DEFAULT_POOL else f"runs.{pool}"


def spare_of(queue: str) -> str:
    """One more slot on each worker, for a Workspace that others have shut out."""
    return f"{queue}+spare"


def pool_of(queue: str) -> str:
    return queue.partition(".")[2] or DEFAULT_POOL


def system_url(database: Database) -> str:
    return database.engine.url.render_as_string(hide_password=False)


def migrate_queue(database: Database) -> None:
    """On PostgreSQL, DBOS takes an advisory lock of its own."""
    DBOS.migrate(system_url(database))


class Jobs:
    def __init__(self, database: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=database.engine, serializer=DBOSPortableJSONSerializer()
        )
        # A worker in this process sets it, so that a job starts without waiting for a poll.
        self.wake: Callable[[str], None] = lambda queue: None

    def enqueue_ordered(
        self, db: Session, queue: str, job: str, subject_id: str, *, key: str, workspace_id: str
    ) -> None:
        """Jobs with one key run one at a time, in order, whatever their queues.

        Workspaces take turns. The only argument is an id.
        """
        row = fair_queue.add(db, queue, job, subject_id, key=key, workspace_id=workspace_id)
        if row.first_of:
            self._release(db, row)

    def finish(self, db: Session, job_id: str) -> None:
        """Lets the next job of its key begin."""
        if row := fair_queue.remove(db, job_id):
            self._release(db, row)

    def requeue(self, db: Session, job_id: str) -> None:
        """A job that DBOS is done with keeps its place, under an id that DBOS does not know."""
        id = new_id("job")
        if db.update_where(JobRow, JobRow.id == job_id, id=id):
            self._release(db, db.get(JobRow, id))

    def _release(self, db: Session, row: JobRow) -> None:
        self._hand_over(db, row.queue, row.name, row.subject_id, row.id, {"priority": row.turn})

    def running(self) -> dict[str, str | None]:
        """The node of each job that has begun and not ended."""
        jobs = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {job.workflow_id: job.executor_id for job in jobs}

    def waiting_in(self, queues: list[str]) -> set[str]:
        jobs = self._client.list_workflows(
            status="ENQUEUED", queue_name=queues, load_input=False, load_output=False
        )
        return {job.workflow_id for job in jobs}

    def forget(self, ended_before: datetime, most: int) -> int:
        """Deletes the records of finished jobs, and returns how many."""
        ended = self._client.list_workflows(
            status=["SUCCESS", "ERROR", "CANCELLED"],
            end_time=ended_before.isoformat(),  # of their creation, which bounds the scan
            completed_before=ended_before.isoformat(),
            limit=most,
            load_input=False,
            load_output=False,
        )
        if ended:
            self._client.delete_workflows([job.workflow_id for job in ended])
        return len(ended)

    def enqueue(
        self,
        db: Session,
        queue: Literal["outbound"],
        job: str,
        subject_id: str,
        *,
        key: str,
        delay: float = 0,
    ) -> None:
        """For calls to other services. Those with one key are made one at a time, in order.

        For its `delay`, in seconds, a job takes no slot and holds up no other of its key.
        """
        options: dict[str, Any] = {"queue_partition_key": key}
        if delay > 0:
            options["delay_seconds"] = delay
        self._hand_over(db, queue, job, subject_id, new_id("job"), options)

    def _hand_over(
        self, db: Session, queue: str, job: str, subject_id: str, id: str, rest: dict[str, Any]
    ) -> None:
        options = {"workflow_name": job, "queue_name": queue, "workflow_id": id} | rest
        self._client.enqueue_in_transaction(
            db.connection, cast(EnqueueOptions, options), subject_id
        )
        db.after_commit.append(lambda: self.wake(queue))

    def copy_from(self, db: Session, old: "Jobs") -> int:
        """Another database's open jobs, once its tables are copied. Returns how many."""
        ordered = db.all(sa.select(JobRow).order_by(JobRow.id))
        for row in ordered:
            if row.first_of:
                self._release(db, row)
        calls = old._client.list_workflows(
            status=["DELAYED", "ENQUEUED", "PENDING"], queue_name="outbound"
        )
        for call in calls:
            (subject_id,) = cast(Any, call.input)["args"]
            delay = (call.delay_until_epoch_ms or 0) / 1000 - time.time()
            key = call.queue_partition_key or subject_id
            self.enqueue(db, "outbound", call.name, subject_id, key=key, delay=delay)
        return len(ordered) + len(calls)
