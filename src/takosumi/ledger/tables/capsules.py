from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, Table, partial_index
from takosumi.ledger.tables.documents import Empty, RevisionTarget
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.capsules import CapsuleSettings, CapsuleStatus, SourceRevision
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.schemas.connections import ConnectionField
from takosumi.schemas.freezes import FreezeMark
from takosumi.schemas.installs import InstallDiagnostic, InstallPhase, InstallRequest
from takosumi.schemas.provider_lock import Lock
from takosumi.schemas.selection import Selection

InstallOperation = Literal["install", "revision", "configuration", "re_adoption"]
# How the head of its lane reached a Capsule: by a sync that may start auto-update, by one for a
# person's own plan, or before a rollback that left it behind on purpose.
HeadOrigin = Literal["observed", "fetched", "passed_over"]
# What a producer has for its consumers: a change that is on its way or stuck, which they wait for,
# or one that is left to a person, which they only name.
Hold = Literal["updating", "blocked", "behind"]
LIVE = text("status <> 'destroyed'")
NEEDS_PERSON = text("needs_person")
NEEDS_INDEX = text("needs_index")
TO_RECHECK = text("recheck_at IS NOT NULL")


class ConfigRow(Owned):
    """Its settings and values never change: a Capsule is pointed at a successor instead."""

    __tablename__ = "install_configs"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "InstallConfig"

    name: Mapped[str] = mapped_column()
    compatibility_report_id: Mapped[str] = mapped_column(
        ForeignKey("compatibility_reports.id"), index=True
    )
    variable_contract: Mapped[str] = mapped_column()
    # The Capsule's, when it was given this configuration.
    state_generation: Mapped[int] = mapped_column()
    settings: Mapped[CapsuleSettings] = mapped_column()
    sealed_variables: Mapped[bytes] = mapped_column()
    hidden_variables: Mapped[list[str]] = mapped_column()
    # Of a re-adoption: the one that comes back if this one is discarded.
    fallback_id: Mapped[str | None] = mapped_column()


class CapsuleRow(Owned, Changing):
    __tablename__ = "capsules"
    __table_args__ = (
        Index(None, "workspace_id", "created_at", "id"),
        Index(
            None,
            *("project_id", "name", "environment"),
            unique=True,
            sqlite_where=LIVE,
            postgresql_where=LIVE,
        ),
        Index(None, "workspace_id", "name", "created_at", "id"),
        Index(None, "workspace_id", "status", "name", "id"),
        partial_index(LIVE, "workspace_id", "name", "id"),
        partial_index(LIVE, "workspace_id", "environment", "name", "id"),
        partial_index(NEEDS_PERSON, "workspace_id", "name"),
        partial_index(TO_RECHECK, "recheck_at"),
        partial_index(NEEDS_INDEX, "workspace_id"),
    )
    noun = "Capsule"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str] = mapped_column()
    environment: Mapped[str] = mapped_column()
    status: Mapped[CapsuleStatus] = mapped_column()
    created_by: Mapped[str] = mapped_column()
    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"), index=True)
    # What it follows: the ref and path that it was installed from, until an apply adopts others.
    lane_ref: Mapped[str] = mapped_column()
    lane_path: Mapped[str] = mapped_column()
    install_config_id: Mapped[str] = mapped_column(ForeignKey("install_configs.id"))
    compatibility_report_id: Mapped[str] = mapped_column()
    # Updates are applied in this member's name.
    auto_update_by: Mapped[str | None] = mapped_column()
    is_paused: Mapped[bool] = mapped_column(default=False)  # auto-update
    # The last one that changed resources and succeeded.
    applied_run_id: Mapped[str | None] = mapped_column()
    current_state_generation: Mapped[int] = mapped_column(default=0)
    current_state_version_id: Mapped[str | None] = mapped_column()
    adopted_source_revision: Mapped[SourceRevision | None] = mapped_column()
    output_id: Mapped[str | None] = mapped_column()
    provider_lock: Mapped[Lock] = mapped_column(default=dict)
    applying_run_id: Mapped[str | None] = mapped_column()
    discards: Mapped[int] = mapped_column(default=0)  # of configurations
    # Its configuration's, until it lets go of its resources without destroying them.
    former_state: Mapped[str | None] = mapped_column(index=True)
    # The places that its last deployment read with terraform_remote_state, by how each is named.
    state_reads: Mapped[dict[str, str] | None] = mapped_column()

    status_when_disabled: Mapped[CapsuleStatus | None] = mapped_column()
    freezes: Mapped[list[FreezeMark]] = mapped_column(default=list)  # some may have run out
    needs_index: Mapped[bool] = mapped_column(default=False)  # of its resources

    # What its syncs have found. `same_code` holds snapshots' content ids that are alike for it.
    head_origin: Mapped[HeadOrigin] = mapped_column(default="fetched")
    same_code: Mapped[list[str]] = mapped_column(default=list)
    failed_sync_run_id: Mapped[str | None] = mapped_column()
    run_group_id: Mapped[str | None] = mapped_column()  # the update that is not done with it

    # What the reconciler has concluded.
    condition: Mapped[CapsuleCondition | None] = mapped_column()
    needs_person: Mapped[bool] = mapped_column(default=False)  # and no Run tells of it
    is_announced: Mapped[bool] = mapped_column(default=False)
    hold: Mapped[Hold | None] = mapped_column()
    recheck_at: Mapped[datetime | None] = mapped_column()


