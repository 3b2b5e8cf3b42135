from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.backups import Artifact


class BackupRow(Owned):
    __tablename__ = "backups"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "backup"

    capsule_id: Mapped[str | None] = mapped_column()
    environment: Mapped[str | None] = mapped_column()
    ref: Mapped[str] = mapped_column()
    digest: Mapped[str] = mapped_column()
    size_bytes: Mapped[int] = mapped_column()
    state_archive: Mapped[Artifact | None] = mapped_column()
    created_by_run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
