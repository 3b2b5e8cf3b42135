from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.connections import GitKind, RecipeUse, ScopeHints


class ConnectionRow(Owned, Changing):
    """Its values never change, so a plan pins them by pinning its id."""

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
    expires_at: Mapped[datetime | None] = mapped_column()
