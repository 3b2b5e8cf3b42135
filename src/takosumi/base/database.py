"""SQLite or PostgreSQL behind one small interface."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from takosumi.base.errors import SetupError
from takosumi.base.pubsub import PubSub
from takosumi.base.tables import Record, Table

P = ParamSpec("P")  # a table's columns
R = TypeVar("R", bound=Table)
Identified = TypeVar("Identified", bound=Record)
T = TypeVar("T")


@cache
def _by_id(table: type[Record], lock: bool) -> sa.Executable:
    """Building a statement costs more than SQLite takes to answer it."""
    query = sa.select(table.__table__).where(table.__table__.c.id == sa.bindparam("id"))
    # FOR NO KEY UPDATE: rows that merely refer to this one can still be inserted.
    return query.with_for_update(key_share=True) if lock else query


@cache
def _inserting(table: sa.Table) -> sa.Insert:
    return table.insert().returning(table)


@cache
def _updating(table: sa.Table) -> sa.Update:
    return table.update().where(table.c.id == sa.bindparam("updated_row")).returning(table)


def _table_of(row_class: Callable[..., Table]) -> sa.Table:
    return cast(sa.Table, cast(type[Table], row_class).__table__)


class Session:
    """One connection. Inside `Database.write` it is also one transaction."""

    def __init__(self, connection: sa.Connection, pubsub: PubSub) -> None:
        self.connection = connection
        self.after_commit: list[Callable[[], object]] = []
        self.changed: set[str] = set()  # the ids that `Database.before_commit` must look at
        self._pubsub = pubsub

    def execute(
        self, statement: sa.Executable, /, **parameters: Any
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def all(self, query: sa.Select[T], /, **parameters: Any) -> list[T]:
        """A query that every Run makes often is built once, with parameters."""
        return cast(list[T], self.execute(query, **parameters).all())

    def first(self, query: sa.Select[T]) -> T | None:
        return cast(T | None, self.execute(query.limit(1)).first())

    def count(self, query: sa.Select[*tuple[Any, ...]]) -> int:
        total = sa.select(sa.func.count()).select_from(query.subquery())
        return int(self.execute(total).scalar_one())

    def find(
        self, table: type[Identified], id: str | None, *, lock: bool = False
    ) -> Identified | None:
        if id is None:
            return None
        return cast(Identified | None, self.execute(_by_id(table, lock), id=id).first())

    def get(self, table: type[Identified], id: str | None, *, lock: bool = False) -> Identified:
        """A row that another row refers to, so it must exist."""
        row = self.find(table, id, lock=lock)
        if row is None:
            raise LookupError(f"{table.noun} {id} is missing")
        return row

    def insert(self, table: Callable[P, R], /, *_: P.args, **values: P.kwargs) -> R:
        return cast(R, self._write_one(_inserting(_table_of(table)), values))

    def add(self, *rows: Table) -> None:
        """Inserts rows of one table, each built as `SomeRow(column=value, …)`."""
        if rows:
            target = _table_of(type(rows[0]))
            values = [{k: v for k, v in vars(row).items() if k in target.c} for row in rows]
            self.connection.execute(target.insert(), values)

    def insert_new(self, table: Callable[P, R], /, *_: P.args, **values: P.kwargs) -> R | None:
        """None if a unique key is taken, also by a transaction that is still open."""
        target = _table_of(table)
        dialect = sqlite if self.connection.dialect.name == "sqlite" else postgresql
        statement = dialect.insert(target).values(values).on_conflict_do_nothing()
        return cast(R | None, self.execute(statement.returning(target)).first())

    def update(self, table: Callable[P, R], row_id: str, /, *_: P.args, **values: P.kwargs) -> R:
        statement = _updating(_table_of(table))
        return cast(R, self._write_one(statement, values | {"updated_row": row_id}))

    def _write_one(self, statement: sa.Insert | sa.Update, values: dict[str, Any]) -> object:
        """Only a value that the database computes needs a new statement."""
        computed = {k: v for k, v in values.items() if isinstance(v, sa.SQLColumnExpression)}
        plain = {k: v for k, v in values.items() if k not in computed}
        return self.execute(statement.values(computed) if computed else statement, **plain).one()

    def update_where(
        self,
        table: Callable[P, Table],
        where: sa.ColumnElement[bool],
        /,
        *_: P.args,
        **values: P.kwargs,
    ) -> int:
        """Returns how many rows matched."""
        return self.execute(_table_of(table).update().where(where).values(values)).rowcount

    def delete(self, table: type[Table], *where: sa.ColumnElement[bool]) -> int:
        return self.execute(sa.delete(table).where(*where)).rowcount

    def publish(self, topic: str) -> None:
        self.after_commit.append(lambda: self._pubsub.publish(topic))


class Database:
    def __init__(self, url: str) -> None:
        try:
            self.engine = _engine(url)
        except (ValueError, TypeError, ArgumentError):  # their text may quote the password
            raise _bad_url() from None
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.pubsub = PubSub()
        # The reconciler, in a process that has one. It runs if the transaction marked an id.
        self.before_commit: Callable[[Session], None] = lambda db: None
        self._thread = threading.local()

    def keep_connection(self) -> None:
        """This thread's reads never wait for the pool again. For the event loop, on SQLite."""
        if not hasattr(self._thread, "session"):
            session = self._thread.session = Session(self.engine.connect(), self.pubsub)
            weakref.finalize(session, session.connection.close)  # when the thread ends

    def read(self) -> AbstractContextManager[Session]:
        kept: Session | None = getattr(self._thread, "session", None)
        if kept is None:
            return self._read()
        if kept.connection.invalidated:
            kept.connection.rollback()  # it connects anew
        return nullcontext(kept)

    @contextmanager
    def _read(self) -> Iterator[Session]:
        with self.engine.connect() as connection:
            yield Session(connection, self.pubsub)

    @contextmanager
    def write(self) -> Iterator[Session]:
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # SQLite has no row locks. Its one write lock, taken up front, stands in for them.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            session = Session(connection, self.pubsub)
            yield session
            if session.changed:
                self.before_commit(session)
        for action in session.after_commit:
            action()

    def checkpoint(self) -> None:
        """Before a process exits without closing: SQLite's newest commits lie beside its file."""
        if self.is_sqlite:
            with self._read() as db:
                db.connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")


def cause_of(error: DBAPIError) -> str:
    """The driver's first line. The later ones may quote a row."""
    return str(error.orig).partition("\n")[0]


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path)).render_as_string()


def _bad_url() -> SetupError:
    return SetupError(
        "TAKOSUMI_DATABASE_URL must be postgresql://USER:PASSWORD@HOST:PORT/NAME or "
        "sqlite:///FILE. Percent-encode any @, : or / in the password."
    )


def _engine(url: str) -> sa.Engine:
    scheme, _, rest = url.partition("://")
    # hide_parameters keeps stored values out of error messages.
    options: dict[str, Any] = {"pool_size": 10, "max_overflow": 50, "hide_parameters": True}
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        if "@" in (sa.make_url(url).host or ""):  # the rest of a password, which errors would show
            raise _bad_url()
        return sa.create_engine(
            f"postgresql+psycopg://{rest}",
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
            **options,
        )
    if scheme != "sqlite":
        raise _bad_url()
    if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
        raise SetupError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Takosumi needs 3.35 or later. "
            "Use a newer Python build, or set TAKOSUMI_DATABASE_URL to a PostgreSQL database."
        )
    engine = sa.create_engine(url, connect_args={"timeout": 30}, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = "IMMEDIATE"
        connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine
