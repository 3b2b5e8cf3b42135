"""Whether a manifest's entry agrees with the module that the scan found."""

import difflib
from collections.abc import Collection, Iterator

from takosumi.runner.manifest.problems import Place, problem
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.manifest import ConsumeRequirement, ManifestModule, OutputValue, targets
from takosumi.schemas.profiles import PROFILES

Problems = Iterator[Diagnostic]
_TARGET = "requirement_target_invalid"
_UNKNOWN_URL = "https://output.invalid/:id"  # stands for an Output, and suits every profile


def problems(module: ManifestModule, graph: ModuleGraph, at: Place) -> Problems:
    for check in (_inputs, _requires, _deliveries, _outputs, _profiles, _build):
        yield from check(module, graph, at)


def _undeclared(noun: str, name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, known, n=1)
    advice = f'Did you mean "{near[0]}"?' if near else "Declare it, or remove this."
    return f'names the {noun} "{name}", which the module does not declare. {advice}'


def _unmasked(place: Place, name: str) -> Diagnostic:
    text = f'is a secret, but the variable "{name}" is not sensitive. Add `sensitive = true`.'
    return problem(place, text, "variable_not_sensitive", "warning")


def _inputs(module: ManifestModule, graph: ModuleGraph, at: Place) -> Problems:
    declared = {variable.name: variable for variable in graph.root.variables}
    delivered = {name for item in module.requires for name in targets(item).values()}
    for n, item in enumerate(module.inputs):
        here, variable = (*at, "inputs", n), declared.get(item.name)
        if variable is None:
            text = _undeclared("variable", item.name, declared)
            yield problem((*here, "name"), text, "variable_missing")
            continue
        is_name = item.source.kind.endswith("capsule_name")
        for field, kind in (("type", item.type), ("source", "string" if is_name else None)):
            if kind and variable.type not in (kind, "unknown"):
                text = f'gives a {kind}, but "{item.name}" is a {variable.type}. Make them agree.'
                yield problem((*here, field), text, "variable_type_mismatch")
        has_value = variable.has_default or item.name in delivered
        if item.source.kind == "module_default" and not has_value:
            text = f'is module_default, but "{item.name}" has no default. Give it one.'
            yield problem((*here, "source"), text, "variable_default_mismatch")
        if item.secret and not (variable.sensitive or variable.ephemeral):
            yield _unmasked(here, item.name)


def _requires(module: ManifestModule, _: ModuleGraph, at: Place) -> Problems:
    kinds = {item.kind for item in module.requires}
    scopes = {s for item in module.requires if item.kind == "identity.oidc" for s in item.scopes}
    for n, item in enumerate(module.requires):
        here = (*at, "requires", n)
        if item.kind == "identity.oidc" and "http.endpoint" not in kinds:
            text = "needs an http.endpoint beside it, for the redirect URI. Add one."
            yield problem(here, text, "oidc_endpoint_missing")
        if item.kind == "interface.consume" and not scopes & {"capsules:read", "capsules:write"}:
            text = "can be used only through an identity.oidc with the scope capsules:read."
            yield problem(here, text, "interface_consume_unusable", "warning")


def _deliveries(module: ManifestModule, graph: ModuleGraph, at: Place) -> Problems:
    declared = {variable.name: variable for variable in graph.root.variables}
    for n, item in enumerate(module.requires):
        here = (*at, "requires", n, "deliver")
        if not isinstance(item, ConsumeRequirement) and item.deliver.bindings is not None:
            text = "needs a runtime host, and Takosumi has none. Deliver into variables instead."
            yield problem((*here, "bindings"), text, "runtime_host_required")
        elif not isinstance(item, ConsumeRequirement) and not targets(item):
            text = "names no target, which other Takosumi servers refuse. Name a variable."
            yield problem((*here, "variables"), text, _TARGET, "warning")
        for slot, name in targets(item).items():
            place, variable = (*here, "variables", slot), declared.get(name)
            if variable is None:
                yield problem(place, _undeclared("variable", name, declared), _TARGET)
            elif variable.type not in ("string", "unknown"):
                text = f'is a string, but "{name}" is a {variable.type}. Name a string variable.'
                yield problem(place, text, _TARGET)
            elif item.kind == "secret.generated" and not (variable.sensitive or variable.ephemeral):
                yield _unmasked(place, name)


def _outputs(module: ManifestModule, graph: ModuleGraph, at: Place) -> Problems:
    declared = {output.name: output for output in graph.root.outputs}
    for n, offer in enumerate(module.interfaces or []):
        for name, item in (offer.spec.inputs or {}).items():
            if not isinstance(item, OutputValue):
                continue
            place = (*at, "interfaces", n, "spec", "inputs", name, "outputName")
            if (output := declared.get(item.output_name)) is None:
                text = _undeclared("output", item.output_name, declared)
                yield problem(place, text, "interface_output_missing")
            elif output.sensitive or output.ephemeral:
                text = f'names "{output.name}", which is sensitive. Publish a plain output.'
                yield problem(place, text, "interface_output_sensitive")


def _profiles(module: ManifestModule, _: ModuleGraph, at: Place) -> Problems:
    """Any type may be offered. One that clients know is of use only as they know it."""
    for n, offer in enumerate(module.interfaces or []):
        if profile := PROFILES.get((offer.spec.type, offer.spec.version)):
            inputs = (offer.spec.inputs or {}).items()
            resolved = {name: getattr(item, "value", _UNKNOWN_URL) for name, item in inputs}
            for cause in profile.problems(offer.spec.compiled(), resolved):
                text = f"will be skipped by clients: {cause}."
                yield problem((*at, "interfaces", n, "spec"), text, "interface_unusable", "warning")


def _build(module: ManifestModule, graph: ModuleGraph, at: Place) -> Problems:
    if module.source_build is None:
        return
    tree, here = graph.tree, (*at, "sourceBuild")
    text = f'is not inside the Source\'s path "{tree.root}". Widen that path, and name the module.'
    for n, command in enumerate(module.source_build.commands):
        if tree.from_top(command.working_directory or ".") is None:
            yield problem((*here, "commands", n, "workingDirectory"), text, "source_build_invalid")
    for n, output in enumerate(module.source_build.outputs):
        if tree.from_top(output) in (None, "."):
            yield problem((*here, "outputs", n), text, "source_build_invalid")