class ConnectionUseRow(Table):
    """A Connection that a Capsule's configuration names. It may have been revoked."""

    __tablename__ = "connection_uses"

    connection_id: Mapped[str] = mapped_column(primary_key=True)
    capsule_id: Mapped[str] = mapped_column(ForeignKey("capsules.id"), primary_key=True, index=True)
    fields: Mapped[list[ConnectionField]] = mapped_column()


class FreezeRow(Owned):
    """Kept for the Capsules that are yet to be installed. Those that exist carry its mark."""

    __tablename__ = "freezes"
    __table_args__ = (Index(None, "workspace_id"),)
    noun = "freeze"

    selection: Mapped[Selection] = mapped_column()
    mark: Mapped[FreezeMark] = mapped_column()


class InstallPlanRow(Owned, Changing):
    __tablename__ = "install_plans"
    __table_args__ = (UniqueConstraint("workspace_id", "created_by", "scope", "idempotency_key"),)
    noun = "install plan"

    operation: Mapped[InstallOperation] = mapped_column()
    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    scope: Mapped[str] = mapped_column()
    idempotency_key: Mapped[str] = mapped_column()
    request_digest: Mapped[str] = mapped_column()
    request: Mapped[InstallRequest | RevisionTarget | Empty] = mapped_column()
    sealed_variables: Mapped[bytes | None] = mapped_column()
    phase: Mapped[InstallPhase] = mapped_column()
    generation: Mapped[int] = mapped_column(default=0)
    source_id: Mapped[str | None] = mapped_column()
    source_sync_run_id: Mapped[str | None] = mapped_column()
    source_snapshot_id: Mapped[str | None] = mapped_column()
    install_module_path: Mapped[str | None] = mapped_column()
    compatibility_check_run_id: Mapped[str | None] = mapped_column()
    compatibility_report_id: Mapped[str | None] = mapped_column()
    install_config_id: Mapped[str | None] = mapped_column()
    capsule_id: Mapped[str | None] = mapped_column(index=True)
    plan_run_id: Mapped[str | None] = mapped_column()
    diagnostic: Mapped[InstallDiagnostic | None] = mapped_column()
    completed_at: Mapped[datetime | None] = mapped_column()


class DraftRow(Owned, Changing):
    """A deployment that someone has begun to add in the dashboard. Only they see it."""

    __tablename__ = "install_drafts"
    __table_args__ = (Index(None, "workspace_id", "created_by", "updated_at"),)
    noun = "draft"

    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"))
    sync_run_id: Mapped[str] = mapped_column()
    sealed_answers: Mapped[bytes | None] = mapped_column()
    state_import_id: Mapped[str | None] = mapped_column()
    install_plan_id: Mapped[str | None] = mapped_column()
    plan_run_id: Mapped[str | None] = mapped_column()
