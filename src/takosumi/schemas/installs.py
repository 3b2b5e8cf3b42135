from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from takosumi.schemas.capsules import (
    CapsuleExtras,
    EnvironmentConnections,
    FormerState,
    Parallelism,
    ProviderBindings,
    SecretVariables,
    TofuWorkspace,
    VarFiles,
)
from takosumi.schemas.common import Closed, Flag, Id, Name, RelativePath, Slug, Wire
from takosumi.schemas.consumed import InterfaceChoices
from takosumi.schemas.dependencies import DependencyCreate
from takosumi.schemas.modules import VersionChoice
from takosumi.schemas.proposals import Endpoint, ManifestUse
from takosumi.schemas.sources import GitRef, GitUrl

InstallPhase = Literal[
    "syncing_source",
    "compiling_install",
    "analyzing_compatibility",
    "creating_capsule",
    "planning",
    "reviewable",
    "failed",
]


class InstallSource(Closed):
    name: Name
    url: GitUrl
    ref: GitRef = "HEAD"
    path: RelativePath = "."
    auth_connection_id: Id | None = None


class InstallCapsule(Closed):
    name: Slug
    environment: Name
    project_id: Id | None = None
    auto_update: Flag | None = None


class InstallOptions(Closed):
    module_path: RelativePath | None = None
    provider_bindings: ProviderBindings | None = None
    secret_variables: SecretVariables | None = None
    runner_id: Id | None = None
    opentofu_version: VersionChoice | None = Field(
        None, description='Such as 1.11.5, or "default" for the runner profile\'s.'
    )
    parallelism: Parallelism | None = Field(
        None,
        description="How many resources OpenTofu works on at once. 0 for the runner profile's.",
    )
    tofu_workspace: TofuWorkspace | None = Field(None, description="What terraform.workspace is.")
    former_state: FormerState | None = Field(
        None, description='Where its state used to be, such as s3://BUCKET/KEY. "" for nowhere.'
    )
    environment_connections: EnvironmentConnections | None = Field(
        None, description="For the Run's environment, without a provider."
    )
    var_files: VarFiles | None = Field(None, description="Tracked files, from the module's folder.")
    endpoint: Endpoint | None = Field(None, description="For a manifest's http.endpoint.")
    interfaces: InterfaceChoices | None = Field(
        None,
        description="By alias: an Interface's id, or CAPSULE[@ENVIRONMENT][/NAME]. An alias that "
        "is left out keeps its Interface, and a new one takes the only one that fits.",
    )
    manifest_use: ManifestUse | None = Field(None, description="Default: accept.")


class Preflight(Closed):
    source_id: Id
    source_snapshot_id: Id
    compatibility_check_run_id: Id
    compatibility_report_id: Id
    install_config_id: Id


class InstallRequest(CapsuleExtras):
    source: InstallSource
    capsule: InstallCapsule
    options: InstallOptions = Field(default_factory=InstallOptions)
    preflight: Preflight | None = None
    variables: dict[str, Any] = Field(default_factory=dict)
    initial_state_id: Id | None = None
    dependencies: Annotated[list[DependencyCreate], Field(max_length=32)] | None = None


class InstallDiagnostic(Wire):
    code: str
    message: str


class InstallPlan(Wire):
    id: str
    workspace_id: str
    created_by: str
    operation: Literal["install", "revision"]
    request_digest: str
    source: InstallSource
    capsule: InstallCapsule
    options: InstallOptions
    phase: InstallPhase
    generation: int
    source_id: str | None = None
    source_sync_run_id: str | None = None
    source_snapshot_id: str | None = None
    install_module_path: str | None = None
    compatibility_check_run_id: str | None = None
    compatibility_report_id: str | None = None
    install_config_id: str | None = None
    capsule_id: str | None = None
    plan_run_id: str | None = None
    diagnostic: InstallDiagnostic | None = None
    created_at: datetime
    updated_at: datetime
    completed_at: datetime | None = None


class Progress(Wire):
    next_action: Literal["reconcile", "review_run", "none"]
    links: dict[str, str]


class InstallPlanEnvelope(Progress):
    install_plan: InstallPlan
