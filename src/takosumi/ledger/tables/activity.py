from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.ledger.tables.workspaces import Owned


class ActivityRow(Owned):
    __tablename__ = "activity"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "activity event"

    actor_id: Mapped[str | None] = mapped_column()
    action: Mapped[str] = mapped_column()
    target_type: Mapped[str] = mapped_column()
    target_id: Mapped[str] = mapped_column()
    run_id: Mapped[str | None] = mapped_column()
    facts: Mapped[dict[str, Any]] = mapped_column()  # free-form: each action has its own
