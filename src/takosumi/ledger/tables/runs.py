from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Changing, Record, Table, partial_index
from takosumi.ledger.tables.documents import (
    Empty,
    Fingerprints,
    PlannedOutputs,
    PolicyFacts,
    RunOptions,
)
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.builds import LifecycleAction
from takosumi.schemas.groups import GroupType
from takosumi.schemas.provider_lock import Lock
from takosumi.schemas.rules import Finding, PolicyStatus, Review
from takosumi.schemas.runs import (
    ApplyExpected,
    ChangeCounts,
    EarlierReview,
    Phase,
    PlanResource,
    Preview,
    ProviderResolution,
    PullRequestRef,
    RefreshProgress,
    Summary,
    Timings,
    UnsettledResource,
)

# What each does is in `ledger.runs.kinds`.
Kind = Literal[
    "source_sync",
    "compatibility_check",
    "plan",
    "drift_check",
    "trial",
    "backup",
    "restore",
    "state_edit",
]
Alert = Literal["failure", "drift"]

TO_REVIEW = text("(stage = 'awaiting_approval' OR (stage = 'planned' AND has_changes))")
UNSETTLED = text("needs_acknowledgement")
ALERTING = text("alert IS NOT NULL")
AT_WORK = text("stage IN ('queued', 'running', 'apply_queued', 'applying')")
HOLDS_CHECKPOINT = text("checkpoint_ref IS NOT NULL")
HOLDS_LOG = text("NOT log_pruned")
HOLDS_PLAN = text("plan_digest IS NOT NULL AND NOT plan_pruned")


class Stage(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    PLANNED = "planned"
    APPLY_QUEUED = "apply_queued"
    APPLYING = "applying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


class RunGroupRow(Owned):
    __tablename__ = "run_groups"
    noun = "RunGroup"

    type: Mapped[GroupType] = mapped_column()
    created_by: Mapped[str] = mapped_column()
    layers: Mapped[list[list[str]]] = mapped_column()  # Capsule ids, producers first
    upgrade_providers: Mapped[bool] = mapped_column(default=False)


class RunRow(Owned, Changing):
    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "workspace_id", "created_at", "id"),
        Index(None, "workspace_id", "stage", "created_at", "id"),
        Index(None, "workspace_id", "kind", "created_at", "id"),
        Index(None, "capsule_id", "number", "id"),
        Index(None, "capsule_id", "stage"),
        Index(None, "capsule_id", "needs_acknowledgement"),
        Index(None, "source_id", "stage"),
        Index(None, "run_group_id", "capsule_id"),
        partial_index(TO_REVIEW, "workspace_id", "planned_at"),
        partial_index(UNSETTLED, "workspace_id", "id"),
        partial_index(ALERTING, "workspace_id", "alert", "id"),
        partial_index(ALERTING, "capsule_id", "alert"),
        partial_index(AT_WORK, "stage"),
        partial_index(HOLDS_CHECKPOINT, "checkpoint_ref"),
        partial_index(HOLDS_LOG, "finished_at"),
        partial_index(HOLDS_PLAN, "finished_at", "id"),
    )
    noun = "Run"

    kind: Mapped[Kind] = mapped_column()
    stage: Mapped[Stage] = mapped_column()
    created_by: Mapped[str] = mapped_column()
    options: Mapped[RunOptions] = mapped_column(default=Empty())
    node_id: Mapped[str | None] = mapped_column()
    # The process that is making its plan, and how many have died at that.
    process_id: Mapped[str | None] = mapped_column()
    crashes: Mapped[int] = mapped_column(default=0)
    started_at: Mapped[datetime | None] = mapped_column()
    finished_at: Mapped[datetime | None] = mapped_column()
    cancel_requested_at: Mapped[datetime | None] = mapped_column()
    error_code: Mapped[str | None] = mapped_column()
    error: Mapped[str | None] = mapped_column()

    source_id: Mapped[str | None] = mapped_column(ForeignKey("sources.id"))
    ref: Mapped[str | None] = mapped_column()
    resolved_commit: Mapped[str | None] = mapped_column()
    source_snapshot_id: Mapped[str | None] = mapped_column(
        ForeignKey("source_snapshots.id"), index=True
    )
    compatibility_report_id: Mapped[str | None] = mapped_column()

    capsule_id: Mapped[str | None] = mapped_column(ForeignKey("capsules.id"))
    number: Mapped[int] = mapped_column(default=0)  # its place among its Capsule's
    environment: Mapped[str | None] = mapped_column()
    install_config_id: Mapped[str | None] = mapped_column(ForeignKey("install_configs.id"))
    run_group_id: Mapped[str | None] = mapped_column(ForeignKey("run_groups.id"))
    pull_request: Mapped[PullRequestRef | None] = mapped_column()
    dependency_snapshot_id: Mapped[str | None] = mapped_column()
    # The revisions of its Connections that have been rotated.
    rotations: Mapped[dict[str, int]] = mapped_column(default=dict)
    base_state_generation: Mapped[int | None] = mapped_column()
    base_state_version_id: Mapped[str | None] = mapped_column()

    planned_at: Mapped[datetime | None] = mapped_column()
    plan_digest: Mapped[str | None] = mapped_column()
    summary: Mapped[Summary | None] = mapped_column()
    changes: Mapped[ChangeCounts | None] = mapped_column()
    has_changes: Mapped[bool | None] = mapped_column()
    policy_status: Mapped[PolicyStatus | None] = mapped_column()
    review: Mapped[Review | None] = mapped_column()  # the approvals that it needs, if any
    generated_config_ref: Mapped[str | None] = mapped_column()  # even if the plan failed
    preview: Mapped[Preview | None] = mapped_column()
    preview_ref: Mapped[str | None] = mapped_column()  # its diff, while the Run plans
    refresh_progress: Mapped[RefreshProgress | None] = mapped_column()
    timings: Mapped[Timings | None] = mapped_column()

    applied_by: Mapped[str | None] = mapped_column()
    apply_started_at: Mapped[datetime | None] = mapped_column()
    checkpoint_ref: Mapped[str | None] = mapped_column()
    collected: Mapped[bool] = mapped_column(default=False)  # its job folder's last state is stored
    state_version_id: Mapped[str | None] = mapped_column()
    output_id: Mapped[str | None] = mapped_column()
    unsettled_resources: Mapped[list[UnsettledResource] | None] = mapped_column()
    needs_acknowledgement: Mapped[bool] = mapped_column(default=False)
    alert: Mapped[Alert | None] = mapped_column()  # until a later Run outdates it
    log_pruned: Mapped[bool] = mapped_column(default=False)
    plan_pruned: Mapped[bool] = mapped_column(default=False)  # the diff stays if it was applied


