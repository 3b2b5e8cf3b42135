from datetime import datetime

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Table
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.capsules import SourceRevision
from takosumi.schemas.state import OutputFacts, StateOrigin

_IN_LINE = text("NOT beside")


class StateVersionRow(Owned):
    __tablename__ = "state_versions"
    __table_args__ = (
        Index(None, "capsule_id", "created_at", "id"),
        Index(
            None,
            *("capsule_id", "generation"),
            unique=True,
            sqlite_where=_IN_LINE,
            postgresql_where=_IN_LINE,
        ),
    )
    noun = "StateVersion"

    capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"))
    environment: Mapped[str] = mapped_column()
    generation: Mapped[int] = mapped_column()
    origin: Mapped[StateOrigin] = mapped_column()
    partial: Mapped[bool] = mapped_column()
    beside: Mapped[bool] = mapped_column()
    created_by_run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    source_snapshot_id: Mapped[str | None] = mapped_column(
        ForeignKey("source_snapshots.id"), index=True
    )
    adopted_source_revision: Mapped[SourceRevision | None] = mapped_column()
    blob_ref: Mapped[str] = mapped_column()
    files_ref: Mapped[str | None] = mapped_column()  # what applies have left in the checkout
    digest: Mapped[str] = mapped_column()
    size_bytes: Mapped[int] = mapped_column()
    lineage: Mapped[str] = mapped_column()
    serial: Mapped[int] = mapped_column()
    resource_count: Mapped[int] = mapped_column()
    # The `for_each` keys that hold a secret.
    sealed_secret_keys: Mapped[bytes | None] = mapped_column()
    sealed_secrets: Mapped[bytes | None] = mapped_column()  # those that it holds without a mark


class StateImportRow(Owned):
    __tablename__ = "state_imports"
    noun = "state import"

    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    document: Mapped[StoredState] = mapped_column()
    expires_at: Mapped[datetime] = mapped_column()


class OutputRow(Owned):
    __tablename__ = "outputs"
    noun = "Output"

    capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"), index=True)
    state_generation: Mapped[int] = mapped_column()
    state_version_id: Mapped[str] = mapped_column(ForeignKey("state_versions.id"))
    output_digest: Mapped[str] = mapped_column()
    sealed_values: Mapped[bytes] = mapped_column()
    facts: Mapped[dict[str, OutputFacts]] = mapped_column()  # of every root output
    # JSON Pointers to the values that an unfinished apply has changed since.
    outdated: Mapped[list[str] | None] = mapped_column()


class ResourceRow(Table):
    """A resource of a Capsule's current state. Its address is masked, and it has no values."""

    __tablename__ = "resources"
    __table_args__ = (
        Index(None, "workspace_id", "type", "capsule_id", "key"),
        Index(None, "workspace_id", "provider_name", "capsule_id", "key"),
    )

    workspace_id: Mapped[str] = mapped_column(primary_key=True)
    capsule_id: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)  # the address, made short and unique
    address: Mapped[str] = mapped_column()
    folded: Mapped[str] = mapped_column()  # the address in lower case, which SQLite cannot make
    type: Mapped[str] = mapped_column()
    module: Mapped[str] = mapped_column()
    provider_source: Mapped[str] = mapped_column()
    provider_name: Mapped[str] = mapped_column()
    is_tainted: Mapped[bool] = mapped_column()


class ResourceTermRow(Table):
    """An ending of a word in a Capsule's addresses, so that any part of a word is a prefix here."""

    __tablename__ = "resource_terms"
    __table_args__ = (Index(None, "workspace_id", "term", "capsule_id"),)

    capsule_id: Mapped[str] = mapped_column(primary_key=True)
    term: Mapped[bytes] = mapped_column(primary_key=True)  # both databases order bytes alike
    workspace_id: Mapped[str] = mapped_column()
