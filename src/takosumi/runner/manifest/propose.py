"""The manifest's proposal for one scanned module."""

from collections import defaultdict
from typing import Any

from takosumi.base.ids import digest
from takosumi.runner.manifest import agreement
from takosumi.runner.manifest.problems import module_place
from takosumi.runner.scan.graph import ModuleGraph, default_module, detected
from takosumi.runner.tree import Tree
from takosumi.schemas import codec
from takosumi.schemas.builds import BuildCommand, SourceBuild
from takosumi.schemas.manifest import ManifestModule, ModuleInput, targets
from takosumi.schemas.modules import InstallModule, Variable
from takosumi.schemas.proposals import (
    Grants,
    InstallExperience,
    Projection,
    Proposal,
    VariablePresentation,
)

_PROJECTED = {"http.endpoint": "public_endpoint", "identity.oidc": "oidc_client"}


def chosen_module(tree: Tree) -> str:
    """What an install takes unasked. The manifest's default counts where the spec detects none."""
    scanned, document = default_module(tree), tree.manifest.document
    if detected(tree) or document is None:
        return scanned
    keys = list(document.install.modules)
    key = document.install.default_module or (keys[0] if len(keys) == 1 else None)
    path = key and tree.from_top(key)
    return path if path and tree.resolve(path) in tree.modules else scanned


def described(graph: ModuleGraph) -> tuple[str, ManifestModule] | None:
    """The manifest's entry for this module, and its key."""
    document, tree = graph.tree.manifest.document, graph.tree
    for key, module in document.install.modules.items() if document else ():
        if (path := tree.from_top(key)) and tree.resolve(path) == graph.path:
            return key, module
    return None


def propose(graph: ModuleGraph) -> Proposal | None:
    """None if the manifest says nothing of the module, which then installs as any other."""
    reading = graph.tree.manifest
    if reading.status == "invalid":
        return Proposal(status="invalid", digest=reading.digest, diagnostics=reading.problems)
    if not (reading.document and graph.complete and (entry := described(graph))):
        return None
    key, module = entry
    found = list(agreement.problems(module, graph, module_place(key)))
    if any(item.severity == "error" for item in found):
        return Proposal(status="invalid", digest=reading.digest, diagnostics=found)
    declared = {variable.name: variable for variable in graph.root.variables}
    delivered = {name for item in module.requires for name in targets(item).values()}
    inputs = [item for item in module.inputs if item.name not in delivered]
    grants = Grants(
        names={i.name: i.source.kind for i in inputs if i.source.kind.endswith("capsule_name")},
        requires=module.requires,
        interfaces=module.interfaces or [],
        source_build=module.source_build and _in_snapshot(module.source_build, graph.tree),
    )
    return Proposal(
        status="valid",
        digest=reading.digest,
        diagnostics=found,
        is_default=reading.document.install.default_module == key
        and graph.tree.resolve(chosen_module(graph.tree)) == graph.path,
        variable_presentation=[
            _presentation(item, declared[item.name])
            for item in inputs
            if item.source.kind == "user"
        ],
        install_experience=_experience(module),
        needs_endpoint=any(item.kind == "http.endpoint" for item in module.requires),
        supplied_variables=sorted({*delivered, *grants.names}),
        grants=grants,
        grant_digests=_digests(grants),
    )


def describe(graph: ModuleGraph) -> InstallModule:
    return InstallModule(
        path=graph.path,
        provider_requirements=graph.requirements,
        variables=graph.root.variables,
        outputs=graph.root.outputs,
        diagnostics=graph.diagnostics,
        required_versions=list(dict.fromkeys(text for _, text in graph.required_versions)),
        has_var_files=graph.has_var_files,
        manifest=propose(graph),
    )


def _presentation(item: ModuleInput, variable: Variable) -> VariablePresentation:
    secret = item.secret or variable.sensitive or variable.ephemeral
    return VariablePresentation.model_validate(
        dict(item)
        | {
            "type": item.type or (None if variable.type == "unknown" else variable.type),
            "secret": secret or None,
            "default_value": None if secret else variable.default,
        }
    )


def _experience(module: ManifestModule) -> InstallExperience:
    projections = [Projection(kind=i.role, variable=i.name) for i in module.inputs if i.role]
    projections += [
        Projection(kind=_PROJECTED[item.kind], variables=targets(item))
        for item in module.requires
        if item.kind in _PROJECTED
    ]
    return InstallExperience(projections=projections or None, features=module.features or None)


def _in_snapshot(build: SourceBuild, tree: Tree) -> SourceBuild:
    """The manifest counts from the repository's top, and a Capsule from its Source's path."""
    commands = []
    for command in build.commands:
        folder = tree.from_top(command.working_directory or ".")
        if folder == "." and tree.root != ".":
            folder = None
        commands.append(
            BuildCommand(argv=command.argv, working_directory=command.working_directory and folder)
        )
    return SourceBuild(commands=commands, outputs=list(map(tree.from_top, build.outputs)))


def _digests(grants: Grants) -> dict[str, str]:
    """By kind, so that a refusal can name what changed. Order and wording change nothing."""
    parts: dict[str, list[Any]] = defaultdict(list)
    for item in grants.requires:
        parts[item.kind].append(item)
    parts["inputs that take the Capsule's name"] += grants.names.items()
    parts["interfaces"] += grants.interfaces
    parts["sourceBuild"] += filter(None, [grants.source_build])
    return {
        kind: digest(b"\n".join(sorted(map(codec.canonical, items))))
        for kind, items in parts.items()
        if items
    }
