from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from takosumi.schemas.builds import LifecycleAction
from takosumi.schemas.common import Diagnostic, Page, Wire
from takosumi.schemas.consumed import ConsumedInterface
from takosumi.schemas.rules import Finding, PolicyStatus, Review

RunType = Literal[
    "source_sync",
    "compatibility_check",
    "plan",
    "apply",
    "destroy_plan",
    "destroy_apply",
    "drift_check",
    "backup",
    "restore",
]
RunStatus = Literal[
    "queued", "running", "waiting_approval", "succeeded", "failed", "cancelled", "expired"
]
Operation = Literal["plan", "apply", "destroy", "refresh", "output"]
Phase = Literal["plan", "apply"]


class Summary(Wire):
    """As OpenTofu counts: a replacement is also one `add` and one `destroy`."""

    add: int
    change: int
    destroy: int


class ChangeCounts(Wire):
    """All that a plan does. A replacement counts once, and an import or a move besides."""

    create: int = 0
    update: int = 0
    replace: int = 0
    destroy: int = 0
    import_: int = Field(0, alias="import")
    forget: int = 0
    move: int = 0
    outputs: int = 0

    @classmethod
    def total(cls, parts: Iterable["ChangeCounts"]) -> Self:
        return cls.model_validate(sum((Counter(part.kinds) for part in parts), Counter()))

    @property
    def kinds(self) -> dict[str, int]:
        """Those that occur."""
        return {name.rstrip("_"): count for name, count in vars(self).items() if count}

    def in_words(self, *, done: bool = False) -> str:
        """Empty if nothing changes."""

        def words(kind: str, count: int) -> str:
            subject, verb = str(count), kind
            if kind == "outputs":
                subject, verb = f"{count} Output{'s' * (count > 1)}", "change"
            past = "forgotten" if verb == "forget" else f"{verb.removesuffix('e')}ed"
            return f"{subject} {past}" if done else f"{subject} to {verb}"

        return ", ".join(words(*item) for item in self.kinds.items())


class PlanResource(Wire):
    address: str
    type: str
    actions: list[str]


class UnsettledResource(Wire):
    address: str
    action: str
    outcome: Literal["not_in_state", "unknown"]


class ApplyExpected(Wire):
    plan_id: str
    capsule_id: str
    current_state_version_id: str | None
    runner_id: str
    source_digest: str
    variables_digest: str
    policy_decision_digest: str
    plan_digest: str
    plan_artifact_digest: str
    source_commit: str | None = None
    provider_lock_digest: str | None = None


class ResolvedRequirement(Wire):
    provider_source: str
    provider_name: str
    module_path: str
    module_local_name: str
    child_alias: str | None = None


class ResolutionEvidence(Wire):
    kind: Literal["environment", "ephemeral_variables"]
    provider: str
    required_env_names: list[str]


class ProviderResolution(Wire):
    requirement: ResolvedRequirement
    status: Literal["resolved_provider_connection"]
    connection_id: str
    evidence: ResolutionEvidence


class Approval(Wire):
    account_id: str
    plan_digest: str
    reason: str | None = None
    carried_from: str | None = Field(None, description="The pull request's Run that was approved.")
    lapsed: Literal[True] | None = Field(None, description="It does not count towards `review`.")
    created_at: datetime


class OidcValues(Wire):
    accounts_url: str
    issuer_url: str
    client_id: str
    redirect_uri: str
    scopes: list[str]


class PullRequestRef(Wire):
    id: str
    number: int


class EarlierReview(Wire):
    """A pull request's approved plan. Its approvals count here if nothing differs."""

    run_id: str
    pull_request: PullRequestRef
    inputs: list[str] = Field(description="What it was made from that differs.")
    changes: list[str] = Field(description="The first 100 addresses whose changes differ.")

    @property
    def differences(self) -> list[str]:
        return [*self.inputs, *self.changes]


class Preview(Wire):
    """A plan without refreshing, to read while the real one is made. It can never be applied."""

    changes: ChangeCounts
    differences: list[str] | None = Field(
        None, description="Once the plan is made: the first 100 addresses that it shows otherwise."
    )


class RefreshProgress(Wire):
    done: int
    total: int

    def __str__(self) -> str:
        return f"{self.done:,} of {self.total:,}"


class SlowResource(Wire):
    address: str
    seconds: float


class Timings(Wire):
    """Seconds, in the order in which they were spent."""

    fetch: float | None = Field(None, description="From Git, if that was done just before.")
    queue: float
    scan: float
    prepare: float = Field(description="Files, state, builds and providers.")
    refresh: float | None = None
    plan: float = Field(description="OpenTofu, apart from refreshing.")
    checks: float | None = Field(None, description="Masking, policy rules and checks.")
    apply: float | None = None
    slowest: list[SlowResource] | None = Field(None, description="To refresh or read.")

    @property
    def steps(self) -> dict[str, float]:
        return {name: it for name, it in vars(self).items() if isinstance(it, float)}


