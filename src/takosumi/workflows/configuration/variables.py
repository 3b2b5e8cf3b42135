"""Checking given values against a module's variables. No message repeats a value."""

import difflib
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from takosumi.base.errors import Invalid
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas import codec
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.modules import BasicType
from takosumi.schemas.variable_types import Misfit, Problem, is_scalar_of, misfits
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import find_credential, leaves
from takosumi.secrecy.names import meaning

_WANTED = {
    "string": "a string",
    "number": "a number",
    "boolean": "true or false",
    "json": "a list or an object",
}
_PROBLEMS: dict[Problem, str] = {
    "unknown": "is not an attribute of its type, so OpenTofu would ignore it",
    "missing": "is missing",
    "string": "must be a string",
    "number": "must be a number",
    "bool": "must be true or false",
    "list": "must be a list",
    "map": "must be a map or an object",
    "length": "must have {length} elements",
}


class Missing(Invalid):
    def __init__(self, names: list[str], advice: str = "") -> None:
        self.problem = f"The module needs a value for {', '.join(names)}."
        super().__init__(f"{self.problem} {advice}", reason="variable_missing")


def refuse_credentials(values: dict[str, Any], field: str = "variables") -> None:
    if place := find_credential(values):
        raise Invalid(
            f"{field}.{place} looks like a credential. Keep it in a Connection and name it in "
            "options.secretVariables; the CLI's --secret-var does both."
        )
    refuse_placeholders(values, field)


def refuse_placeholders(value: Any, field: str) -> None:
    """A value that was read with its secrets hidden must not be sent back as it is."""
    for path, leaf in leaves(codec.loads(codec.dumps(value))):
        if leaf == REDACTED:
            raise Invalid(f"{field}.{'.'.join(path)} is the placeholder {REDACTED}, not a value.")


def _fits(value: Any, kind: BasicType) -> bool:
    if value is None or kind == "unknown":
        return True
    return isinstance(value, dict | list) if kind == "json" else is_scalar_of(value, kind)


def type_mismatch(value: Any, kind: BasicType) -> str | None:
    """What the value should have been, if it is not."""
    return None if _fits(value, kind) else _WANTED[kind]


def misfits_of(
    graph: ModuleGraph, settings: CapsuleSettings, values: dict[str, Any]
) -> Iterator[Misfit]:
    secret = declared_secret(graph, settings) | settings.secret_names
    for item in graph.root.variables:
        is_secret = item.name in secret
        yield from misfits(values.get(item.name), item.full_type, item.name, is_secret=is_secret)


def sentence(misfit: Misfit) -> str:
    advice = f' Did you mean "{misfit.meant}"?' if misfit.meant else ""
    return f"{misfit.place} {_PROBLEMS[misfit.problem].format(length=misfit.length)}.{advice}"


def require_shapes(graph: ModuleGraph, settings: CapsuleSettings, values: dict[str, Any]) -> None:
    """For values that are being given. A stored one goes on planning as OpenTofu takes it."""
    if found := list(islice(misfits_of(graph, settings, values), 5)):
        raise Invalid(" ".join(map(sentence, found)), reason="variable_type_mismatch")


def check(
    graph: ModuleGraph,
    values: dict[str, Any],
    supplied: Collection[str],
    var_files: Collection[str],
) -> None:
    """`supplied` names the variables whose values come from somewhere else."""
    declared = {variable.name: variable for variable in graph.root.variables}
    for name in (*values, *supplied):
        if name not in declared:
            near = difflib.get_close_matches(name, declared, n=1)
            known = ", ".join(list(declared)[:30]) or "none"
            advice = f'Did you mean "{near[0]}"?' if near else f"It declares: {known}."
            raise Invalid(
                f'The module has no variable "{name}". {advice}', reason="variable_undeclared"
            )
    for name, value in values.items():
        if wanted := type_mismatch(value, declared[name].type):
            raise Invalid(
                f'The variable "{name}" must be {wanted}. Correct its value.',
                reason="variable_type_mismatch",
            )
    required = [name for name, variable in declared.items() if not variable.has_default]
    missing = [name for name in required if name not in values and name not in supplied]
    # Committed files may set them. Then it is OpenTofu that says what is still missing.
    if missing and not var_files and not graph.has_var_files:
        first = declared[missing[0]]
        advice = how_to_give(
            first.name, is_secret=first.is_marked or meaning(first.name) == "credential"
        )
        raise Missing(missing, advice)


def how_to_give(name: str, *, is_secret: bool) -> str:
    if is_secret:  # a value on the command line would stay in the shell's history
        return f"Give it as a secret variable (--secret-var {name})."
    return f"Give it in the variables (--var {name}=VALUE)."


def declared_secret(graph: ModuleGraph, settings: CapsuleSettings) -> set[str]:
    """By the module or its manifest."""
    secret = {item.name for item in graph.root.variables if item.is_marked}
    return secret | {item.name for item in settings.variable_presentation or [] if item.secret}


def mark_secrets(graph: ModuleGraph, settings: CapsuleSettings, values: dict[str, Any]) -> None:
    """Remember which values are secret, so that a commit that drops the mark cannot show them."""
    secret = declared_secret(graph, settings) | {*(settings.masked_variables or [])}
    settings.masked_variables = sorted(secret & values.keys()) or None


def hidden(settings: CapsuleSettings, values: dict[str, Any]) -> list[str]:
    """The given variables that are never shown again."""
    return sorted(settings.secret_names & values.keys())
