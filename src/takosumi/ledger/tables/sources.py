from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.ids import now
from takosumi.base.tables import Changing, partial_index
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.modules import CompatibilityFacts
from takosumi.schemas.proposals import ManifestStatus
from takosumi.schemas.sources import SourceStatus

HOLDS_FILES = text("NOT files_removed")
MAY_EXPIRE = text("recheck_at IS NOT NULL")


class SourceRow(Owned, Changing):
    __tablename__ = "sources"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "Source"

    name: Mapped[str] = mapped_column()
    url: Mapped[str] = mapped_column()
    default_ref: Mapped[str] = mapped_column()
    default_path: Mapped[str] = mapped_column()
    auth_connection_id: Mapped[str | None] = mapped_column(index=True)
    status: Mapped[SourceStatus] = mapped_column()
    auto_sync: Mapped[bool] = mapped_column()
    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    # An operator chose the address, and not an app in their name.
    by_operator: Mapped[bool] = mapped_column()
    sealed_hook_secret: Mapped[bytes] = mapped_column()
    observed_at: Mapped[datetime | None] = mapped_column()
    removed_at: Mapped[datetime | None] = mapped_column()  # it stays for old Runs to refer to


class DeliveryRow(Owned):
    """A webhook call that has been taken, so that its repetition starts nothing."""

    __tablename__ = "source_deliveries"
    noun = "delivery"

    run_ids: Mapped[list[str]] = mapped_column()


class SnapshotRow(Owned):
    """Those of one Workspace share their blobs where the content is equal."""

    __tablename__ = "source_snapshots"
    __table_args__ = (
        Index(None, "source_id", "number", "id"),
        Index(None, "source_id", "ref", "path", "number"),
        partial_index(HOLDS_FILES, "workspace_id", "archive_digest", "created_at"),
        partial_index(HOLDS_FILES, "archive_ref"),
        partial_index(HOLDS_FILES, "tree_ref"),
        partial_index(MAY_EXPIRE, "created_at"),
    )
    noun = "SourceSnapshot"

    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"))
    number: Mapped[int] = mapped_column()  # its place among its Source's. A clock can step back.
    url: Mapped[str] = mapped_column()
    ref: Mapped[str] = mapped_column()
    path: Mapped[str] = mapped_column()
    resolved_commit: Mapped[str] = mapped_column()
    commit_subject: Mapped[str] = mapped_column()
    archive_ref: Mapped[str] = mapped_column()
    archive_digest: Mapped[str] = mapped_column()
    archive_size_bytes: Mapped[int] = mapped_column()
    tree_ref: Mapped[str] = mapped_column()
    repository_manifest: Mapped[ManifestStatus] = mapped_column()  # the tree holds the document
    is_private: Mapped[bool] = mapped_column()  # it was fetched with a credential
    fetched_by_run_id: Mapped[str] = mapped_column()
    is_trial: Mapped[bool] = mapped_column(default=False)  # then nothing deploys it
    files_removed: Mapped[bool] = mapped_column(default=False)  # the row stays for Runs to name
    # Retention leaves it alone until then. None once its files are removed, or kept for good.
    recheck_at: Mapped[datetime | None] = mapped_column(default=now)


class ScanRow(Owned):
    """A cache. It is per Workspace because it derives from repository code."""

    __tablename__ = "module_scans"
    __table_args__ = (UniqueConstraint("workspace_id", "inputs_digest"),)
    noun = "scan"

    inputs_digest: Mapped[str] = mapped_column()
    # Free-form: its shape is that of the scanner's version, which the digest includes.
    result: Mapped[dict[str, Any]] = mapped_column()


class ReportRow(Owned):
    __tablename__ = "compatibility_reports"
    noun = "compatibility report"

    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"))
    source_snapshot_id: Mapped[str] = mapped_column(ForeignKey("source_snapshots.id"), index=True)
    capsule_id: Mapped[str | None] = mapped_column()
    run_id: Mapped[str] = mapped_column()
    module_path: Mapped[str] = mapped_column()
    facts: Mapped[CompatibilityFacts] = mapped_column()
