"""What lies around a module: which folders are deployed, and what variable files give."""

import os
import posixpath
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from takosumi.runner.estate.roots import Layout
from takosumi.runner.estate.stacks import VAR_FILE
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.tfvars import decode_files
from takosumi.runner.tree import auto_var_files
from takosumi.schemas import codec
from takosumi.schemas.common import Wire
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import without_credentials
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_MOST_FILES = 50
_LARGEST_FILE = 256 * 1024


class VariableFile(Wire):
    name: str  # from the module's folder
    is_automatic: bool  # OpenTofu loads it unasked
    values: dict[str, Any] | None = None  # without secrets. None if it could not be read.


def _layout(source: Path) -> Layout:
    paths = (Path(at, name) for at, _, names in os.walk(source) for name in names)
    names = [path.relative_to(source).as_posix() for path in paths if path.is_file()]
    return Layout(source.resolve(), names)


def root_modules(reader: SnapshotReader) -> list[str]:
    """The folders that look deployed. It only orders a list, so a failure names none."""

    def find() -> dict[str, Any]:
        with suppress(RecursionError, ValueError, OSError):
            return {"roots": [module.path for module in _layout(reader.source).read().roots(".")]}
        return {"roots": []}

    return list(reader.remembered("roots", find)["roots"])


def _text(source: Path, graph: ModuleGraph, name: str) -> str | None:
    """As a Run finds it: from the module's folder, or else from the top."""
    for path in (posixpath.join(graph.path, name), name):
        with suppress(OSError, ValueError):
            if (real := graph.tree.resolve(path)) and (file := source / real).is_file():
                return file.read_text("utf-8-sig") if file.stat().st_size < _LARGEST_FILE else None
    return None


def _shown(graph: ModuleGraph, values: Any) -> dict[str, Any] | None:
    if not isinstance(values, dict):
        return None
    given = (item for item in graph.root.variables if item.name in values)
    return without_credentials({v.name: REDACTED if v.is_marked else values[v.name] for v in given})


def variable_files(
    s: Services, reader: SnapshotReader, graph: ModuleGraph, chosen: Collection[str]
) -> list[VariableFile]:
    """The automatic ones, weakest first, then `chosen` and the others that are near the module."""

    def find() -> dict[str, Any]:
        layout = _layout(reader.source)
        automatic = auto_var_files(layout.by_folder[graph.path])
        module = layout.modules.get(graph.path)
        near = layout.files_near(module, VAR_FILE) if module else []
        near = [name for name in near if name.isprintable() and "," not in name]
        names = list(dict.fromkeys([*automatic, *chosen, *near[-_MOST_FILES:]]))
        texts = {n: text for n in names if (text := _text(reader.source, graph, n)) is not None}
        values = decode_files(s.own_sandbox, s.settings.scratch_dir, texts)
        files = [
            VariableFile(name=n, is_automatic=n in automatic, values=_shown(graph, values.get(n)))
            for n in names
        ]
        return {"files": codec.loads(codec.dumps(files))}

    if not (graph.complete and graph.root.variables):
        return []
    try:
        found = reader.remembered(f"variable files {[graph.path, *chosen]}", find)
    except ValueError:  # OpenTofu did not run. That is not remembered, and the plan will tell.
        return []
    return [VariableFile.model_validate(item) for item in found["files"]]
