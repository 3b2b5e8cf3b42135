"""The delivery log: each notification, from its event to its last attempt."""

from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import new_id, now
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.notifications import PENDING, ChannelRow, NotificationRow
from takosumi.schemas.notifications import Event, Notification, NotificationPage

RETENTION = timedelta(days=30)
MOST_PENDING = 1000


def add(db: Session, channel: ChannelRow, event: Event) -> NotificationRow:
    waiting = sa.select(NotificationRow.channel_id).filter_by(channel_id=channel.id).where(PENDING)
    is_full = db.count(waiting) >= MOST_PENDING and event.type != "channel.tested"
    row = db.insert(
        NotificationRow,
        id=new_id("msg"),
        workspace_id=channel.workspace_id,
        channel_id=channel.id,
        channel_name=channel.name,
        event=event,
        status="pending",
        next_attempt_at=now(),
    )
    return finish(db, row, "dropped", "Too many others were waiting.") if is_full else row


def lock_pending(db: Session, id: str) -> NotificationRow | None:
    row = db.find(NotificationRow, id, lock=True)
    return row if row and row.status == "pending" else None


def record_attempt(db: Session, row: NotificationRow, detail: str) -> NotificationRow:
    return db.update(NotificationRow, row.id, attempts=row.attempts + 1, detail=detail)


def schedule_retry(db: Session, row: NotificationRow, seconds: float) -> None:
    db.publish(row.workspace_id)
    db.update(NotificationRow, row.id, next_attempt_at=now() + timedelta(seconds=seconds))


def finish(
    db: Session, row: NotificationRow, status: Literal["delivered", "failed", "dropped"], why: str
) -> NotificationRow:
    db.publish(row.workspace_id)
    return db.update(NotificationRow, row.id, status=status, detail=why, next_attempt_at=None)


def reopen(db: Session, row: NotificationRow) -> NotificationRow:
    """Its attempts stay counted, so one that has used them all gets one more."""
    return db.update(NotificationRow, row.id, status="pending", detail=None, next_attempt_at=now())


def drop_pending(db: Session, why: str) -> None:
    pending = NotificationRow.status == "pending"
    db.update_where(NotificationRow, pending, status="dropped", detail=why, next_attempt_at=None)


def prune(db: Session) -> None:
    db.delete(NotificationRow, NotificationRow.created_at < now() - RETENTION)


def get(db: Session, caller: Caller, id: str) -> Notification:
    return Notification.of(access.load(db, caller, Action.READ, NotificationRow, id))


def list_notifications(
    db: Session, caller: Caller, workspace_id: str, window: Window, channel_id: str | None = None
) -> NotificationPage:
    access.require(db, caller, Action.READ, workspace_id)
    where = [NotificationRow.workspace_id == workspace_id]
    if channel_id is not None:
        where.append(NotificationRow.channel_id == channel_id)
    rows, cursor = page(db, NotificationRow, window, *where, descending=True)
    return NotificationPage(notifications=list(map(Notification.of, rows)), next_cursor=cursor)
