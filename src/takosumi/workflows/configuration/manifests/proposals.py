"""Whether a manifest's proposal may be taken, and whether it is still the one that was."""

from collections.abc import Collection, Iterator

from takosumi.base.errors import Invalid
from takosumi.ledger.oidc.clients import SCOPES
from takosumi.ledger.workspaces import policy
from takosumi.runner.manifest.problems import PREFIX, module_place, problem
from takosumi.runner.manifest.propose import described, propose
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.manifest import BindingRequest, ConsumeRequirement, ManifestModule
from takosumi.schemas.policy import Policy
from takosumi.schemas.proposals import ManifestUse, Proposal, changed_grants

_WITHOUT = 'To go on without the manifest, set options.manifestUse to "ignore" (--manifest ignore).'


def refusal(code: str, message: str, reason: str | None = None) -> Invalid:
    code = PREFIX + code.removeprefix(PREFIX)
    return Invalid(message, code=f"{PREFIX}invalid", diagnosticCode=code, reason=reason or code)


def _disallowed(rules: Policy, key: str, module: ManifestModule) -> Iterator[Diagnostic]:
    at = module_place(key)
    requests: list[tuple[tuple[str | int, ...], ConsumeRequirement | BindingRequest]] = [
        ((*at, "interfaces", n, "bindingRequests", m), request)
        for n, offer in enumerate(module.interfaces or [])
        for m, request in enumerate(offer.binding_requests)
    ]
    for n, item in enumerate(module.requires):
        if item.kind == "interface.consume":
            requests.append(((*at, "requires", n), item))
        elif item.kind == "identity.oidc" and not {*item.scopes} <= {*SCOPES}:
            known = f"may name only these scopes: {', '.join(SCOPES)}."
            yield problem((*at, "requires", n, "scopes"), known, "oidc_scope_disallowed")
        elif item.kind == "identity.oidc" and (text := policy.scope_refusal(rules, item.scopes)):
            yield problem((*at, "requires", n, "scopes"), _denied(text), "oidc_scope_disallowed")
    for place, request in requests:
        if found := policy.access_refusal(rules, request.permissions, request.delivery.type):
            part, text = found
            field = "permissions" if part == "permission" else part
            yield problem((*place, field), _denied(text), f"interface_{part}_disallowed")


def _denied(text: str) -> str:
    return f"is refused: the Workspace's policy {text}. An admin can change repositoryInstallUx."


def judged(graph: ModuleGraph, rules: Policy) -> Proposal | None:
    proposal, entry = propose(graph), described(graph)
    if proposal and entry and (denied := list(_disallowed(rules, *entry))):
        proposal.status, proposal.diagnostics = "invalid", [*proposal.diagnostics, *denied]
    return proposal


def require_valid(graph: ModuleGraph, proposal: Proposal) -> None:
    if errors := [item for item in proposal.diagnostics if item.severity == "error"]:
        is_unread = graph.tree.manifest.status == "invalid"
        raise refusal(
            errors[0].code or "",
            "\n".join([*map(str, errors[:5]), _WITHOUT]),
            "repository_install_manifest_invalid" if is_unread else None,
        )


def acceptable(graph: ModuleGraph, rules: Policy, use: ManifestUse | None) -> Proposal | None:
    proposal = None if use == "ignore" else judged(graph, rules)
    if proposal:
        require_valid(graph, proposal)
    return proposal


def require_unchanged(graph: ModuleGraph, settings: CapsuleSettings) -> None:
    """A commit cannot change what its Capsule is granted. Only a re-adoption can."""
    if settings.manifest_use == "ignore":
        return
    proposal = propose(graph)
    if proposal and settings.manifest:
        require_valid(graph, proposal)
    if changed := changed_grants(settings.manifest, proposal, settings.manifest_use):
        raise Invalid(
            f"This commit's manifest changes what the Capsule is granted: {', '.join(changed)}. "
            "`takosumi plan CAPSULE` shows what it asks for.",
            reason="readoption_required",
        )


def require_not_overridden(settings: CapsuleSettings, injected: Collection[str]) -> None:
    """A Dependency that is added later must not replace a value that the Run shows as pinned."""
    if settings.manifest and (both := sorted({*injected} & {*settings.manifest.variables})):
        message = f'A Dependency sets "{both[0]}", which the manifest supplies. Remove it.'
        raise refusal("configuration_conflict", message)


def require_user_inputs(graph: ModuleGraph, names: set[str]) -> None:
    """A configuration plan may patch only what the manifest asks the user for."""
    entry = described(graph)
    asked = [item.name for item in (entry[1].inputs if entry else []) if item.source.kind == "user"]
    if others := sorted(names - set(asked)):
        raise refusal(
            "variable_not_user_input",
            f'variablePatch names "{others[0][:128]}", which is not one of the manifest\'s user '
            f"inputs ({', '.join(asked) or 'none'}). Other variables take a re-adoption plan.",
        )
