import re
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import chain, count
from typing import Annotated, Any, Literal

from pydantic import Field

from takosumi.schemas.common import Closed, Id, Moment, Name, Page, RelativePath, Wire

EnvName = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$", max_length=128)]
GitKind = Literal["source_git_https_token", "source_git_ssh_key"]
VARIABLE_PREFIX = "VAR_"
EXPIRY_NOTICE = timedelta(days=14)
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
    expires_at: Moment | None = None


class ConnectionRotation(Closed):
    """Values and files that it does not name stay as they are."""

    values: Annotated[dict[EnvName, str], Field(max_length=128)] = Field(default_factory=dict)
    files: Annotated[list[ConnectionFile], Field(max_length=16)] = Field(default_factory=list)
    remove: Annotated[list[EnvName], Field(max_length=128)] = Field(default_factory=list)
    expires_at: Moment | None = Field(None, description="Without it, it no longer expires.")


def variable_keys(names: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """The key of each secret variable in a Connection."""
    keys: dict[str, str] = {}
    for name in sorted(names):
        key = VARIABLE_PREFIX + re.sub(r"[^A-Z0-9]", "_", name.upper())[:100]
        choices = chain([key], (f"{key}_{number}" for number in count(2)))
        keys[name] = next(it for it in choices if it not in taken and it not in keys.values())
    return keys


def secrets_connection(
    workspace_id: str, capsule: str, secrets: dict[str, str], taken: Collection[str | None]
) -> tuple[ConnectionCreate, dict[str, str]]:
    """A Connection for the secret variables of `NAME@ENVIRONMENT`, and the key of each in it."""
    stems = chain([capsule.partition("@")[0], capsule], (f"{n} {capsule}" for n in count(2)))
    name = next(name for stem in stems if (name := f"{stem[:100]} variables") not in taken)
    keys = variable_keys(secrets)
    texts = {keys[name]: text for name, text in secrets.items()}
    return ConnectionCreate(workspace_id=workspace_id, display_name=name, values=texts), keys


class ConnectionField(Wire):
    """Where a Connection is chosen."""

    kind: Literal["provider", "variable", "environment", "git", "pull_requests"]
    name: str | None = Field(None, description="Of the provider configuration or the variable.")

    def __str__(self) -> str:
        return {
            "provider": f"the provider {self.name}",
            "variable": f"the secret variable {self.name}",
            "git": "the Source's Git credential",
            "pull_requests": "pull requests",
        }.get(self.kind, "the environment")


class ConnectionUser(Wire):
    capsule_id: str | None = None
    source_id: str | None = None
    name: str
    fields: list[ConnectionField]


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
    rotated_at: datetime | None = None
    expires_at: datetime | None = None
    used_by: list[ConnectionUser] | None = Field(
        None, description="Up to 200 Capsules, and Sources."
    )
    user_count: int | None = None

    @property
    def name(self) -> str:
        return self.display_name or self.id

    @property
    def expires_soon(self) -> bool:
        end = self.expires_at
        return end is not None and timedelta(0) < end - datetime.now(end.tzinfo) < EXPIRY_NOTICE

    def users(self, most: int = 200) -> str:
        names = [user.name for user in self.used_by or []][:most]
        rest = (self.user_count or 0) - len(names)
        return ", ".join(names) + (f" and {rest} more" if rest > 0 else "")


class ConnectionEnvelope(Wire):
    connection: Connection


class ConnectionPage(Page):
    connections: list[Connection]


class ConnectionTest(Wire):
    status: Literal["verified", "pending", "expired"]
    checked: Literal["nothing", "shape", "service"]
    detail: str


class Rotated(ConnectionEnvelope):
    test: ConnectionTest
    expired_run_ids: list[str] = Field(description="The open plans that had the old values.")
