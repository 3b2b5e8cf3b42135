from datetime import datetime
from typing import Literal

from sqlalchemy import Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, partial_index
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.notifications import ChannelKind, Event, EventType

PENDING = text("status = 'pending'")
FAILED = text("status = 'failed'")


class ChannelRow(Owned, Changing):
    __tablename__ = "notification_channels"
    __table_args__ = (UniqueConstraint("workspace_id", "name"),)
    noun = "notification channel"

    name: Mapped[str] = mapped_column()
    kind: Mapped[ChannelKind] = mapped_column()
    service: Mapped[str] = mapped_column()
    events: Mapped[list[EventType]] = mapped_column()
    environments: Mapped[list[str] | None] = mapped_column()
    enabled: Mapped[bool] = mapped_column(default=True)
    by_operator: Mapped[bool] = mapped_column()  # who gave the address
    sealed_secrets: Mapped[bytes] = mapped_column()


class NotificationRow(Owned, Changing):
    """One event on its way to one channel."""

    __tablename__ = "notification_log"  # DBOS has a table called notifications
    __table_args__ = (
        Index(None, "workspace_id", "created_at", "id"),
        Index(None, "channel_id", "created_at", "id"),
        Index(None, "created_at"),
        partial_index(PENDING, "channel_id"),
        partial_index(FAILED, "updated_at"),
    )
    noun = "notification"

    # No foreign key: removing a channel must not fail a Run's commit.
    channel_id: Mapped[str] = mapped_column()
    channel_name: Mapped[str] = mapped_column()
    event: Mapped[Event] = mapped_column()
    status: Mapped[Literal["pending", "delivered", "failed", "dropped"]] = mapped_column()
    attempts: Mapped[int] = mapped_column(default=0)
    detail: Mapped[str | None] = mapped_column()
    next_attempt_at: Mapped[datetime | None] = mapped_column()
