from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, Record, partial_index
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.blueprints import Blueprint
from takosumi.schemas.interfaces import (
    BindingPhase,
    Condition,
    Delivery,
    InterfacePhase,
    InterfaceSpec,
    MaterializedFrom,
    Provenance,
)

OwnerKind = Literal["Workspace", "Capsule"]
SubjectKind = Literal["Principal", "ServiceAccount", "Capsule"]

_NOT_RETIRED, _NOT_REVOKED = text("phase <> 'Retired'"), text("phase <> 'Revoked'")
OPENS = text("""phase = 'Ready' AND replace(permissions, '"ui.open"', '') <> permissions""")


class InterfaceRow(Owned, Changing):
    __tablename__ = "interfaces"
    __table_args__ = (
        Index(None, "workspace_id", "created_at", "id"),
        Index(
            None,
            "owner_id",
            "name",
            unique=True,
            sqlite_where=_NOT_RETIRED,
            postgresql_where=_NOT_RETIRED,
        ),
    )
    noun = "Interface"

    name: Mapped[str] = mapped_column()
    owner_kind: Mapped[OwnerKind] = mapped_column()
    owner_id: Mapped[str] = mapped_column()
    generation: Mapped[int] = mapped_column()
    labels: Mapped[dict[str, str] | None] = mapped_column()
    blueprint_key: Mapped[str | None] = mapped_column()
    spec: Mapped[InterfaceSpec] = mapped_column()
    type: Mapped[str] = mapped_column()
    version: Mapped[str] = mapped_column()
    # Those whose changes it follows, with spaces between.
    capsule_ids: Mapped[str] = mapped_column()

    phase: Mapped[InterfacePhase] = mapped_column(default="Pending")
    observed_generation: Mapped[int] = mapped_column(default=0)
    resolved_revision: Mapped[int] = mapped_column(default=0)
    # Free-form: the values of Outputs and literals.
    resolved_inputs: Mapped[dict[str, Any] | None] = mapped_column()
    provenance: Mapped[dict[str, Provenance] | None] = mapped_column()
    resource_uri: Mapped[str | None] = mapped_column()
    fits_profile: Mapped[bool] = mapped_column(default=False)
    conditions: Mapped[list[Condition]] = mapped_column(default=list)


class BindingRow(Owned, Changing):
    __tablename__ = "interface_bindings"
    __table_args__ = (
        Index(None, "interface_id", "created_at", "id"),
        Index(
            None,
            *("subject_id", "subject_kind", "interface_id"),
            unique=True,
            sqlite_where=_NOT_REVOKED,
            postgresql_where=_NOT_REVOKED,
        ),
        partial_index(OPENS, "workspace_id", "subject_id", "subject_kind", "id"),
    )
    noun = "InterfaceBinding"

    interface_id: Mapped[str] = mapped_column(ForeignKey("interfaces.id"))
    subject_kind: Mapped[SubjectKind] = mapped_column()
    subject_id: Mapped[str] = mapped_column()
    permissions: Mapped[list[str]] = mapped_column()
    delivery: Mapped[Delivery] = mapped_column()
    generation: Mapped[int] = mapped_column(default=1)
    materialized_from: Mapped[MaterializedFrom | None] = mapped_column()
    consumer_capsule_id: Mapped[str | None] = mapped_column(index=True)
    number: Mapped[int] = mapped_column()  # its place among its Interface's and subject's
    revoked_by: Mapped[str | None] = mapped_column()  # a person, whose word no automation overrides

    phase: Mapped[BindingPhase] = mapped_column(default="Pending")
    observed_interface_revision: Mapped[int] = mapped_column(default=0)
    conditions: Mapped[list[Condition]] = mapped_column(default=list)


class IntentRow(Owned, Changing):
    """A blueprint as it was last applied, and why it has no Interface if it has none."""

    __tablename__ = "interface_intents"
    __table_args__ = (
        UniqueConstraint("capsule_id", "blueprint_key"),
        Index(None, "workspace_id", "code"),
    )
    noun = "Interface intent"

    capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"))
    blueprint_key: Mapped[str] = mapped_column()
    blueprint: Mapped[Blueprint] = mapped_column()
    attempts: Mapped[int] = mapped_column(default=0)
    code: Mapped[str | None] = mapped_column()
    message: Mapped[str | None] = mapped_column()


class HostProofRow(Owned):
    __tablename__ = "host_proofs"
    __table_args__ = (UniqueConstraint("owner_id", "host"),)
    noun = "host proof"

    owner_id: Mapped[str] = mapped_column()
    host: Mapped[str] = mapped_column()
    granted: Mapped[bool] = mapped_column(default=False)
    proved_at: Mapped[datetime | None] = mapped_column()
    check_at: Mapped[datetime] = mapped_column(index=True)


class ClaimRow(Record):
    """Its id stands for a resource URI, so that one Interface at most is its audience."""

    __tablename__ = "resource_claims"
    noun = "claim"

    interface_id: Mapped[str] = mapped_column(ForeignKey("interfaces.id"), index=True)


class InterfaceTokenRow(Record):
    """Its id is the token's digest."""

    __tablename__ = "interface_tokens"
    noun = "Interface token"

    binding_id: Mapped[str] = mapped_column(ForeignKey("interface_bindings.id"), index=True)
    permission: Mapped[str] = mapped_column()
    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    member_changed_at: Mapped[datetime] = mapped_column()
    grant_id: Mapped[str] = mapped_column()
    client_id: Mapped[str] = mapped_column()
    scopes: Mapped[list[str]] = mapped_column()  # of the sign-in that asked for it
    expires_at: Mapped[datetime] = mapped_column(index=True)
