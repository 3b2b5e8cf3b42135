import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field

from takosumi.schemas.common import Id, Name, Page, RelativePath, Wire

EnvName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$", max_length=128)]
GitKind = Literal["source_git_https_token", "source_git_ssh_key"]
VARIABLE_PREFIX = "VAR_"
ConnectionStatus = Literal["pending", "verified", "revoked", "expired", "error"]


class EnvSource(Wire):
    origin: Literal["secret"] = Field(alias="from")
    name: str | None = None


class PreRunAction(Wire):
    type: Literal["oidc_token"]
    inputs: dict[str, str]
    plan_values: dict[str, str] = Field(description="Optional values, and what each replaces.")


class AuthMode(Wire):
    env: dict[str, EnvSource]
    pre_run: PreRunAction | None = None


class WorkloadIdentity(Wire):
    """What a service must trust to let a Capsule's Runs in."""

    issuer: str
    plan_subject: str
    apply_subject: str
    audiences: list[str] = Field(description="Empty unless a bound Connection asks for a token.")


class WorkloadIdentityEnvelope(Wire):
    workload_identity: WorkloadIdentity


class CredentialRecipe(Wire):
    id: str
    display_name: str
    secret_partition: str
    terraform_source: list[str] | Literal["*"]
    env_names: list[str]
    required_env_groups: list[list[str]]
    declared_env: bool
    auth_modes: dict[str, AuthMode]


class RecipeList(Wire):
    recipes: list[CredentialRecipe]


class RecipeChoice(Wire):
    id: Name
    auth_mode: Name | None = None
    secret_partition: Name | None = None


class RecipeUse(Wire):
    id: str
    auth_mode: str
    secret_partition: str
    env_names: list[str]
    file_env_names: list[str]
    required_env_groups: list[list[str]]
    declared_env: bool


class ConnectionFile(Wire):
    path: RelativePath
    content: str
    mode: Annotated[int, Field(strict=True, ge=0o400, le=0o777)] | None = None
    env_name: EnvName | None = None


class ScopeHints(Wire):
    provider_config: dict[str, Any] | None = None
    module_input_defaults: dict[str, Any] | None = None
    provider_settings: dict[str, str] | None = None


class ConnectionCreate(Wire):
    workspace_id: Id
    provider: Annotated[str, Field(max_length=256)] | None = None
    kind: GitKind | None = None
    credential_recipe: RecipeChoice | None = None
    values: Annotated[dict[EnvName, str], Field(max_length=128)] = Field(default_factory=dict)
    files: Annotated[list[ConnectionFile], Field(max_length=16)] = Field(default_factory=list)
    display_name: Name | None = None
    scope_hints: ScopeHints | None = None
    expires_at: Annotated[AwareDatetime, Field(lt=datetime(9999, 1, 1, tzinfo=UTC))] | None = None


def secrets_connection(
    workspace_id: str, capsule: str, secrets: dict[str, str]
) -> tuple[ConnectionCreate, dict[str, str]]:
    """A Connection for a Capsule's secret variables, and the key of each in it."""
    keys: dict[str, str] = {}
    for name in sorted(secrets):
        key = VARIABLE_PREFIX + re.sub(r"[^A-Z0-9]", "_", name.upper())[:100]
        keys[name] = f"{key}_{len(keys)}" if key in keys.values() else key
    texts = {keys[name]: text for name, text in secrets.items()}
    request = ConnectionCreate(
        workspace_id=workspace_id, display_name=f"{capsule[:100]} variables", values=texts
    )
    return request, keys


class Connection(Wire):
    id: str
    workspace_id: str
    provider: str
    provider_source: str
    scope: Literal["workspace"] = "workspace"
    status: ConnectionStatus
    materialization: Literal["secret"] = "secret"
    env_names: list[str]
    file_env_names: list[str] | None = None
    credential_recipe: RecipeUse | None = None
    secret_partition: str | None = None
    kind: GitKind | None = None
    display_name: str | None = None
    scope_hints: ScopeHints | None = None
    created_at: datetime
    updated_at: datetime
    verified_at: datetime | None = None
    expires_at: datetime | None = None


class ConnectionEnvelope(Wire):
    connection: Connection


class ConnectionPage(Page):
    connections: list[Connection]


class ConnectionTest(Wire):
    status: Literal["verified", "pending", "expired"]
    checked: Literal["nothing", "shape", "service"]
    detail: str
