"""Whether a configuration fits a module, this server and the Workspace's policy."""

from collections.abc import Collection
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import dependencies
from takosumi.ledger.connections.catalog import is_reserved
from takosumi.ledger.tables.documents import PolicyFacts
from takosumi.ledger.workspaces import policy
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.policy import BindingProfile
from takosumi.secrecy.credentials import find_credential
from takosumi.workflows.configuration import inputs, tofu_version
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.interfaces import blueprints
from takosumi.workflows.services import Services


def module_facts(graph: ModuleGraph) -> PolicyFacts:
    scans = graph.scans.values()
    return PolicyFacts(
        providers=list(graph.constraints),
        resource_types=sorted({name for scan in scans for name in scan.resources}),
        data_source_types=sorted({name for scan in scans for name in scan.data_sources}),
        provisioner_types=sorted({name for scan in scans for name in scan.provisioners}),
    )


def configured_facts(s: Services, graph: ModuleGraph, settings: CapsuleSettings) -> PolicyFacts:
    facts = module_facts(graph)
    bound = {(binding.provider, binding.label) for binding in settings.provider_bindings}
    unbound = {
        item.provider for item in graph.requirements if (item.provider, item.label) not in bound
    }
    facts.unbound_providers = sorted(unbound)
    facts.connection_ids = sorted(settings.connection_ids)
    facts.lifecycle_actions = settings.lifecycle_actions or []
    facts.uses_registry = bool(facts.providers) and s.settings.provider_mirror is None
    facts.oidc_scopes = settings.oidc_client.scopes if settings.oidc_client else []
    facts.manifest_access = _manifest_access(settings)
    return facts


def _manifest_access(settings: CapsuleSettings) -> list[BindingProfile]:
    if (added := settings.manifest) is None:
        return []
    offers = [b for b in settings.interface_blueprints or [] if b.key in added.blueprints]
    needs = [r for r in settings.required_interfaces or [] if r.key in (added.consumes or [])]
    asked = [(r.permissions, r.delivery.type) for offer in offers for r in offer.bindings or []]
    asked += [(need.permissions, need.delivery.type) for need in needs]
    return [BindingProfile(permissions=names, delivery_type=kind) for names, kind in asked]


def supplied_to(db: Session, capsule_id: str) -> list[str]:
    edges = dependencies.of_consumer(db, capsule_id)
    return [name for edge in edges for name in dependencies.supplied(db, edge)]


def check_commands(s: Services, settings: CapsuleSettings) -> None:
    """Commands are stored in clear and shown to reviewers."""
    profile = s.profile(settings.runner_id)
    for number, command in enumerate(
        settings.source_build.commands if settings.source_build else []
    ):
        _refuse_credential(f"sourceBuild.commands.{number}", {"argv": command.argv})
    for number, action in enumerate(settings.lifecycle_actions or []):
        place = f"lifecycleActions.{number}"
        _refuse_credential(place, {"command": action.command, "env": action.env})
        if reserved := next(filter(is_reserved, action.env or {}), None):
            raise Invalid(f"{place}.env.{reserved} is reserved. Choose another name.")
        if action.executor != "runner" or action.runner_capability not in profile.capabilities:
            raise Invalid(
                f'{place} cannot run on "{settings.runner_id}", which offers the executor runner '
                f"with: {', '.join(profile.capabilities) or 'no capability'}.",
                reason="runner_capability_missing",
            )


def _refuse_credential(place: str, value: dict[str, Any]) -> None:
    if inner := find_credential(value, by_name=True):
        raise Invalid(f"{place}.{inner} looks like a credential. Keep that in a Connection.")


def _check_allowlist(graph: ModuleGraph, settings: CapsuleSettings) -> None:
    plain = {output.name for output in graph.root.outputs if not output.sensitive}
    for name, wanted in settings.output_allowlist.items():
        if wanted.required and (wanted.sensitive or wanted.output not in plain):
            raise Invalid(
                f'outputAllowlist.{name} requires the Output "{wanted.output}", which is sensitive '
                f"or not declared. Choose from: {', '.join(sorted(plain)) or 'none'}.",
                reason="output_allowlist_mismatch",
            )


def require(
    db: Session,
    s: Services,
    workspace_id: str,
    graph: ModuleGraph,
    settings: CapsuleSettings,
    values: dict[str, Any],
    supplied: Collection[str],
) -> None:
    """`supplied` names the variables that Dependencies set."""
    proposals.require_unchanged(graph, settings)
    check_commands(s, settings)
    if settings.opentofu_version:
        tofu_version.require_accepted(graph, settings.opentofu_version)
    _check_allowlist(graph, settings)
    blueprints.check(settings.interface_blueprints or [], graph)
    inputs.resolve(db, s, workspace_id, graph, settings, values, supplied)
    policy.require(db, workspace_id, configured_facts(s, graph, settings))


READOPT = (
    "If the commit has changed what the module needs, take it with a re-adoption plan: "
    "`takosumi plan` with --var, --unset, --connection or --readopt makes one."
)
