"""A Workspace file's text. Each error names its line."""

import bisect
import datetime
import re
import tomllib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from takosumi.cli import values
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas import codec
from takosumi.schemas.problems import describe
from takosumi.schemas.workspace_file import CapsuleEntry, Values, WorkspaceFile
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import find_credential

Place = Sequence[str | int]
_LARGEST = 4 * 1024 * 1024
_HEAD = "# A Takosumi Workspace. `takosumi workspace schema` prints this file's JSON Schema.\n"


def _depth(document: Any, place: Place) -> int:
    """How much of the path the document has. A key may be written in either case style."""
    for depth, step in enumerate(place):
        if isinstance(document, dict):
            plain = str(step).replace("_", "").lower()
            step = (
                step
                if step in document
                else next((k for k in document if k.replace("_", "").lower() == plain), step)
            )
        try:
            inner: Any = document if isinstance(document, dict | list) else {}
            document = inner[step]
        except (LookupError, TypeError):
            return depth
    return len(place)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


class Document:
    def __init__(self, path: Path) -> None:
        self.path, self._text = path, values.read_text(path)
        if len(self._text) > _LARGEST:
            raise Stop(f"{path} is larger than 4 MiB.", Exit.USAGE)
        try:
            self._raw = tomllib.loads(self._text, parse_float=Decimal)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error), re.DOTALL)
            line, cause = (found[2], found[1]) if found else (self._text.count("\n") + 1, error)
            raise Stop(f"{path}:{line}: This is not TOML: {cause}.", Exit.USAGE) from None
        try:
            self.file = WorkspaceFile.model_validate(self._raw)
        except ValidationError as error:
            # An unknown key first: a missing one is often that one, misspelt.
            first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
            said = "is no key here" if first["type"] == "extra_forbidden" else describe(first)
            key = ".".join(str(step) for step in first["loc"] if isinstance(step, str))
            raise self.error(first["loc"], f"{key}: {said}.") from None
        self._check()

    def line_of(self, place: Place) -> int:
        """tomllib keeps no positions, so this finds the shortest beginning that has the place."""
        lines, depth = self._text.split("\n"), _depth(self._raw, place)

        def has_it(count: int) -> bool:
            for end in range(count, len(lines) + 1):  # a value may go on for several lines
                try:
                    return _depth(tomllib.loads("\n".join(lines[:end]) + "\n"), place) >= depth
                except tomllib.TOMLDecodeError:
                    continue
            return True

        return bisect.bisect_left(range(len(lines) + 1), True, lo=1, key=has_it)

    def error(self, place: Place, message: str) -> Stop:
        return Stop(f"{self.path}:{self.line_of(place)}: {message}", Exit.USAGE)

    def place_of(self, entry: CapsuleEntry, *inner: str | int) -> Place:
        """A value that the entry lacks comes from its environment."""
        own = (
            "capsules",
            next(n for n, it in enumerate(self.file.capsules) if it is entry),
            *inner,
        )
        shared = ("environments", entry.environment, *inner)
        is_shared = _depth(self._raw, own) < len(own) and _depth(self._raw, shared) == len(shared)
        return shared if inner and is_shared else own

    def _check(self) -> None:
        seen = set()
        for name, shared in self.file.environments.items():
            self._check_values(("environments", name), shared)
        for number, entry in enumerate(self.file.capsules):
            at = ("capsules", number)
            self._check_values(at, entry)
            if entry.source not in self.file.sources:
                known = ", ".join(self.file.sources) or "none"
                raise self.error(
                    (*at, "source"), f'There is no source "{entry.source}". There are: {known}.'
                )
            if (entry.project, entry.label) in seen:
                raise self.error((*at, "name"), f"{entry.label} is there twice.")
            seen.add((entry.project, entry.label))

    def _check_values(self, at: Place, given: Values) -> None:
        """Afterwards `variables` has those of `jsonVariables` too."""
        for part, others in (
            ("jsonVariables", given.json_variables),
            ("secretVariables", given.secret_variables),
        ):
            if twice := others.keys() & given.variables.keys():
                raise self.error((*at, part, min(twice)), f'"{min(twice)}" is given twice.')
        for name, text in given.json_variables.items():
            try:
                given.variables[name] = codec.loads(text)
            except ValueError:
                raise self.error((*at, "jsonVariables", name), f'"{name}" is not JSON.') from None
        for name, value in given.variables.items():
            here = (*at, "jsonVariables" if name in given.json_variables else "variables", name)
            for leaf in leaves(value):
                is_endless = isinstance(leaf, Decimal) and not leaf.is_finite()
                if is_endless or isinstance(leaf, datetime.date | datetime.time):
                    raise self.error(
                        here, f'OpenTofu has no such value as "{name}". Put it in quotes.'
                    )
            if find_credential({name: value}) or REDACTED in leaves(value):
                raise self.error(here, f'"{name}" looks secret. Move it to secretVariables.')


def _pruned(model: Any) -> Any:
    return model.model_dump(by_alias=True, exclude_defaults=True, exclude_none=True)


def dumps(file: WorkspaceFile) -> str:
    file = file.model_copy(deep=True)
    for given in (*file.environments.values(), *file.capsules):
        for name in [name for name, value in given.variables.items() if None in leaves(value)]:
            given.json_variables[name] = codec.dumps(given.variables.pop(name)).decode()
    document = _pruned(file)
    # One by one, or short entries would be folded into one line each.
    entries = [_table("capsules", entry) for entry in document.pop("capsules", [])]
    policy = {"policy": document.pop("policy")} if "policy" in document else {}
    return "\n".join(
        filter(None, [_HEAD, tomli_w.dumps(document), *entries, tomli_w.dumps(policy)])
    )


def _table(name: str, entry: dict[str, Any]) -> str:
    return tomli_w.dumps({name: entry}).replace(f"[{name}]", f"[[{name}]]", 1)
