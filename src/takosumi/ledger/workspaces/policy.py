"""Holding a module, its configuration and its plan against the Workspace's policy."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest
from takosumi.ledger import access
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PolicyFacts
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas import codec
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.policy import BindingProfile, ManifestRules, Policy
from takosumi.schemas.rules import Check, PolicyRule

DENIED = "policy_denied"
_ADVICE = "Change that, or have an admin change the policy: `takosumi policy show`."
# capsules:write would let an app deploy in the name of whoever signs in to it.
_SCOPES = ["openid", "profile", "email", "offline_access", "capsules:read"]
_PROFILES = [
    BindingProfile(permissions=["ui.open"], delivery_type="none"),
    BindingProfile(permissions=["mcp.invoke"], delivery_type="oauth2"),
]


of_workspace = access.policy_of


def rule_digests(rules: Sequence[PolicyRule]) -> dict[str, str]:
    """The names of the rules that can hold a plan back, by a digest of what they decide."""
    return {
        digest(codec.canonical([rule.effect, rule.scope, rule.when])): rule.name
        for rule in rules
        if rule.effect != "warn"
    }


def check_digests(checks: Sequence[Check]) -> dict[str, str]:
    """As `rule_digests`."""
    return {
        digest(
            codec.canonical([check.effect, check.program, check.command, check.rules])
        ): check.name
        for check in checks
        if check.effect != "warn"
    }


def require_judged(db: Session, workspace_id: str, environment: str, by: Sequence[str]) -> None:
    held = of_workspace(db, workspace_id)
    wanted = rule_digests(held.rules_for(environment)) | check_digests(held.checks_for(environment))
    if unseen := [name for key, name in wanted.items() if key not in by]:
        raise Conflict(
            f'The policy rule "{unseen[0]}" is newer than the plan. Plan again.',
            reason="policy_changed",
        )


def allows(allowed: Sequence[str] | None, name: str) -> bool:
    return allowed is None or name in allowed or "*" in allowed


def _code(policy: Policy, facts: PolicyFacts) -> Iterator[tuple[str, str]]:
    for code, noun, allowed, used in (
        ("provider_not_allowed", "provider", policy.allowed_providers, facts.providers),
        (
            "resource_type_not_allowed",
            "resource type",
            policy.allowed_resource_types,
            facts.resource_types,
        ),
        (
            "data_source_type_not_allowed",
            "data source",
            policy.allowed_data_source_types,
            facts.data_source_types,
        ),
        (
            "provisioner_unsupported",
            "provisioner",
            policy.allowed_provisioner_types,
            facts.provisioner_types,
        ),
    ):
        yield from (
            (code, f"does not allow the {noun} {n}") for n in used if not allows(allowed, n)
        )


def _providers(policy: Policy, facts: PolicyFacts) -> Iterator[str]:
    if policy.provider_lockfile and policy.provider_lockfile.require_digest:
        for provider in facts.unlocked_providers:
            yield f"requires a committed .terraform.lock.hcl with checksums for {provider}"
    mirrored = policy.provider_installation and policy.provider_installation.require_mirror
    if mirrored and facts.uses_registry:
        yield "requires a provider mirror, and this server has none"
    if rules := policy.provider_credentials:
        for provider in facts.unbound_providers:
            if allows(rules.required_providers or [], provider):
                yield f"requires a Connection for {provider}"
        forbidden = rules.forbidden_connection_ids or []
        for connection in facts.connection_ids:
            if allows(forbidden, connection) or not allows(
                rules.allowed_connection_ids, connection
            ):
                yield f"does not allow Connection {connection}"


def _actions(policy: Policy, facts: PolicyFacts) -> Iterator[str]:
    rules = policy.lifecycle_actions
    for action in facts.lifecycle_actions:
        if not (
            rules
            and action.executor in rules.allowed_executors
            and action.runner_capability in rules.allowed_runner_capabilities
        ):
            yield (
                f'does not allow the lifecycle action "{action.id}": lifecycleActions must list '
                f"the executor {action.executor} and the capability {action.runner_capability}"
            )
        elif action.use_provider_credentials and not rules.allow_provider_credentials:
            yield f'does not let the lifecycle action "{action.id}" use provider credentials'


def scope_refusal(policy: Policy, scopes: Sequence[str]) -> str | None:
    allowed = (policy.repository_install_ux or ManifestRules()).allowed_oidc_scopes
    refused = [s for s in scopes if not allows(_SCOPES if allowed is None else allowed, s)]
    return f"does not allow a manifest the scope {refused[0]}" if refused else None


def access_refusal(
    policy: Policy, permissions: Sequence[str], delivery: str
) -> tuple[str, str] | None:
    """Whether the "permission" or the "delivery" is refused to a manifest, and in what words."""
    rules = policy.repository_install_ux or ManifestRules()
    names, types = rules.allowed_interface_permissions, rules.allowed_interface_delivery_types
    profiles = rules.allowed_interface_binding_profiles
    # A policy that only widens the lists is not held to the stock pairs.
    is_paired = profiles is not None or (names is None and types is None)
    profiles = _PROFILES if profiles is None else profiles
    names = [n for item in profiles for n in item.permissions] if names is None else names
    types = [item.delivery_type for item in profiles] if types is None else types
    for name in permissions:
        if not allows(names, name):
            return "permission", f"does not allow a manifest the permission {name}"
    pairs = (p.permissions for p in profiles if p.delivery_type == delivery)
    fits = any(all(allows(pair, name) for name in permissions) for pair in pairs)
    if not allows(types, delivery) or (is_paired and not fits):
        wanted = f"{', '.join(permissions)} with the delivery {delivery}"
        return "delivery", f"does not allow a manifest {wanted}"
    return None


def _manifest(policy: Policy, facts: PolicyFacts) -> Iterator[str]:
    if text := scope_refusal(policy, facts.oidc_scopes):
        yield text
    for item in facts.manifest_access:
        if found := access_refusal(policy, item.permissions, item.delivery_type):
            yield found[1]


def violations(policy: Policy, facts: PolicyFacts) -> list[Diagnostic]:
    found = [*_code(policy, facts)]
    for rule in (_providers, _actions, _manifest):
        found += [(DENIED, text) for text in rule(policy, facts)]
    most = policy.quota.resources if policy.quota else None
    if most is not None and facts.grows_to is not None and facts.grows_to > most:
        found.append((DENIED, f"allows {most} resources in a Capsule, not {facts.grows_to}"))
    return [
        Diagnostic(code=code, message=f"The Workspace's policy {text}.", detail=_ADVICE)
        for code, text in found
    ]


def require(db: Session, workspace_id: str, facts: PolicyFacts) -> None:
    if found := violations(of_workspace(db, workspace_id), facts):
        causes = " ".join(item.message for item in found[:5])
        raise Conflict(f"{causes} {_ADVICE}", reason=DENIED)


def require_room(db: Session, workspace_id: str) -> None:
    """For one more Capsule."""
    quota = of_workspace(db, workspace_id).quota
    if quota is None or quota.capsules is None:
        return
    db.get(WorkspaceRow, workspace_id, lock=True)
    live = sa.select(CapsuleRow.id).where(
        CapsuleRow.workspace_id == workspace_id, CapsuleRow.status != "destroyed"
    )
    if db.count(live) >= quota.capsules:
        message = f"The Workspace's policy allows {quota.capsules} Capsules. Destroy one first."
        raise Conflict(message, reason=DENIED)


def subject_of(capsule: CapsuleRow, settings: CapsuleSettings) -> dict[str, object]:
    """A Capsule as rules see it."""
    return {
        "id": capsule.id,
        "name": capsule.name,
        "environment": capsule.environment,
        "projectId": capsule.project_id,
        "sourceId": capsule.source_id,
        "connectionIds": sorted(settings.connection_ids),
    }
