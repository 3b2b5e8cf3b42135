"""Keyset pages: a cursor names the last row, so a page costs the same at any depth."""

import base64
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute

from takosumi.base.database import Session
from takosumi.base.errors import Refusal
from takosumi.base.tables import Record
from takosumi.schemas import codec
from takosumi.schemas.common import Page

R = TypeVar("R", bound=Record)
Paged = TypeVar("Paged", bound=Page)
Query = TypeVar("Query", bound=sa.Select[*tuple[Any, ...]])


@dataclass(frozen=True)
class Window:
    limit: int = 100
    cursor: str | None = None


def every_page(read: Callable[[Window], Paged]) -> Iterator[Paged]:
    yield (found := read(Window(500)))
    while found.next_cursor:
        yield (found := read(Window(500, found.next_cursor)))


def bad_cursor() -> Refusal:
    return Refusal("cursor: not a cursor from this list. Start again without one.", field="cursor")


def pack_cursor(text: bytes) -> str:
    return base64.urlsafe_b64encode(text).decode().rstrip("=")


def unpack_cursor(cursor: str) -> bytes:
    """Raises ValueError."""
    return base64.urlsafe_b64decode(cursor + "==")


def encode_cursor(order: str, key: datetime | int, id: str) -> str:
    return pack_cursor(
        codec.dumps([order, key if isinstance(key, int) else codec.timestamp(key), id])
    )


def decode_cursor(order: str, cursor: str, *, counted: bool = False) -> tuple[datetime | int, str]:
    try:
        _, given, id = codec.loads(unpack_cursor(cursor))
        key = int(given) % 2**63 if counted else datetime.fromisoformat(given)
        if id.isprintable() and encode_cursor(order, key, id) == cursor:
            return key, id
    except (ValueError, TypeError, AttributeError, OverflowError):
        pass
    raise bad_cursor()


class Order:
    def __init__(self, table: type[Record], by: InstrumentedAttribute[Any], descending: bool):
        self.name = f"{table.__tablename__}.{by.key}{'-' if descending else '+'}"
        self._columns, self._descending = (by, table.id), descending
        self._counted = isinstance(by.type, sa.Integer)

    def narrow(self, query: Query, window: Window) -> Query:
        """With one row more than the page, which tells whether another follows."""
        if window.cursor is not None:
            key = sa.tuple_(*self._columns)
            anchor = decode_cursor(self.name, window.cursor, counted=self._counted)
            query = query.where(key < anchor if self._descending else key > anchor)
        order = [column.desc() if self._descending else column for column in self._columns]
        return query.order_by(*order).limit(window.limit + 1)


def page(
    db: Session,
    table: type[R],
    window: Window,
    *where: sa.ColumnElement[bool],
    by: InstrumentedAttribute[Any] | None = None,
    descending: bool = False,
    either: Sequence[sa.ColumnElement[bool]] = (),
) -> tuple[list[R], str | None]:
    """The rows of one page, and the next page's cursor if more remain.

    `either` is an OR of conditions that exclude each other. Each is read from its own stretch of
    an index, where the database would search all rows for a rare one.
    """
    by = table.created_at if by is None else by
    order = Order(table, by, descending)
    query = order.narrow(sa.select(table).where(*where), window)
    if either:
        rows = [row for condition in either for row in db.all(query.where(condition))]
        rows.sort(key=attrgetter(by.key, "id"), reverse=descending)
    else:
        rows = db.all(query)
    if len(rows) <= window.limit:
        return rows, None
    last = rows[window.limit - 1]
    return rows[: window.limit], encode_cursor(order.name, getattr(last, by.key), last.id)
