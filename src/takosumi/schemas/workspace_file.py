"""A Workspace as one TOML file. It names Connections, and holds no secret."""

from typing import Annotated, Any

from pydantic import Field

from takosumi.schemas.builds import OutputType
from takosumi.schemas.capsules import (
    CapsuleExtras,
    FormerState,
    Parallelism,
    TofuWorkspace,
    VarFiles,
)
from takosumi.schemas.common import Closed, Flag, Id, Name, RelativePath, Slug
from takosumi.schemas.consumed import InterfaceChoices
from takosumi.schemas.dependencies import DependencyMode
from takosumi.schemas.modules import Identifier, VersionChoice
from takosumi.schemas.policy import Policy
from takosumi.schemas.proposals import Endpoint, ManifestUse
from takosumi.schemas.sources import GitRef, GitUrl

DEFAULT_FILE = "takosumi.workspace.toml"


class SourceEntry(Closed):
    url: GitUrl
    ref: GitRef = "HEAD"
    path: RelativePath = "."
    connection: Name | None = Field(None, description="For a private repository.")
    auto_sync: Flag | None = Field(None, description="Default: As it is.")


class Values(Closed):
    variables: dict[Identifier, Any] = Field(default_factory=dict)
    json_variables: dict[Identifier, str] = Field(
        default_factory=dict, description="Values as JSON text, for the null that TOML lacks."
    )
    secret_variables: dict[
        Identifier, Annotated[str, Field(pattern=r"^$|^.+:[A-Z_][A-Z0-9_]*$")]
    ] = Field(
        default_factory=dict,
        description='CONNECTION:KEY, or "" to keep the value or else take it from TF_VAR_NAME.',
    )
    connections: dict[Name, Name] = Field(
        default_factory=dict, description="By provider, as in the module: aws or aws.east."
    )


class MappingEntry(Closed):
    output: Name = Field(alias="from")
    required: Flag = True
    type: OutputType | None = None
    sensitive: Flag | None = None


class DependencyEntry(Closed):
    producer: Annotated[str, Field(max_length=300)] = Field(
        description="NAME, NAME@ENVIRONMENT or an id."
    )
    mode: DependencyMode = "variable_injection"
    outputs: dict[Identifier, Name | MappingEntry] = Field(
        default_factory=dict, description="By variable, the Output that sets it."
    )
    former_state: Flag = Field(False, description="The code names the producer's former state.")
    sensitive: Flag = Field(False, description="With formerState: sensitive Outputs too.")


class AdoptEntry(Closed):
    """How `takosumi adopt` gets at what is in the clone, from the module's folder."""

    backend_config: list[str] = Field(default_factory=list, description="As for -backend-config.")
    local_var_files: list[str] = Field(default_factory=list, description="They hold secret values.")


class _Identity(Closed):
    name: Slug
    environment: Name = "production"
    project: Slug | None = None
    source: Name = Field(description="A key of `sources`.")
    module: RelativePath = "."
    ref: GitRef | None = Field(None, description="Default: Its Source's.")
    auto_update: Flag = False
    tofu_workspace: TofuWorkspace | None = None
    former_state: FormerState | None = Field(None, description="Default: As it is.")
    var_files: VarFiles = Field(default_factory=list)
    opentofu_version: VersionChoice | None = None
    parallelism: Parallelism | None = None
    runner_id: Id | None = None
    endpoint: Endpoint | None = None
    interfaces: InterfaceChoices = Field(
        default_factory=dict,
        description="By alias: CAPSULE[@ENVIRONMENT][/NAME]. Default: As it is, or the only one.",
    )
    manifest_use: ManifestUse | None = None
    environment_connections: list[Name] = Field(default_factory=list)


class CapsuleEntry(CapsuleExtras, Values, _Identity):
    dependencies: Annotated[list[DependencyEntry], Field(max_length=1000)] = Field(
        default_factory=list
    )
    adopt: AdoptEntry | None = Field(
        None, description="Its state is elsewhere, until it is adopted."
    )

    @property
    def label(self) -> str:
        return f"{self.name}@{self.environment}"


class WorkspaceFile(Closed):
    sources: dict[Name, SourceEntry] = Field(default_factory=dict)
    environments: dict[Name, Values] = Field(
        default_factory=dict,
        description="For each of its Capsules that has that variable or provider.",
    )
    capsules: list[CapsuleEntry] = Field(default_factory=list)
    policy: Policy | None = Field(None, description="Default: As it is.")
