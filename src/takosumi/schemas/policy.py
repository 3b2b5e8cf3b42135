"""A Workspace's policy. What is left out is not restricted, but for actions and manifests."""

from typing import Annotated, Literal

from pydantic import Field

from takosumi.schemas.builds import Executor
from takosumi.schemas.common import Closed, Count, Flag, Name
from takosumi.schemas.drift import DriftRule
from takosumi.schemas.interfaces import Permission
from takosumi.schemas.modules import ProviderSource
from takosumi.schemas.rules import ApprovalRule, Check, Checks, PolicyRule, PolicyRules

_Names = Annotated[list[Name], Field(max_length=2000)]
_Providers = Annotated[list[ProviderSource | Literal["*"]], Field(max_length=500)]


class DestructiveChanges(Closed):
    require_explicit_confirmation: Flag = Field(
        description="Destructive plans need approval whatever this says."
    )


class ProviderLockfile(Closed):
    require_digest: Flag


class ProviderInstallation(Closed):
    require_mirror: Flag


class ProviderCredentials(Closed):
    required_providers: _Providers | None = None
    allowed_connection_ids: _Names | None = None
    forbidden_connection_ids: _Names | None = None


class AllowedActions(Closed):
    allowed_executors: Annotated[list[Executor], Field(max_length=2)]
    allowed_runner_capabilities: _Names
    allow_provider_credentials: Flag | None = None


class Quota(Closed):
    capsules: Count | None = Field(None, description="Live Capsules in the Workspace.")
    resources: Count | None = Field(None, description="Resources in one Capsule.")


_Permissions = Annotated[list[Permission], Field(max_length=256)]


class BindingProfile(Closed):
    permissions: _Permissions
    delivery_type: Name


class ManifestRules(Closed):
    """What a repository manifest may ask for."""

    allowed_interface_permissions: _Permissions | None = None
    allowed_interface_delivery_types: _Names | None = None
    allowed_interface_binding_profiles: (
        Annotated[list[BindingProfile], Field(max_length=256)] | None
    ) = None
    allowed_oidc_scopes: _Permissions | None = None


class Policy(Closed):
    allowed_providers: _Providers | None = None
    allowed_resource_types: _Names | None = None
    allowed_data_source_types: _Names | None = None
    allowed_provisioner_types: _Names | None = None
    destructive_changes: DestructiveChanges | None = None
    provider_lockfile: ProviderLockfile | None = None
    provider_installation: ProviderInstallation | None = None
    provider_credentials: ProviderCredentials | None = None
    lifecycle_actions: AllowedActions | None = None
    repository_install_ux: ManifestRules | None = None
    quota: Quota | None = None
    approval_rules: Annotated[list[ApprovalRule], Field(max_length=50)] | None = None
    rules: PolicyRules | None = None
    checks: Checks | None = None
    drift_checks: Annotated[list[DriftRule], Field(max_length=50)] | None = None

    def approval_rules_for(self, environment: str) -> list[ApprovalRule]:
        return [rule for rule in self.approval_rules or [] if rule.covers(environment)]

    def rules_for(self, environment: str) -> list[PolicyRule]:
        return [rule for rule in self.rules or [] if rule.covers(environment)]

    def checks_for(self, environment: str) -> list[Check]:
        return [check for check in self.checks or [] if check.covers(environment)]

    def drift_hours(self, environment: str) -> int | None:
        rules = [rule for rule in self.drift_checks or [] if rule.covers(environment)]
        return min((rule.every_hours for rule in rules), default=None)

    def lets_members_plan(self, environment: str) -> bool:
        said = {rule.members_may_plan for rule in self.approval_rules_for(environment)}
        return True in said and False not in said
