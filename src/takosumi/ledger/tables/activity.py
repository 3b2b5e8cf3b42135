from typing import Any

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record
from takosumi.ledger.tables.workspaces import Owned


class ActivityRow(Owned):
    __tablename__ = "activity"
    __table_args__ = (
        Index(None, "workspace_id", "created_at", "id"),
        *(
            Index(None, "workspace_id", column, "created_at", "id")
            for column in ("actor_id", "capsule_id", "action")
        ),
    )
    noun = "activity event"

    actor_id: Mapped[str | None] = mapped_column()
    action: Mapped[str] = mapped_column()
    target_type: Mapped[str] = mapped_column()
    target_id: Mapped[str] = mapped_column()
    capsule_id: Mapped[str | None] = mapped_column()
    run_id: Mapped[str | None] = mapped_column()
    facts: Mapped[dict[str, Any]] = mapped_column()  # free-form: each action has its own


class AccountEventRow(Record):
    """What belongs to no Workspace: sign-ins, credentials and operators' commands."""

    __tablename__ = "account_events"
    __table_args__ = (
        Index(None, "created_at", "id"),
        Index(None, "account_id", "created_at", "id"),
    )
    noun = "account event"

    actor_id: Mapped[str | None] = mapped_column()
    action: Mapped[str] = mapped_column()
    account_id: Mapped[str | None] = mapped_column()
    facts: Mapped[dict[str, str]] = mapped_column()
