"""Blobs that wait to be deleted. One that a SourceSnapshot still names is spared in the end."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Unavailable
from takosumi.base.ids import now
from takosumi.ledger.tables.discards import DiscardRow
from takosumi.ledger.tables.sources import HOLDS_FILES, SnapshotRow

# A backup copies the rows first and the blobs later, and must find those that its rows name.
GRACE = timedelta(days=1)


def _is_named(ref: str | sa.SQLColumnExpression[str]) -> sa.ColumnElement[bool]:
    columns = SnapshotRow.archive_ref, SnapshotRow.tree_ref
    return sa.or_(*(sa.exists().where(column == ref, HOLDS_FILES) for column in columns))


def add(db: Session, *refs: str | None) -> None:
    """The grace of a shared blob begins anew with each row that lets go of it."""
    for ref in sorted(filter(None, refs)):
        if not db.update_where(DiscardRow, DiscardRow.id == ref, created_at=now()):
            db.insert_new(DiscardRow, id=ref)


def require_kept(db: Session, ref: str) -> None:
    """Before a new snapshot names a blob whose last snapshot may have expired a moment ago."""
    is_fresh = sa.exists().where(DiscardRow.id == ref, DiscardRow.created_at > now() - GRACE / 2)
    if not db.execute(sa.select(_is_named(ref) | is_fresh)).scalar():
        raise Unavailable("The stored copy of these files was just removed. Try again.")


def due(db: Session, before: datetime, most: int) -> dict[str, bool]:
    """Each ref, and whether a snapshot still names it."""
    query = sa.select(DiscardRow.id, _is_named(DiscardRow.id)).where(DiscardRow.created_at < before)
    rows = db.execute(query.order_by(DiscardRow.created_at).limit(most))
    return {ref: bool(is_named) for ref, is_named in rows}


def forget(db: Session, refs: list[str], before: datetime) -> None:
    """One that was discarded again meanwhile stays on the list."""
    db.delete(DiscardRow, DiscardRow.id.in_(refs), DiscardRow.created_at < before)
