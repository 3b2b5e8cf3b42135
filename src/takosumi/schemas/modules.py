"""What a scan finds in a SourceSnapshot, and the compatibility report made from it."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from takosumi.schemas.common import Diagnostic, Flag, Id, RelativePath, Severity, Slug, Wire
from takosumi.schemas.proposals import InstallUx, Proposal
from takosumi.schemas.runs import Run

DEFAULT_REGISTRY = "registry.opentofu.org"


def provider_source(text: str) -> str:
    """`hashicorp/aws` is short for `registry.opentofu.org/hashicorp/aws`."""
    if not re.fullmatch(r"([\w.-]+(:\d+)?/)?[\w-]+/[\w-]+", text, re.ASCII):
        raise ValueError("must be a provider source such as hashicorp/aws")
    return (text if text.count("/") == 2 else f"{DEFAULT_REGISTRY}/{text}").lower()


ProviderSource = Annotated[str, Field(max_length=256), AfterValidator(provider_source)]
Identifier = Annotated[str, Field(pattern=r"^[^\W\d][\w-]*$", max_length=128)]
BasicType = Literal["string", "number", "boolean", "json", "unknown"]
Level = Literal["ready", "needs_patch", "unsupported"]


class ProviderRequirement(Wire):
    provider: str
    module_local_name: str
    child_alias: str | None = None

    @property
    def label(self) -> str:
        """As the module spells it: `aws` or `aws.east`."""
        return ".".join(filter(None, [self.module_local_name, self.child_alias]))


class VariableDeclaration(Wire):
    name: str
    type: BasicType
    has_default: bool


class Variable(VariableDeclaration):
    description: str | None = None
    default: Any = None
    sensitive: bool = False
    ephemeral: bool = False
    any_type: bool = Field(False, description="It has `type = any`, and not just no type.")
    full_type: Any = Field(None, description="Of a list, map or object, as OpenTofu's JSON.")
    type_text: str | None = Field(None, description="The same type in HCL.")

    @property
    def is_marked(self) -> bool:
        return self.sensitive or self.ephemeral


class OutputDeclaration(Wire):
    name: str
    description: str | None = None
    sensitive: bool = False
    ephemeral: bool = False


RELEASE = r"(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){2}"
DEFAULT_VERSION = "default"


def _version_choice(text: str) -> str:
    if text != DEFAULT_VERSION and not re.fullmatch(RELEASE, text):
        raise ValueError(f'must be a whole version such as 1.11.5, or "{DEFAULT_VERSION}"')
    return text


VersionChoice = Annotated[str, AfterValidator(_version_choice)]


class InstallModule(Wire):
    path: str
    provider_requirements: list[ProviderRequirement]
    variables: list[Variable]
    outputs: list[OutputDeclaration]
    diagnostics: list[Diagnostic]
    required_versions: list[str] = Field([], description="Its own and its child modules'.")
    has_var_files: bool = Field(False, description="Committed files may set its variables.")
    manifest: Proposal | None = Field(None, description="What the manifest proposes for it.")


class InstallModules(Wire):
    status: Literal["ready", "empty"]
    source_snapshot_id: str
    modules: list[InstallModule]


class CompatibilityFinding(Wire):
    severity: Severity
    compatibility_impact: Literal["none", "needs_patch", "unsupported"]
    code: str
    message: str
    path: str | None = None
    line: int | None = None
    suggestion: str | None = None

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic.model_validate(dict(self) | {"detail": self.suggestion})


class ProviderUse(Wire):
    source: str
    local_name: str | None = None
    version_constraint: str | None = None
    aliases: list[str]
    allowed: bool


class TypeUse(Wire):
    type: str
    count: int | None = None
    allowed: bool


class CompatibilityFacts(Wire):
    level: Level
    findings: list[CompatibilityFinding]
    providers: list[ProviderUse]
    resources: list[TypeUse]
    data_sources: list[TypeUse]
    provisioners: list[TypeUse]
    root_module_variables: list[str]
    root_module_variable_declarations: list[VariableDeclaration]
    root_module_outputs: list[OutputDeclaration]


class CompatibilityReport(CompatibilityFacts):
    id: str
    source_id: str
    source_snapshot_id: str
    capsule_id: str | None = None
    module_path: str
    created_at: datetime


class CompatibilityRequest(Wire):
    source_snapshot_id: Id | None = None
    module_path: RelativePath | None = None
    capsule_id: Id | None = None
    install_config_id: Id | None = None
    compile_install_ux: Flag | None = None
    capsule_name: Slug | None = None

    @model_validator(mode="after")
    def _compiles_for_a_name(self) -> Self:
        if self.compile_install_ux and not self.capsule_name:
            raise ValueError("compileInstallUx needs capsuleName")
        return self


class ReportEnvelope(Wire):
    report: CompatibilityReport
    run: Run | None = None
    repository_install_ux: InstallUx | None = None
