"""A root module and the local modules that it calls. An incomplete graph is never published."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from takosumi.base.settings import Limits
from takosumi.runner.scan.module import ModuleScan
from takosumi.runner.tree import ENTRY_FILES, Tree, is_configuration
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.modules import ProviderRequirement

WELL_KNOWN = tuple(dict.fromkeys(posixpath.dirname(path) or "." for path in ENTRY_FILES))
VENDORED = "vendored-modules"
ESCAPES = "local_module_source_escapes_capsule"
_LOCAL = ("./", "../", ".\\", "..\\")


def detected(tree: Tree) -> list[str]:
    """The folders that have one of the spec's files, in its order."""
    return [
        path for path in WELL_KNOWN if path in tree.modules and tree.modules[path].has_entry_file
    ]


def module_paths(tree: Tree) -> list[str]:
    """The detected ones first, then the other well-known folders."""
    known = [path for path in WELL_KNOWN if path in tree.modules]
    return list(dict.fromkeys([*detected(tree), *known, *sorted(tree.modules)]))


def default_module(tree: Tree) -> str:
    """The module to take when none is named. "." if there is no clear choice."""
    paths = [path for path in module_paths(tree) if VENDORED not in path.split("/")]
    return paths[0] if len(paths) == 1 or (paths and paths[0] in WELL_KNOWN) else "."


def is_local(source: str) -> bool:
    return source.startswith(_LOCAL)


def without_credentials(source: str) -> str:
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|(?<=sshkey=)[^&]*", "", source)


def remote_module(name: str, source: str, folder: str) -> Diagnostic:
    shown = without_credentials(source)
    return Diagnostic(
        code="remote_module_unsupported",
        message=f'Module "{name}" has the remote source {shown}, and modules are never fetched.',
        detail="Run `takosumi vendor` in your working tree, then commit and push what it changes.",
        path=folder,
    )


@dataclass
class ModuleGraph:
    tree: Tree
    path: str  # the root module's real folder
    scans: dict[str, ModuleScan] = field(default_factory=dict)  # by folder, the root first
    folders: dict[str, str] = field(default_factory=dict)  # by call path, such as `network.dns`
    diagnostics: list[Diagnostic] = field(default_factory=list)

    @property
    def root(self) -> ModuleScan:
        return self.scans.get(self.path) or ModuleScan()

    @property
    def has_var_files(self) -> bool:
        return self.path in self.tree.modules and self.tree.modules[self.path].has_var_files

    @property
    def complete(self) -> bool:
        return all(item.severity != "error" for item in self.diagnostics)

    @property
    def requirements(self) -> list[ProviderRequirement]:
        """The root's provider configurations, and one for each provider that only children use."""
        if not self.complete:
            return []
        found = list(self.root.providers)
        for item in (item for scan in self.scans.values() for item in scan.providers):
            if all(known.provider != item.provider for known in found):
                found.append(item.model_copy(update={"child_alias": None}))
        return found

    @property
    def required_versions(self) -> list[tuple[str, str]]:
        """Each module's folder, with a constraint that it puts on OpenTofu."""
        outlines = {folder: scan.outline for folder, scan in self.scans.items() if scan.outline}
        return [(folder, c) for folder, o in outlines.items() for c in o.required_versions]

    @property
    def named_version(self) -> str | None:
        return self.tree.modules[self.path].opentofu_version if self.complete else None

    @property
    def constraints(self) -> dict[str, str]:
        merged: dict[str, set[str]] = {}
        for scan in self.scans.values() if self.complete else ():
            for provider, constraints in scan.constraints.items():
                merged.setdefault(provider, set()).update(constraints)
        return {provider: ", ".join(sorted(parts)) for provider, parts in sorted(merged.items())}


def read_graph(
    tree: Tree, path: str, scan: Callable[[list[str]], list[ModuleScan]], limits: Limits
) -> ModuleGraph:
    """`scan` reads several folders at once, so the graph is walked level by level."""
    graph = ModuleGraph(tree, tree.resolve(path) or path)
    if graph.path not in tree.modules:
        graph.diagnostics.append(_no_module(tree, graph.path))
        return graph
    level = {"": graph.path}
    for _ in range(limits.module_depth + 1):
        graph.folders |= level
        if len(graph.folders) > limits.modules:
            break
        fresh = [folder for folder in dict.fromkeys(level.values()) if folder not in graph.scans]
        _add_scans(graph, fresh, scan)
        level = {
            f"{key}.{name}".lstrip("."): child
            for key, folder in level.items()
            for name, source in graph.scans[folder].calls.items()
            if (child := _follow(graph, folder, name, source))
        }
        if not level:
            graph.diagnostics += _root_notes(graph)
            return graph
    graph.diagnostics.append(
        Diagnostic(
            code="too_large",
            message=f"Module calls are more than {limits.module_depth} deep "
            f"or {limits.modules} in number, at module {next(iter(level))[:200]}.",
            detail="Check that no module calls itself.",
        )
    )
    return graph


