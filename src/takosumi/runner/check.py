"""The scan and the manifest's checks, on a working tree."""

import functools
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from takosumi.base.errors import Failure, Invalid, SetupError
from takosumi.base.settings import Limits
from takosumi.runner import tools, working_copy, working_tree
from takosumi.runner.manifest.problems import module_place, problem
from takosumi.runner.manifest.propose import chosen_module, propose
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.graph import (
    VENDORED,
    ModuleGraph,
    first_plan_notes,
    module_paths,
    read_graph,
)
from takosumi.runner.scan.module import scan_module
from takosumi.runner.tofu import releases
from takosumi.runner.tofu.lockfile import LOCK_FILE, read_lock
from takosumi.runner.tree import Tree
from takosumi.schemas.common import Diagnostic


@dataclass(frozen=True)
class Checked:
    tree: Tree
    graphs: list[ModuleGraph]
    diagnostics: list[Diagnostic]
    default_module: str | None  # what an install takes unasked


def local_sandbox(tofu: tools.Tofu, scratch: Path, warn: Callable[[str], None]) -> Sandbox:
    bare = Sandbox(tofu, None)
    named = os.environ.get("TAKOSUMI_BUBBLEWRAP")
    try:
        box = replace(bare, bubblewrap=tools.find_bubblewrap(Path(named) if named else None))
        box.check(scratch)
    except SetupError as error:
        warn(f"The sandbox cannot run here ({error}). Going on without it.")
        return bare
    return box


def check(box: Sandbox, folder: Path, scratch: Path) -> Checked:
    top, source, limits = working_tree.top_of(folder), scratch / "source", Limits()
    tree = working_copy.copy_tree(top, source, limits)
    scan = functools.cache(lambda path: scan_module(box, source, path, scratch))
    graphs = [
        read_graph(tree, path, lambda paths: list(map(scan, paths)), limits)
        for path in _roots(tree, folder.resolve().relative_to(top).as_posix())
    ]
    found = [item for graph in graphs for item in graph.diagnostics]
    found += [*tree.manifest.problems, *_listed_modules(tree)]
    for graph in (graph for graph in graphs if graph.complete):  # or it would be a mere echo
        proposal = propose(graph)
        found += [*_refusals(graph, source, box.tofu.version), *first_plan_notes(graph)]
        found += proposal.diagnostics if proposal else []
    chosen = tree.resolve(chosen_module(tree))
    graphs.sort(key=lambda graph: graph.path != chosen)
    distinct = list({str(item): item for item in found}.values())
    return Checked(tree, graphs, distinct, chosen if chosen in tree.modules else None)


def _refusals(graph: ModuleGraph, source: Path, usual: str) -> Iterator[Diagnostic]:
    """What an install finds after its scan."""
    try:
        releases.choose(
            graph, usual, set(), os.environ.get("TAKOSUMI_OPENTOFU_CHANNEL") or tools.CHANNEL
        )
    except Invalid as refusal:
        yield Diagnostic(code=refusal.reason, message=refusal.message)
    try:
        if (lock := source / graph.path / LOCK_FILE).is_file():
            read_lock(lock.read_bytes())
    except Failure as failure:
        yield from (item.model_copy(update={"path": graph.path}) for item in failure.diagnostics)


def _roots(tree: Tree, below: str) -> list[str]:
    """The manifest's modules and the one that an install would take. Failing those, all."""
    document = tree.manifest.document
    keys = document.install.modules if document else ()
    named = [tree.resolve(chosen_module(tree)) if below == "." else below, *map(tree.resolve, keys)]
    inside = [
        path
        for path in module_paths(tree)
        if posixpath.relpath(path, below).partition("/")[0] != ".."
    ]
    own = [path for path in inside if VENDORED not in path.split("/")]
    return [path for path in inside if path in named] or own or [below]


def _listed_modules(tree: Tree) -> list[Diagnostic]:
    if (document := tree.manifest.document) is None:
        return []
    text = "names a folder without an OpenTofu module. Count from the top of the repository."
    found = [
        problem(module_place(key), text, "module_missing")
        for key in document.install.modules
        if tree.resolve(key) not in tree.modules
    ]
    if document.install.default_module not in (None, chosen := chosen_module(tree)):
        text = f'is not what an install takes unasked: the scan chooses "{chosen}".'
        found.append(problem(("install", "defaultModule"), text, "default_unused", "warning"))
    return found
