"""A clone's root modules, read from their text. It only proposes: the server has the last word."""

import os
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from takosumi.base.errors import Failure
from takosumi.runner import working_tree
from takosumi.runner.scan.calls import read_calls
from takosumi.runner.scan.graph import VENDORED, is_local
from takosumi.runner.scan.outline import Block, backend_block, documents
from takosumi.runner.tree import auto_var_files, is_configuration

_NOT_DEPLOYED = {VENDORED, ".terraform", "examples", "example", "fixtures", "testdata", "tests"}
_LIBRARIES = {"modules", "module", "_modules", "templates", "template", "lib"}


@dataclass
class Module:
    top: Path
    path: str
    files: list[tuple[Path, Block]] = field(default_factory=list)
    children: list["Module"] = field(default_factory=list)
    remote: list[str] = field(default_factory=list)  # the sources that need vendoring
    problem: str | None = None

    @property
    def folder(self) -> Path:
        return self.top / self.path

    def blocks(self, *types: str) -> list[Block]:
        return [block for _, file in self.files for block in file.children(*types)]

    @cached_property
    def family(self) -> list["Module"]:
        """It and all that it calls."""
        found = [self]
        for module in found:
            found += [it for it in module.children if all(it is not known for known in found)]
        return found

    @cached_property
    def text(self) -> str:
        paths = (path for module in self.family for path, _ in module.files)
        return "\n".join(path.read_text("utf-8", "replace") for path in paths)

    @property
    def backend(self) -> Block | None:
        return backend_block(file for _, file in self.files)

    @property
    def backend_type(self) -> str:
        return (*self.backend.labels, self.backend.type)[0] if self.backend else "local"

    @property
    def variables(self) -> dict[str, Block]:
        return {block.labels[0]: block for block in self.blocks("variable") if block.labels}

    @property
    def providers(self) -> list[str]:
        """By local name."""
        found = set()
        for module in self.family:
            for block in (
                b for t in module.blocks("terraform") for b in t.children("required_providers")
            ):
                found |= {*block.attributes}
            found |= {
                b.labels[0].partition("_")[0]
                for b in module.blocks("provider", "resource", "data")
                if b.labels
            }
        return sorted(found - {"terraform", "//"})

    @property
    def state_reads(self) -> int:
        blocks = (block for module in self.family for block in module.blocks("data"))
        return sum(block.labels[:1] == ["terraform_remote_state"] for block in blocks)

    @property
    def remote_sources(self) -> list[str]:
        return sorted({source for module in self.family for source in module.remote})

    @property
    def looks_deployed(self) -> bool:
        """Nothing may call a shared module yet, and then only this tells it from a stack."""
        steps = {*self.path.split("/")}
        has_state = any(
            (self.folder / name).exists() for name in ("terraform.tfstate", "terraform.tfstate.d")
        )
        is_library = bool(steps & _LIBRARIES)
        return has_state or (
            not steps & _NOT_DEPLOYED and (self.backend is not None or not is_library)
        )


class Layout:
    """The modules among these files. Only `read` opens any."""

    def __init__(self, top: Path, names: list[str]) -> None:
        self.top, self.names = top, names
        self.by_folder: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self.by_folder[posixpath.dirname(name) or "."].append(posixpath.basename(name))
        self.modules = {
            path: Module(self.top, path)
            for path, names in self.by_folder.items()
            if any(map(is_configuration, names)) and ".terraform" not in path.split("/")
        }

    def read(self) -> Self:
        for module in self.modules.values():
            self._read(module)
        return self

    def _read(self, module: Module) -> None:
        try:
            module.files = list(documents(module.folder))
            calls = read_calls(module.folder, lambda _: None)
        except Failure as failure:
            module.problem, calls = str(failure), []
        for call in calls:
            target = Path(os.path.realpath(module.folder / call.source.replace("//", "/")))
            if not is_local(call.source):
                module.remote.append(call.source)
            elif target.is_relative_to(self.top) and (
                child := self.modules.get(target.relative_to(self.top).as_posix())
            ):
                module.children.append(child)

    def roots(self, below: str) -> list[Module]:
        """Those that nothing calls. An example or a test that calls a stack does not count."""
        callers = (
            it
            for it in self.modules.values()
            if VENDORED in it.path or not {*it.path.split("/")} & _NOT_DEPLOYED
        )
        called = {child.path for module in callers for child in module.children}
        inside = (
            it
            for it in self.modules.values()
            if below in (".", it.path) or it.path.startswith(f"{below}/")
        )
        # A folder of files that are only linked into stacks is no stack itself.
        linked = {
            path.resolve()
            for module in self.modules.values()
            for path, _ in module.files
            if path.resolve().parent != module.folder
        }
        return [
            module
            for module in inside
            if module.path not in called
            and module.looks_deployed
            and not (module.files and all(path in linked for path, _ in module.files))
        ]

    def files_near(self, root: Module, pattern: re.Pattern[str]) -> list[str]:
        """From the module's folder: those in it, above it, or in plain folders there."""
        found = []
        for name in filter(pattern.search, self.names):
            folder = posixpath.dirname(name) or "."
            if folder == root.path and auto_var_files([posixpath.basename(name)]):
                continue
            home = self._home(folder)
            is_above = home == "." or root.path.startswith(f"{home}/")
            if home == root.path or (is_above and home not in self.modules):
                found.append(posixpath.relpath(name, root.path))
        return sorted(found, key=lambda name: (-name.count("../"), name))

    @cached_property
    def _with_modules(self) -> set[str]:
        return {
            "/".join(steps[:n])
            for steps in (p.split("/") for p in self.modules)
            for n in range(1, len(steps) + 1)
        }

    def _home(self, folder: str) -> str:
        """The nearest folder that has a module in it or below it."""
        while folder != "." and folder not in self._with_modules:
            folder = posixpath.dirname(folder) or "."
        return folder


class Clone(Layout):
    def __init__(self, folder: Path) -> None:
        top = working_tree.top_of(folder)
        super().__init__(top, [name for name in working_tree.names(top) if (top / name).is_file()])
        self.tracked = working_tree.tracked(top)
        self.read()