def _add_scans(
    graph: ModuleGraph, folders: list[str], scan: Callable[[list[str]], list[ModuleScan]]
) -> None:
    readable = []
    for folder in folders:
        obstacles = graph.tree.obstacles_in(folder)
        blocked = [path for path in obstacles if _is_loaded(path, folder == graph.path)]
        graph.scans[folder] = ModuleScan(diagnostics=list(map(graph.tree.obstacle, blocked)))
        if not blocked and folder in graph.tree.modules:
            readable.append(folder)
    graph.scans.update(zip(readable, scan(readable), strict=True))
    graph.diagnostics += [item for folder in folders for item in graph.scans[folder].diagnostics]


def _is_loaded(path: str, in_root: bool) -> bool:
    name = posixpath.basename(path)
    unasked = r"terraform\.tfvars(\.json)?|.*\.auto\.tfvars(\.json)?|\.terraform\.lock\.hcl"
    return is_configuration(name) or (in_root and bool(re.fullmatch(unasked, name)))


def _follow(graph: ModuleGraph, folder: str, name: str, source: str) -> str | None:
    """The folder that a call leads to. If there is none, the graph records why."""
    tree = graph.tree
    child = tree.resolve(posixpath.normpath(posixpath.join(folder, source.replace("\\", "/"))))
    if not is_local(source):
        problem = remote_module(name, source, folder)
    elif child is None:
        from_top = posixpath.normpath(posixpath.join(tree.root, folder, source.replace("\\", "/")))
        module = posixpath.normpath(posixpath.join(tree.root, graph.path))
        problem = Diagnostic(
            code=ESCAPES,
            message=f'Module "{name}" has the source {source}, which lies outside the snapshot.',
            detail="Commit it to this repository, and make the Source's path include it."
            if tree.root == "." or from_top.partition("/")[0] == ".."
            else f'Only "{tree.root}" was fetched. Take the whole repository as the Source, '
            f'and "{module}" as its module.',
            path=folder,
        )
    elif child in tree.obstacles:
        problem = tree.obstacle(child)
    elif child not in tree.modules:
        problem = Diagnostic(
            code="local_module_source_missing",
            message=f'Module "{name}" has the source {source}, which holds no configuration.',
            detail="Check the path, and that its files are committed.",
            path=folder,
        )
    else:
        return child
    if problem not in graph.diagnostics:
        graph.diagnostics.append(problem)
    return None


def _no_module(tree: Tree, path: str) -> Diagnostic:
    if path in tree.obstacles:
        return tree.obstacle(path)
    paths = module_paths(tree)
    listed = ", ".join(f'"{path}"' for path in paths[:10]) + (", ..." if len(paths) > 10 else "")
    return Diagnostic(
        code="opentofu_configuration_missing",
        message=f'There is no OpenTofu module (no .tf or .tofu file) in "{path}".',
        detail=f"Choose a module path (--module): {listed}."
        if paths
        else "The snapshot has none. Check the URL, the ref and the path.",
    )


def _root_notes(graph: ModuleGraph) -> list[Diagnostic]:
    tree, outline = graph.tree, graph.root.outline
    notes = []
    if outline and outline.enforces_encryption:
        notes.append(
            Diagnostic(
                code="state_encryption_enforced",
                message="The module enforces its own state encryption, so its state is unreadable.",
                detail="Remove `enforced = true`. Takosumi encrypts state and plans itself.",
                path=graph.path,
            )
        )
    if graph.complete:
        inside = tuple("" if folder == "." else f"{folder}/" for folder in graph.scans)
        near = [path for path in tree.obstacles if path.startswith(inside)]
        if any(scan.outline and scan.outline.lists_files for scan in graph.scans.values()):
            far = (path for path in tree.obstacles if not path.startswith(inside))
            near += [path for path in far if tree.obstacles[path] != "lfs_pointer"]
        notes += [tree.obstacle(path, "warning") for path in near[:20]]
    return notes


def first_plan_notes(graph: ModuleGraph) -> list[Diagnostic]:
    """Signs that resources already exist, in a state that this Capsule does not have."""
    outline, notes = graph.root.outline, []
    if outline and outline.backend:
        notes.append(f'The module\'s "{outline.backend}" backend is not used.')
    if graph.complete and graph.tree.modules[graph.path].has_state:
        notes.append("The committed terraform.tfstate is ignored.")
    if outline and outline.encrypts:
        notes.append("The module's own state encryption is not used.")
    advice = (
        "Takosumi keeps and encrypts the state. If these resources exist, import their state "
        "first: `takosumi install --state FILE`, or `takosumi state push`."
    )
    return [
        Diagnostic(severity="warning", code="backend_state_isolated", message=note, detail=advice)
        for note in notes
    ]
