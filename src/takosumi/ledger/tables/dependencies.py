from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.ledger.tables.documents import DependencyPin
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.dependencies import DependencyMode, OutputMapping, SharedOutput, Visibility


class DependencyRow(Owned):
    """It belongs to the consumer's Workspace."""

    __tablename__ = "dependencies"
    __table_args__ = (Index(None, "workspace_id"),)
    noun = "Dependency"

    producer_capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"), index=True)
    consumer_capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"), index=True)
    mode: Mapped[DependencyMode] = mapped_column()
    visibility: Mapped[Visibility] = mapped_column()
    outputs: Mapped[dict[str, OutputMapping]] = mapped_column()
    # Set if it is for blocks that name this place. Without `sensitive` it follows from the code.
    former_state: Mapped[str | None] = mapped_column()
    sensitive: Mapped[bool | None] = mapped_column()
    # Set once the producer is renamed: the consumer's code goes on using the first name.
    state_variable: Mapped[str | None] = mapped_column()


class DependencySnapshotRow(Owned):
    """Which Outputs one Run was planned on. It holds no values."""

    __tablename__ = "dependency_snapshots"
    noun = "dependency snapshot"

    pins: Mapped[list[DependencyPin]] = mapped_column()


class ShareRow(Owned):
    """It belongs to the giving Workspace."""

    __tablename__ = "output_shares"
    __table_args__ = (Index(None, "workspace_id"),)
    noun = "OutputShare"

    to_workspace_id: Mapped[str] = mapped_column(ForeignKey("workspaces.id"), index=True)
    producer_capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"))
    outputs: Mapped[list[SharedOutput]] = mapped_column()
    accepted_at: Mapped[datetime | None] = mapped_column()
    revoked_at: Mapped[datetime | None] = mapped_column()
