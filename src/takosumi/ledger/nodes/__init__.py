"""Workers' leases. A node is one data folder, and the worker that uses it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.jobs import pool_of
from takosumi.base.jobs.fair_queue import JobRow
from takosumi.ledger.tables.nodes import NodeRow, ProcessRow

_OUR_CLOCK = sa.bindparam("clock", callable_=now, type_=NodeRow.lease_ends_at.type)
_SERVERS_CLOCK = sa.func.statement_timestamp(type_=NodeRow.lease_ends_at.type)
_JOBS_OF = sa.select(JobRow).filter_by(subject_id=sa.bindparam("subject"))
_FIRST_JOB = sa.select(JobRow).filter_by(first_of=sa.bindparam("key"))


def _clock(db: Session) -> sa.ColumnElement[datetime]:
    """The database's, since the machines' own may differ."""
    return _OUR_CLOCK if db.connection.dialect.name == "sqlite" else _SERVERS_CLOCK


def _in(db: Session, seconds: int) -> datetime:
    moment: datetime = db.execute(sa.select(_clock(db))).scalar_one()
    return moment + timedelta(seconds=seconds)


def renew(
    db: Session, node_id: str, seconds: int, pools: Iterable[str], *, was_away: bool = False
) -> None:
    """A node that is new, or back, first gives the others a whole lease."""
    ends, served, own = _in(db, seconds), sorted(pools), NodeRow.id == node_id
    if was_away or not is_live(db, node_id):
        db.update_where(NodeRow, own, judges_from=ends)
    if not db.update_where(NodeRow, own, lease_ends_at=ends, pools=served):
        db.insert(NodeRow, id=node_id, lease_ends_at=ends, pools=served, judges_from=ends)


def is_live(db: Session, node_id: str | None, *where: sa.ColumnElement[bool]) -> bool:
    query = sa.select(NodeRow).where(NodeRow.id == node_id, NodeRow.lease_ends_at > _clock(db))
    return db.first(query.where(*where)) is not None


def may_judge(db: Session, node_id: str) -> bool:
    return is_live(db, node_id, NodeRow.judges_from <= _clock(db))


def note_process(
    db: Session, id: str, node_id: str, seconds: int, key_ids: list[str], *, reads_key_file: bool
) -> None:
    db.delete(ProcessRow, ProcessRow.id == id)
    db.insert(
        ProcessRow,
        id=id,
        node_id=node_id,
        alive_until=_in(db, seconds),
        key_ids=key_ids,
        reads_key_file=reads_key_file,
    )


def end_process(db: Session, id: str) -> None:
    db.delete(ProcessRow, (ProcessRow.id == id) | (ProcessRow.alive_until <= _clock(db)))


def processes(db: Session) -> list[ProcessRow]:
    query = sa.select(ProcessRow).where(ProcessRow.alive_until > _clock(db))
    return db.all(query.order_by(ProcessRow.id))


def is_known(db: Session, node_id: str | None) -> bool:
    """Until a worker gives it up. A lease also runs out while the database is away."""
    return db.find(NodeRow, node_id) is not None


def live(db: Session) -> list[NodeRow]:
    return db.all(sa.select(NodeRow).where(NodeRow.lease_ends_at > _clock(db)))


@cache
def _first_of_pool(pool: str, clock: sa.ColumnElement[datetime]) -> sa.Executable:
    serves = sa.cast(NodeRow.pools, sa.Text).contains(f'"{pool}"', autoescape=True)
    return sa.select(sa.func.min(NodeRow.id)).where(NodeRow.lease_ends_at > clock, serves)


def first_of_pool(db: Session, pool: str) -> str | None:
    return db.execute(_first_of_pool(pool, _clock(db))).scalar()


def missing_pool(db: Session, run_id: str) -> str | None:
    """A pool without a worker that holds up the Run: its own, or that of the Run ahead of it."""
    for job in db.all(_JOBS_OF, subject=run_id):
        first = [] if job.first_of else db.all(_FIRST_JOB, key=job.key)
        for pool in dict.fromkeys(pool_of(row.queue) for row in (job, *first)):
            if first_of_pool(db, pool) is None:
                return pool
    return None


def lapsed(db: Session) -> list[str]:
    query = sa.select(NodeRow.id).where(NodeRow.lease_ends_at <= _clock(db))
    return list(db.execute(query).scalars())


def forget(db: Session, node_ids: list[str]) -> None:
    db.delete(NodeRow, NodeRow.id.in_(node_ids), NodeRow.lease_ends_at <= _clock(db))


def forget_all(db: Session) -> None:
    db.delete(NodeRow)
    db.delete(ProcessRow)
