"""A module's variables as the fields of a form, and a field's text as a value."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from takosumi.base.errors import Failure, Refusal
from takosumi.schemas import codec
from takosumi.schemas.capsules import InstallConfig
from takosumi.schemas.modules import BasicType, InstallModule, Variable
from takosumi.schemas.proposals import Proposal, VariablePresentation
from takosumi.schemas.variable_text import is_expression, read_expression, to_text
from takosumi.schemas.variable_types import Misfit, misfits, skeleton
from takosumi.secrecy import REDACTED
from takosumi.secrecy.names import meaning
from takosumi.web import bodies
from takosumi.workflows.dashboard.forms.surroundings import VariableFile

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_LONG = re.compile(r"(pem|cert|certificate|private_key|user_data|script)$")
_EMPTY = '""'  # a blank field means the default, so empty text needs a spelling


class InvalidValue(Exception):
    """Its argument names the message in the template. It never holds what was typed."""


@dataclass(frozen=True)
class VariableField:
    variable: Variable
    kind: BasicType
    asked: VariablePresentation | None  # how the manifest words it
    is_needed: bool
    is_secret: bool  # it goes into a Connection
    is_concealed: bool  # it is not shown, kept in a draft or shown again
    is_kept: bool  # it has a value that is not shown
    current: str
    committed: dict[str, str | None]  # by file, what it gives. None is not shown.
    file: str | None  # the one whose value holds while the field is empty

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def field(self) -> str:
        return f"var.{self.name}"

    @property
    def default(self) -> str | None:
        is_shown = self.variable.has_default and not self.is_concealed
        return text_of(self.variable.default, self.variable) if is_shown else None

    @property
    def fallback(self) -> str | None:
        """What an empty field stands for."""
        return self.committed[self.file] if self.file else self.default

    @property
    def skeleton(self) -> str | None:
        return skeleton(self.variable.full_type) if self.variable.full_type else None

    def misfits(self, value: Any) -> list[Misfit]:
        found = misfits(value, self.variable.full_type, self.name, is_secret=self.is_concealed)
        return list(islice(found, 10))

    @property
    def is_long(self) -> bool:
        has_lines = re.search("[\r\n]", self.current + (self.fallback or ""))
        is_structure = self.variable.any_type and (self.current or self.fallback or "")[:1] in (
            "[",
            "{",
        )
        return self.kind == "json" or bool(is_structure or has_lines or _LONG.search(self.name))

    def parse(self, text: str, evaluate: Callable[[str], Any]) -> Any:
        if self.kind == "boolean":
            if text.strip() not in ("true", "false"):
                raise InvalidValue("boolean")
            return text.strip() == "true"
        if self.kind == "number":
            if len(text) > 400 or not _NUMBER.fullmatch(text.strip()):
                raise InvalidValue("number")
            return Decimal(text.strip())
        if self.kind != "json" and not is_expression(text, self.variable):
            return "" if text == _EMPTY else text
        try:
            bodies.check(value := read_expression(text, evaluate))
        except (ValueError, RecursionError, Refusal, Failure):
            raise InvalidValue("json") from None
        if not isinstance(value, dict | list) and not self.variable.any_type:
            raise InvalidValue("json")
        return value


def text_of(value: Any, variable: Variable) -> str:
    if isinstance(value, str):
        return to_text(value, variable).replace("\r\n", "\n") or _EMPTY
    if value is None:
        return ""
    short = " ".join(line.strip() for line in codec.pretty(value).splitlines())
    return short if len(short) <= 60 else codec.pretty(value)


def _kind(variable: Variable, asked: VariablePresentation | None, current: Any) -> BasicType:
    """A variable without a type is taken to be like its value or its default."""
    if variable.type != "unknown":
        return variable.type
    if asked and asked.type:
        return asked.type
    if variable.any_type:
        return "unknown"
    sample = variable.default if current is None else current
    if isinstance(sample, bool):
        return "boolean"
    if isinstance(sample, int | Decimal):
        return "number"
    return "json" if isinstance(sample, dict | list) else "unknown"


def own_values(config: InstallConfig | None) -> dict[str, Any]:
    """Without those that the manifest works out anew each time."""
    added = config.manifest.variables if config and config.manifest else []
    return {k: v for k, v in (config.variable_mapping if config else {}).items() if k not in added}


def variable_fields(
    module: InstallModule,
    proposal: Proposal | None,
    config: InstallConfig | None,
    supplied: Collection[str],
    files: list[VariableFile],
    chosen: list[str],
) -> list[VariableField]:
    """In the manifest's order, and then those without a default first."""
    worded = {item.name: item for item in proposal.variable_presentation} if proposal else {}
    order, values = {name: n for n, name in enumerate(worded)}, own_values(config)
    elsewhere = {*supplied, *(proposal.supplied_variables if proposal else [])}
    gives = {file.name: file.values for file in files}
    automatic = [file.name for file in files if file.is_automatic]
    loaded = [*automatic, *chosen]
    # A file that we could not read may set anything. Then OpenTofu says what is missing.
    may_be_set = any(gives.get(name) is None for name in loaded)
    may_be_set |= module.has_var_files and not automatic

    def question(variable: Variable) -> VariableField:
        asked, value = worded.get(variable.name), values.get(variable.name)
        is_kept = value == REDACTED
        is_secret = variable.is_marked or bool(asked and asked.secret)
        is_secret |= bool(config and variable.name in config.secret_names)
        kind = _kind(variable, asked, None if is_kept else value)
        looks_secret = meaning(variable.name) == "credential" and kind in ("string", "unknown")
        is_concealed, name = is_secret or looks_secret, variable.name
        committed = {
            file: None
            if is_concealed or it[name] == REDACTED
            else text_of(it[name], variable) or "null"
            for file, it in gives.items()
            if it and name in it
        }
        file = next((file for file in reversed(loaded) if file in committed), None)
        return VariableField(
            variable=variable,
            kind=kind,
            asked=asked,
            is_needed=not (variable.has_default or file or may_be_set),
            is_secret=is_secret,
            is_concealed=is_concealed,
            is_kept=is_kept or (is_secret and value is not None),
            current="" if is_kept or is_secret else text_of(value, variable),
            committed=committed,
            file=file,
        )

    ordered = sorted(module.variables, key=lambda v: (order.get(v.name, len(order)), v.has_default))
    return [question(variable) for variable in ordered if variable.name not in elsewhere]