class PlanRow(Record):
    """A saved plan, and all that its apply must find unchanged. Its id is its Run's."""

    __tablename__ = "plans"
    noun = "plan"

    plan_ref: Mapped[str] = mapped_column()
    files_ref: Mapped[str] = mapped_column()
    diff_ref: Mapped[str] = mapped_column()
    steps_ref: Mapped[str] = mapped_column()
    # Those that only the plan has shown, for masking its apply.
    secrets_ref: Mapped[str | None] = mapped_column()
    step_count: Mapped[int] = mapped_column()
    resources: Mapped[list[PlanResource]] = mapped_column()
    opentofu_version: Mapped[str] = mapped_column()
    platform: Mapped[str] = mapped_column()
    work_path: Mapped[str] = mapped_column()
    provider_lock: Mapped[Lock] = mapped_column()
    provider_resolutions: Mapped[list[ProviderResolution]] = mapped_column()
    env_names: Mapped[list[str]] = mapped_column()
    apply_expected: Mapped[ApplyExpected] = mapped_column()
    lifecycle_actions: Mapped[list[LifecycleAction]] = mapped_column()
    policy_facts: Mapped[PolicyFacts] = mapped_column()
    subject_ref: Mapped[str] = mapped_column()  # the plan as policy rules see it
    judged_by: Mapped[list[str]] = mapped_column()  # digests of those rules
    findings: Mapped[list[Finding]] = mapped_column()
    # What a drift check found, for the next to compare.
    drift_marks: Mapped[list[str] | None] = mapped_column()
    json_ref: Mapped[str | None] = mapped_column()  # `tofu show -json`, and the secrets in it
    # Of a pull request's plan: for its consumers, and for the plan after the merge.
    planned_outputs: Mapped[PlannedOutputs | None] = mapped_column()
    fingerprints: Mapped[Fingerprints | None] = mapped_column()
    earlier_review: Mapped[EarlierReview | None] = mapped_column()


class ApprovalRow(Record):
    __tablename__ = "approvals"
    __table_args__ = (UniqueConstraint("run_id", "account_id"),)
    noun = "approval"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"))
    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    plan_digest: Mapped[str] = mapped_column()
    reason: Mapped[str | None] = mapped_column()
    carried_from: Mapped[str | None] = mapped_column()  # the pull request's Run


class RunEventRow(Record):
    __tablename__ = "run_events"
    noun = "audit event"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    type: Mapped[str] = mapped_column()
    actor: Mapped[str | None] = mapped_column()
    data: Mapped[dict[str, Any] | None] = mapped_column()  # free-form: each type has its own


class DiagnosticsRow(Record):
    __tablename__ = "run_diagnostics"
    noun = "diagnostics"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    sealed: Mapped[bytes] = mapped_column()


class LogChunkRow(Table):
    __tablename__ = "run_log_chunks"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    end_line: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    end_byte: Mapped[int] = mapped_column()
    phase: Mapped[Phase] = mapped_column()
    # How much of the job's event log is stored, for a worker's successor.
    events_offset: Mapped[int] = mapped_column()
    sealed: Mapped[bytes] = mapped_column()
