from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field, field_validator, model_validator

from takosumi.schemas.blueprints import Blueprint, Blueprints, RequiredInterface, RequiredInterfaces
from takosumi.schemas.builds import (
    LifecycleAction,
    LifecycleActions,
    OutputAllowlist,
    PublicOutput,
    SourceBuild,
)
from takosumi.schemas.common import Closed, Count, Flag, Id, Name, Page, Printable, Slug, Wire
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.schemas.connections import ConnectionField
from takosumi.schemas.freezes import FreezeMark
from takosumi.schemas.modules import DEFAULT_VERSION, Identifier, Level, ProviderSource
from takosumi.schemas.policy import Policy
from takosumi.schemas.proposals import (
    AcceptedManifest,
    InstallExperience,
    ManifestUse,
    VariablePresentation,
)
from takosumi.schemas.runs import OidcValues, Run
from takosumi.schemas.state import Address

DEFAULT_CONFIG_ID = "cfg-default-opentofu-capsule"
DEFAULT_RUNNER = "opentofu-default"

CapsuleStatus = Literal["pending", "active", "stale", "error", "disabled", "destroyed"]


class SourceRevision(Wire):
    source_snapshot_id: str
    ref: str
    path: str
    resolved_commit: str


class Capsule(Wire):
    id: str
    workspace_id: str
    project_id: str
    name: str
    slug: str
    source_id: str
    install_config_id: str
    environment: str
    status: CapsuleStatus
    current_state_generation: int
    current_state_version_id: str | None = None
    compatibility_report_id: str | None = None
    compatibility_status: Level | None = None
    auto_update: bool
    auto_update_paused: Literal[True] | None = Field(
        None, description="By a rollback. Setting `autoUpdate` again resumes it."
    )
    condition: CapsuleCondition | None = Field(
        None, description="Absent when it is where it should be."
    )
    freeze: FreezeMark | None = Field(None, description="Of several, the one that ends last.")
    adopted_source_revision: SourceRevision | None = None
    authority_guard: str
    applying_run_id: str | None = Field(None, description="Holds the Capsule's write lock.")
    created_at: datetime
    updated_at: datetime

    @property
    def has_update(self) -> bool:
        """It is stale, or its last apply failed and there is something newer to try.

        Not after a rollback has paused it: an update would bring the same commit back.
        """
        differs = self.condition.differs if self.condition else []
        is_mended = self.status == "error" and ("code" in differs or "inputs" in differs)
        return (self.status == "stale" or is_mended) and not self.auto_update_paused


class CapsulePatch(Closed):
    name: Slug | None = None
    status: Literal["active", "stale", "error", "disabled"] | None = Field(
        None, description="`active` gives a disabled Capsule the status that it had."
    )
    auto_update: Flag | None = None


class CapsuleEnvelope(Wire):
    capsule: Capsule


class CapsulePage(Page):
    capsules: list[Capsule]


class ApplyEnvelope(Wire):
    run: Run
    capsule: Capsule


class Deletion(Wire):
    """A destroy plan to review, or the Capsule if there was nothing to destroy."""

    run: Run | None = None
    capsule: Capsule | None = None
    abandoned: Literal[True] | None = None
    already_deleted: Literal[True] | None = None


class ReleaseRequest(Closed):
    generation: Count = Field(description="Of the state that you have taken.")


class Release(Wire):
    """The Capsule once it has ended, or a Run that waits for approval."""

    capsule: Capsule | None = None
    run: Run | None = None


class RunnerChoice(Wire):
    runner_id: Id | None = Field(None, validation_alias=AliasChoices("runnerId", "runnerProfileId"))


class Targeted(RunnerChoice):
    target: Annotated[list[Address], Field(max_length=100)] | None = None


