from datetime import datetime

from sqlalchemy import Index, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import partial_index
from takosumi.ledger.tables.workspaces import Owned

WATCHED = text("watched_by IS NOT NULL")


class ScheduleRow(Owned):
    """When a Capsule is next checked for drift. Its id is its Capsule's."""

    __tablename__ = "drift_schedules"
    __table_args__ = (
        Index(None, "workspace_id", "due_at", "id"),
        partial_index(WATCHED, "watched_by"),
    )
    noun = "drift schedule"

    every_hours: Mapped[int] = mapped_column()
    due_at: Mapped[datetime] = mapped_column(index=True)
    run_id: Mapped[str | None] = mapped_column()
    # The node that started that check, until it has seen it end.
    watched_by: Mapped[str | None] = mapped_column()
