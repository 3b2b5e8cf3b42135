"""Which changed files can be ruled out for a module: only other stacks' own configuration.

Any other file may be read by a function or a provider, by a path that no text shows. So the text
of the module is used in one direction only: to keep a file that it seems to reach for.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.lockfile import LOCK_FILE
from takosumi.runner.tree import auto_var_files, configuration_files, is_configuration

# A path that leads out of its folder, as in file("${path.module}/../shared/${var.name}.json").
_UPWARDS = re.compile(r"""(?<![\w.])(\.\.(?:/[\w@+.-]*)+|\.\.(?="))(["']|$)?""", re.MULTILINE)
_COMMENT = re.compile(r"^\s*(#|//).*|\s#[^\"\n]*$", re.MULTILINE)
_PLAIN_PATH = r'\\?"(?:\$\{path\.(?:module|root)\}/)?([^"$%\\]*)\\?"'  # in JSON too
_READ = r"\b(?:template)?file\w*\(\s*+"
_PLAIN_READ = re.compile(_READ + _PLAIN_PATH)
# Signs that it may read a file at a place which its text does not show.
_COMPUTED_READ = re.compile(
    "|".join(
        [
            rf"{_READ}(?!{_PLAIN_PATH}\s*[,)])",
            rf'\bsource_(?:dir|file)"?\s*[=:]\s*+(?!{_PLAIN_PATH}|path\.(?:module|root)$)',
            r"\b(?:dirname|abspath|pathexpand)\(|\bpath\.cwd\b",
            r"(?:[\w-]|(?<!path\.module)(?<!path\.root)\})/\.\.(?![\w.])",
        ]
    ),
    re.MULTILINE,
)
_READERS = {"external", "local_file", "local_sensitive_file"}  # data sources
_LARGEST_TEXT = 1 << 20
_MORE = (
    ".tfvars",
    ".tfvars.json",
    ".tftest.hcl",
    ".tftest.json",
    ".tofutest.hcl",
    ".tofutest.json",
)


def is_stack_file(path: str) -> bool:
    """A file that OpenTofu itself loads for the module in its folder."""
    name = posixpath.basename(path)
    return is_configuration(name) or name == LOCK_FILE or name.endswith(_MORE)


def _is_within(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


class Reach:
    """Paths count from the snapshot's top. `given` are the texts in the Capsule's variables."""

    def __init__(
        self,
        graph: ModuleGraph,
        source: Path,
        module: str,
        var_files: list[str],
        given: Iterable[str],
    ) -> None:
        self._graph, self._tree, self._source = graph, graph.tree, source
        self._folders, self._given = {graph.path, *graph.scans}, "\n".join(given)
        self._module = module
        starts = (".", module, graph.path)
        self._var_files = {
            posixpath.normpath(f"{at}/{name}") for at in starts for name in var_files
        }

    def includes(self, path: str) -> bool:
        folder = posixpath.dirname(path) or "."
        if not (self._graph.complete and is_stack_file(path)) or folder in self._folders:
            return True
        # Variable files that lie apart from any module are nobody's own.
        if not is_configuration(posixpath.basename(path)) and folder not in self._tree.modules:
            is_gone_with_its_stack = not (self._source / folder).exists()
            if not is_gone_with_its_stack:
                return True
        if self._may_read_anything:
            return True
        return any(_is_within(path, place) for place in self._places) or self._is_named_below(path)

    @cached_property
    def _may_read_anything(self) -> bool:
        used = {name for scan in self._graph.scans.values() for name in scan.data_sources}
        return bool(used & _READERS) or any(map(_COMPUTED_READ.search, self._texts.values()))

    def _data(self, folder: str, code: str) -> Iterator[str]:
        """The settings and templates that the code reads, which may hold paths in their turn."""
        names = (found[1] for found in _PLAIN_READ.finditer(code))
        spelled = {f"{at}/{name}" for name in names for at in (folder, self._graph.path)}
        for path in sorted(filter(None, map(self._tree.resolve, map(posixpath.normpath, spelled)))):
            file = self._source / path
            if file.is_file() and file.stat().st_size <= _LARGEST_TEXT:
                yield file.read_text(errors="replace")

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Each module's code, without comments and without the sources of its calls."""
        graph, found = self._graph, {}
        for folder, scan in graph.scans.items():
            names = [path.name for path in (self._source / folder).iterdir() if path.is_file()]
            paths = [f"{folder}/{name}" for name in configuration_files(names)]
            if folder == graph.path:
                paths += [f"{folder}/{name}" for name in auto_var_files(names)]
                paths += filter(None, map(self._tree.resolve, self._var_files))
            files = (self._source / path for path in paths)
            text = "\n".join(file.read_text(errors="replace") for file in files if file.is_file())
            for called in scan.calls.values():
                text = re.sub(rf'(source"?\s*[=:]\s*)"{re.escape(called)}"', r"\1", text)
            text = "\n".join([text, *self._data(folder, text)])
            found[folder] = _COMMENT.sub("", text) + (
                f"\n{self._given}" if folder == graph.path else ""
            )
        return found

    @cached_property
    def _places(self) -> set[str]:
        """The files and folders outside its modules that it names or links to."""
        own_links = [
            link for link in (*self._tree.links, *self._tree.obstacles) if self._is_own(link)
        ]
        spelled = {self._module, *self._var_files, *self._named(), *own_links}
        return {place for path in spelled for place in self._hops(path)} - self._folders

    def _is_own(self, path: str) -> bool:
        """A file belongs to the nearest module above it."""
        while (path := posixpath.dirname(path)) and path not in self._tree.modules:
            pass
        return (path or ".") in self._folders

    def _named(self) -> Iterator[str]:
        for folder, text in self._texts.items():
            for found in _UPWARDS.finditer(text):
                known = posixpath.dirname(found[1]) if found[2] is None else found[1]
                # A bare path counts from the root module, also in a child.
                for start in (folder, self._graph.path):
                    place = posixpath.normpath(posixpath.join(start, known))
                    yield (
                        "." if place.partition("/")[0] == ".." and not place.strip("./") else place
                    )

    def _hops(self, path: str) -> Iterator[str]:
        """The path, each link on the way, and where it ends."""
        seen = set()
        while path not in seen:
            seen.add(path)
            yield path
            if (target := self._tree.links.get(path)) is not None:
                path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            else:
                path = self._tree.resolve(path) or path

    def _is_named_below(self, path: str) -> bool:
        """Configuration in a subfolder may be its data, such as a template that it uploads."""
        for folder in (folder for folder in self._texts if _is_within(path, folder)):
            step = re.escape(posixpath.relpath(path, folder).partition("/")[0])
            reaches = rf'fileset|path\.(module|root|cwd)(?!\}}/[\w.])|[/"]{step}/|/{step}"|^{step}/'
            if any(
                re.search(reaches, self._texts[at], re.MULTILINE)
                for at in (folder, self._graph.path)
            ):
                return True
        return False