class DestroyRequest(Targeted):
    source_snapshot_id: Id | None = Field(
        None, description="Destroy with this commit, in place of the deployed one."
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        # What is left would have the Outputs of code that was never deployed.
        if self.target and self.source_snapshot_id:
            raise ValueError("target cannot be used with sourceSnapshotId")
        return self


class PlanRequest(Targeted):
    compatibility_report_id: Id | None = None
    operation: Literal["plan", "refresh", "output"] = "plan"
    replace: Annotated[list[Address], Field(max_length=100)] | None = None
    upgrade_providers: Flag = False
    deployed: Flag = Field(False, description="Plan the deployed commit, as to correct drift.")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.deployed and self.compatibility_report_id:
            raise ValueError("deployed cannot be used with compatibilityReportId")
        if self.replace and self.operation != "plan":
            raise ValueError(f"replace cannot be used with the {self.operation} operation")
        return self


class ProviderBinding(Closed):
    provider: ProviderSource
    module_local_name: Identifier
    child_alias: Identifier | None = None
    connection_id: Id
    region: Name | None = None

    @property
    def label(self) -> str:
        return ".".join(filter(None, [self.module_local_name, self.child_alias]))


class ProviderBindingSet(Wire):
    id: str
    workspace_id: str
    capsule_id: str
    environment: str
    bindings: list[ProviderBinding]
    created_at: datetime
    updated_at: datetime


class ProviderBindingsEnvelope(Wire):
    provider_binding_set: ProviderBindingSet | None


class SecretReference(Closed):
    connection_id: Id
    key: Name
    is_json: Flag | None = Field(
        None, description="For a list or object, if the variable has no type."
    )


ProviderBindings = Annotated[list[ProviderBinding], Field(max_length=64)]
SecretVariables = Annotated[dict[Identifier, SecretReference], Field(max_length=128)]
VarFiles = Annotated[list[Annotated[str, Field(max_length=1024), Printable]], Field(max_length=16)]


TofuWorkspace = Annotated[str, Field(pattern=r"^[\w.~$&+=:@-]{1,128}$")]
Parallelism = Annotated[int, Field(ge=0, le=1000, strict=True)]
FormerState = Annotated[
    str, Field(pattern=r"^$|^(s3|gcs|azurerm|https?|local|pg|remote)://\S", max_length=2048)
]
EnvironmentConnections = Annotated[list[Id], Field(max_length=16)]


class CapsuleExtras(Closed):
    source_build: SourceBuild | None = None
    output_allowlist: OutputAllowlist | None = None
    lifecycle_actions: LifecycleActions | None = None
    interface_blueprints: Blueprints | None = None
    required_interfaces: RequiredInterfaces | None = None


class OidcClient(OidcValues):
    """The sign-in client that a manifest asked for. Only an apply registers it."""

    manifest_digest: str  # the accepted manifest that asked for it


class CapsuleSettings(Wire):
    """The part of an InstallConfig that holds no variable values."""

    module_path: str = "."
    runner_id: str = DEFAULT_RUNNER
    opentofu_version: str | None = None
    parallelism: int | None = None
    tofu_workspace: str | None = None
    former_state: str | None = None
    environment_connections: list[str] | None = None
    var_files: list[str] = Field(default_factory=list)
    provider_bindings: list[ProviderBinding] = Field(default_factory=list)
    secret_variables: dict[str, SecretReference] = Field(default_factory=dict)
    source_build: SourceBuild | None = None
    output_allowlist: dict[str, PublicOutput] = Field(default_factory=dict)
    lifecycle_actions: list[LifecycleAction] | None = None
    interface_blueprints: list[Blueprint] | None = None
    required_interfaces: list[RequiredInterface] | None = None
    interface_ids: dict[str, str] | None = None  # by alias
    oidc_client: OidcClient | None = None
    endpoint: str | None = None
    manifest_use: ManifestUse | None = None
    manifest: AcceptedManifest | None = None
    variable_presentation: list[VariablePresentation] | None = None
    install_experience: InstallExperience | None = None
    generated_secrets: list[str] | None = None
    masked_variables: list[str] | None = None  # secret when given, whatever later code says

    @field_validator(
        "opentofu_version",
        "parallelism",
        "tofu_workspace",
        "former_state",
        "environment_connections",
    )
    @classmethod
    def _default_is_no_choice(cls, chosen: Any) -> Any:
        return None if chosen == DEFAULT_VERSION else chosen or None

    def interface_for(self, alias: str) -> str | None:
        return (self.interface_ids or {}).get(alias)

    @property
    def secret_names(self) -> set[str]:
        """The variables that are secret whatever the module calls them."""
        kept = [*(self.masked_variables or []), *(self.generated_secrets or [])]
        return {*self.secret_variables, *kept}

    @property
    def installers_extras(self) -> dict[str, Any]:
        """Those of CapsuleExtras that a manifest adds to, without what it has added."""
        if (added := self.manifest) is None:
            return {}
        offers = [b for b in self.interface_blueprints or [] if b.key not in added.blueprints]
        needs = [r for r in self.required_interfaces or [] if r.key not in (added.consumes or [])]
        return {
            "interface_blueprints": offers or None,
            "required_interfaces": needs or None,
            "output_allowlist": {
                n: o for n, o in self.output_allowlist.items() if n not in added.outputs
            },
            "source_build": None if added.builds else self.source_build,
        }

    @property
    def reads(self) -> tuple[object, ...]:
        """The settings that decide which files of a commit matter."""
        return self.module_path, self.var_files, bool(self.source_build), self.manifest_use

    @property
    def connection_fields(self) -> dict[str, list[ConnectionField]]:
        """By Connection."""
        found: dict[str, list[ConnectionField]] = {}
        for binding in self.provider_bindings:
            field = ConnectionField(kind="provider", name=binding.label)
            found.setdefault(binding.connection_id, []).append(field)
        for name, reference in self.secret_variables.items():
            field = ConnectionField(kind="variable", name=name)
            found.setdefault(reference.connection_id, []).append(field)
        for id in self.environment_connections or []:
            found.setdefault(id, []).append(ConnectionField(kind="environment"))
        return found

    @property
    def connection_ids(self) -> set[str]:
        return set(self.connection_fields)


class InstallConfig(CapsuleSettings):
    id: str
    workspace_id: str | None = None
    name: str
    variable_mapping: dict[str, Any]
    policy: Policy = Field(default_factory=Policy, description="Empty: the Workspace's applies.")
    created_at: datetime
    updated_at: datetime


class InstallConfigEnvelope(Wire):
    install_config: InstallConfig


class InstallConfigPage(Page):
    install_configs: list[InstallConfig]
