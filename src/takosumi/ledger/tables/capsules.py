from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, partial_index
from takosumi.ledger.tables.workspaces import Owned

LIVE = text("status <> 'destroyed'")


class ConfigRow(Owned):
    """Its settings and values never change: a Capsule is pointed at a successor instead."""

    __tablename__ = "install_configs"
    __table_args__ = (Index(None, "workspace_id", "created_at", "id"),)
    noun = "InstallConfig"

    name: Mapped[str]
    compatibility_report_id: Mapped[str] = mapped_column(ForeignKey("compatibility_reports.id"))
    variable_contract: Mapped[str]
    state_generation: Mapped[int]  # the Capsule's, when it was given this configuration
    settings: Mapped[dict[str, Any]]
    sealed_variables: Mapped[bytes]
    hidden_variables: Mapped[list[Any]]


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
    )
    noun = "Capsule"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str]
    environment: Mapped[str]
    status: Mapped[str]
    created_by: Mapped[str]
    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"), index=True)
    # What it follows: the ref and path that it was installed from, until an apply adopts others.
    lane_ref: Mapped[str]
    lane_path: Mapped[str]
    install_config_id: Mapped[str] = mapped_column(ForeignKey("install_configs.id"))
    compatibility_report_id: Mapped[str]
    auto_update_by: Mapped[str | None]  # updates are applied in this member's name
    applied_run_id: Mapped[str | None]  # the last one that changed resources and succeeded
    current_state_generation: Mapped[int] = mapped_column(default=0)
    current_state_version_id: Mapped[str | None]
    adopted_source_revision: Mapped[dict[str, Any] | None]
    output_id: Mapped[str | None]
    provider_lock: Mapped[dict[str, Any]] = mapped_column(default=dict)
    applying_run_id: Mapped[str | None]


class InstallPlanRow(Owned, Changing):
    __tablename__ = "install_plans"
    __table_args__ = (UniqueConstraint("workspace_id", "created_by", "scope", "idempotency_key"),)
    noun = "install plan"

    operation: Mapped[str]
    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    scope: Mapped[str]
    idempotency_key: Mapped[str]
    request_digest: Mapped[str]
    request: Mapped[dict[str, Any]]
    sealed_variables: Mapped[bytes | None]
    phase: Mapped[str]
    generation: Mapped[int] = mapped_column(default=0)
    source_id: Mapped[str | None]
    source_sync_run_id: Mapped[str | None]
    source_snapshot_id: Mapped[str | None]
    install_module_path: Mapped[str | None]
    compatibility_check_run_id: Mapped[str | None]
    compatibility_report_id: Mapped[str | None]
    install_config_id: Mapped[str | None]
    capsule_id: Mapped[str | None] = mapped_column(index=True)
    plan_run_id: Mapped[str | None]
    diagnostic: Mapped[dict[str, Any] | None]
    completed_at: Mapped[datetime | None]


class DraftRow(Owned, Changing):
    """A deployment that someone has begun to add in the dashboard. Only they see it."""

    __tablename__ = "install_drafts"
    __table_args__ = (Index(None, "workspace_id", "created_by", "updated_at"),)
    noun = "draft"

    created_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    source_id: Mapped[str] = mapped_column(ForeignKey("sources.id"))
    sync_run_id: Mapped[str]
    sealed_answers: Mapped[bytes | None]
    state_import_id: Mapped[str | None]
    install_plan_id: Mapped[str | None]
    plan_run_id: Mapped[str | None]
