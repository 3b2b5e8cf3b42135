"""Which job is next: one at a time for each key, and one from each Workspace in turn.

DBOS's partitioned queues pick a partition at random, so a Workspace with a thousand Capsules would
get a thousand times another's share, and their order ends at the queue, which a pool is. So jobs
wait in this table, and DBOS is given only the first of each key, with its turn as the priority.
"""

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.database import Session
from takosumi.base.ids import new_id
from takosumi.base.jobs.dbos_table import is_open, workflow_status
from takosumi.base.tables import Record

_LAST_TURN = 2**31 - 1  # DBOS's lowest priority


class JobRow(Record):
    """A job that has not ended. DBOS knows it by the same id, once it is first of its key."""

    __tablename__ = "jobs"
    __table_args__ = (
        sa.Index(None, "key", "place"),
        sa.Index(None, "queue", "workspace_id", "turn"),
    )
    noun = "job"

    queue: Mapped[str] = mapped_column()
    name: Mapped[str] = mapped_column()
    subject_id: Mapped[str] = mapped_column(index=True)
    workspace_id: Mapped[str] = mapped_column()
    key: Mapped[str] = mapped_column()
    place: Mapped[int] = mapped_column(default=0)  # among its key's. Machines' clocks differ.
    first_of: Mapped[str | None] = mapped_column(unique=True)  # its key, when it is first
    turn: Mapped[int] = mapped_column(default=0)


def _next_turn(db: Session, queue: str, workspace_id: str) -> int:
    """After the turn that is being served, and after the Workspace's own. It begins anew at 1."""
    known = workflow_status(db)
    waits = (known.c.queue_name == queue, known.c.status == "ENQUEUED", is_open(known))
    served = sa.select(sa.func.min(known.c.priority)).where(*waits)
    status = sa.select(known.c.status).where(known.c.workflow_uuid == JobRow.id).scalar_subquery()
    own = sa.select(JobRow.turn).filter_by(queue=queue, workspace_id=workspace_id)
    own = own.where(status == "ENQUEUED").order_by(JobRow.turn.desc()).limit(1)
    found = db.execute(sa.select(served.scalar_subquery(), own.scalar_subquery())).one()
    return min(max(int(turn or 0) for turn in found) + 1, _LAST_TURN)


def add(
    db: Session, queue: str, name: str, subject_id: str, *, key: str, workspace_id: str
) -> JobRow:
    first = sa.select(JobRow).filter_by(first_of=key).with_for_update(read=True, key_share=True)
    last = sa.select(sa.func.max(JobRow.place)).filter_by(key=key).scalar_subquery()
    while True:
        # The lock keeps the first from ending before it can see this one.
        is_first = db.first(first) is None
        if row := db.insert_new(
            JobRow,
            id=new_id("job"),
            queue=queue,
            name=name,
            subject_id=subject_id,
            workspace_id=workspace_id,
            key=key,
            place=0 if is_first else last + 1,
            first_of=key if is_first else None,
            turn=_next_turn(db, queue, workspace_id) if is_first else 0,
        ):
            return row


def remove(db: Session, job_id: str) -> JobRow | None:
    """Returns the job that is now first of the key."""
    gone = sa.delete(JobRow).filter_by(id=job_id).returning(JobRow.first_of)
    if (key := db.execute(gone).scalar()) is None:
        return None
    row = db.first(sa.select(JobRow).filter_by(key=key).order_by(JobRow.place, JobRow.id))
    if row is None:
        return None
    return db.update(JobRow, row.id, first_of=key, turn=_next_turn(db, row.queue, row.workspace_id))


def shut_out(db: Session, queue: str, spare: str, held: set[str], slots: int) -> str | None:
    """If the jobs `held` fill a worker's slots: the next of a Workspace that has none at work."""
    known = workflow_status(db)
    joined = sa.select(JobRow.id).join(known, known.c.workflow_uuid == JobRow.id)
    joined = joined.where(is_open(known), JobRow.queue == queue)
    mine, is_spare = JobRow.id.in_(held), known.c.queue_name == spare
    if db.count(joined.where(mine, ~is_spare)) < slots or db.count(joined.where(is_spare)):
        return None
    served = joined.with_only_columns(JobRow.workspace_id).where(known.c.status == "PENDING")
    waiting = joined.where(JobRow.workspace_id.not_in(list(db.execute(served).scalars())))
    return db.execute(waiting.order_by(JobRow.turn).limit(1)).scalar()


def last_subject(db: Session, key: str) -> str | None:
    row = db.first(sa.select(JobRow).filter_by(key=key).order_by(JobRow.place.desc()))
    return row.subject_id if row else None


def clear(db: Session) -> None:
    """For a restored ledger, whose jobs DBOS no longer has."""
    db.delete(JobRow)


def is_held_by(db: Session, job_id: str, node_id: str) -> bool:
    known = workflow_status(db)
    held = known.c.workflow_uuid == job_id, known.c.executor_id == node_id
    return db.execute(sa.select(known.c.status).where(*held)).scalar() == "PENDING"


def abandoned(db: Session) -> list[str]:
    """Jobs that hold up their key although DBOS is done with them."""
    known = workflow_status(db)
    live = sa.exists().where(known.c.workflow_uuid == JobRow.id, is_open(known))
    query = sa.select(JobRow.id).where(JobRow.first_of.is_not(None), ~live)
    return list(db.execute(query).scalars())