class Counterpart(Wire):
    run_id: str
    capsule_id: str
    receives: bool = Field(description="Whether the resources move to that Capsule.")


class Run(Wire):
    id: str
    workspace_id: str
    type: RunType
    status: RunStatus
    operation: Operation | None = None
    created_by: str
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    capsule_id: str | None = None
    environment: str | None = None
    plan_run_id: str | None = None
    run_group_id: str | None = None
    trial: Literal[True] | None = Field(None, description="Then it is never applied.")
    pull_request: PullRequestRef | None = None
    source_id: str | None = None
    ref: str | None = None
    previous_ref: str | None = Field(
        None, description="Applying it makes the Capsule follow `ref` in place of this."
    )
    deployed_commit: str | None = Field(
        None, description="Of a destroy whose `resolvedCommit` is not the deployed one."
    )
    rollback: Literal[True] | None = Field(None, description="Applying it pauses auto-update.")
    release: Literal[True] | None = Field(None, description="Applying it ends the Capsule.")
    counterpart: Counterpart | None = Field(
        None, description="Of a move between Capsules. The two are approved and applied together."
    )
    resolved_commit: str | None = None
    source_snapshot_id: str | None = None
    compatibility_report_id: str | None = None
    install_config_id: str | None = None
    dependency_snapshot_id: str | None = None
    base_state_generation: int | None = None
    plan_digest: str | None = None
    summary: Summary | None = None
    changes: ChangeCounts | None = None
    has_changes: bool | None = None
    preview: Preview | None = None
    refresh_progress: RefreshProgress | None = None
    timings: Timings | None = None
    plan_resources: list[PlanResource] | None = None
    policy_status: PolicyStatus | None = None
    policy_findings: list[Finding] | None = None
    requires_approval: Literal[True] | None = None
    review: Review | None = None
    approvals: list[Approval] | None = None
    earlier_review: EarlierReview | None = None
    apply_expected: ApplyExpected | None = None
    provider_resolutions: list[ProviderResolution] | None = None
    opentofu_version: str | None = None
    provider_lock_digest: str | None = None
    provider_versions: dict[str, str] | None = None
    injected_env_names: list[str] | None = None
    lifecycle_actions: list[LifecycleAction] | None = Field(
        None, description="What applying it runs."
    )
    oidc_client: OidcValues | None = Field(None, description="What applying it registers.")
    consumed_interfaces: list[ConsumedInterface] | None = Field(
        None, description="What the app calls once it is applied."
    )
    applied_by: str | None = None
    state_version_id: str | None = None
    output_id: str | None = None
    cancel_requested_at: datetime | None = None
    waiting_for_pool: str | None = Field(None, description="It has no live worker.")
    error_code: str | None = None
    error: str | None = None
    unsettled_resources: list[UnsettledResource] | None = None
    needs_acknowledgement: Literal[True] | None = None
    diff_removed: Literal[True] | None = Field(None, description="Because of its age.")

    @property
    def has_diff(self) -> bool:
        return self.plan_digest is not None and not self.diff_removed

    @property
    def is_for_applying(self) -> bool:
        """A plan or a state edit whose apply has not been asked for, whatever its status."""
        is_edit = self.type == "restore" and self.plan_digest is not None and not self.applied_by
        return is_edit or (self.type in ("plan", "destroy_plan") and self.plan_run_id is not None)

    @property
    def in_progress(self) -> bool:
        return self.status in ("queued", "running")


class SourceSyncRun(Run):
    kind: Literal["source_sync"] = "source_sync"
    url: str
    path: str
    intent: str
    updated_at: datetime
    archive_ref: str | None = None
    archive_digest: str | None = None
    archive_size_bytes: int | None = None
    snapshot_id: str | None = None


class RunEnvelope(Wire):
    run: Run


class SyncEnvelope(Wire):
    run: SourceSyncRun


class RunPage(Page):
    runs: list[Run]


class Remark(Wire):
    reason: Annotated[str, Field(max_length=2000)] | None = None


class ApplyRequest(Wire):
    plan_digest: Annotated[str, Field(max_length=128)] | None = Field(
        None, description="Refuse unless this is the Run's plan."
    )


class ApproveRequest(Remark, ApplyRequest):
    pass


class AuditEvent(Wire):
    id: str
    type: str
    at: int
    actor: str | None = None
    data: dict[str, Any] | None = None


class AuditEvents(Wire):
    audit_events: list[AuditEvent]


class LogLine(Wire):
    at: datetime
    phase: Phase
    level: Literal["info", "warning", "error"]
    message: str
    event: str | None = None
    address: str | None = None
    action: str | None = None


class Logs(AuditEvents):
    diagnostics: list[Diagnostic]
    lines: list[LogLine]
    next_cursor: str | None = Field(None, description="Absent once nothing more can come.")


class StreamEvent(Wire):
    """The `data` of one server-sent event. Its `id` is the log cursor."""

    run: Run
    lines: list[LogLine] | None = None
