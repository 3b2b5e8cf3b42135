"""Changing a Capsule that exists: its ref, its configuration, or both."""

from typing import Annotated, Any

from pydantic import Field

from takosumi.schemas.blueprints import Blueprints
from takosumi.schemas.capsules import CapsuleExtras, ProviderBindings
from takosumi.schemas.common import Closed, Id, Wire
from takosumi.schemas.installs import InstallOptions, InstallPlan, Progress
from takosumi.schemas.modules import Identifier
from takosumi.schemas.sources import GitRef


class RevisionRequest(Closed):
    ref: GitRef


class RevisionBase(Wire):
    capsule_state_generation: int
    capsule_state_version_id: str | None = None
    install_config_id: str
    install_config_digest: str
    source_default_ref: str
    source_default_path: str


class Revision(Wire):
    target_ref: str
    base: RevisionBase


class RevisionPlan(InstallPlan):
    revision: Revision


class RevisionPlanEnvelope(Progress):
    revision_plan: RevisionPlan


class VariablePatch(Closed):
    set: dict[str, Any] = Field(default_factory=dict)
    remove: Annotated[list[Id], Field(max_length=1000)] = Field(default_factory=list)


class Expected(Closed):
    authority_guard: Id


class ConfigurationRequest(Closed):
    variable_patch: VariablePatch = Field(default_factory=VariablePatch)
    provider_bindings: ProviderBindings | None = Field(None, description="Replaces the set.")
    interface_blueprints: Blueprints | None = Field(None, description="Replaces them.")
    expected: Expected


class ReadoptionRequest(ConfigurationRequest, CapsuleExtras):
    """A setting that is left out stays as it is. `sourceBuild: null` removes the build."""

    source_snapshot_id: Id
    options: InstallOptions = Field(default_factory=InstallOptions)
    secrets: Annotated[dict[Identifier, str], Field(max_length=128)] | None = Field(
        None,
        repr=False,
        description="Values of secret variables, as text. They replace the earlier ones in the "
        "Capsule's own Connection, which is made if it has none.",
    )
    json_secrets: list[Identifier] | None = Field(
        None, description="Those of `secrets` that are a list or object, though they have no type."
    )


class DiscardRequest(Closed):
    expected: Expected


class ConfigurationTarget(Wire):
    capsule_id: str
    install_config_id: str


class ConfigurationPlan(Wire):
    replayed: bool
    target: ConfigurationTarget
    plan_run_id: str
