from datetime import datetime
from typing import Literal

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.connections import GitKind, RecipeUse, ScopeHints


class ConnectionRow(Owned, Changing):
    """A plan pins its values by pinning its revision."""

    __tablename__ = "connections"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "Connection"

    provider: Mapped[str] = mapped_column()
    kind: Mapped[GitKind | None] = mapped_column()
    credential_recipe: Mapped[RecipeUse | None] = mapped_column()
    display_name: Mapped[str | None] = mapped_column()
    env_names: Mapped[list[str]] = mapped_column()
    scope_hints: Mapped[ScopeHints | None] = mapped_column()
    sealed_secrets: Mapped[bytes] = mapped_column()
    verified_at: Mapped[datetime | None] = mapped_column()
    expires_at: Mapped[datetime | None] = mapped_column(index=True)
    expiry_told: Mapped[Literal["soon", "past"] | None] = mapped_column()
    rotated_at: Mapped[datetime | None] = mapped_column()
    revision: Mapped[int] = mapped_column(default=0)
    changed_in: Mapped[dict[str, int]] = mapped_column(default=dict)  # each value's last revision


class RevokedConnectionRow(Owned):
    """The name that a Connection had, for what still refers to it."""

    __tablename__ = "revoked_connections"
    noun = "Connection"

    display_name: Mapped[str | None] = mapped_column()
