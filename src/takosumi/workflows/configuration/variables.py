"""Checking given values against a module's variables. No message repeats a value."""

import difflib
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from takosumi.base.errors import Invalid
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas import codec
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.modules import BasicType
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import find_credential, leaves
from takosumi.secrecy.names import meaning

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WANTED = {
    "string": "a string",
    "number": "a number",
    "boolean": "true or false",
    "json": "a list or an object",
}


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
    """As loosely as OpenTofu converts: "3" is a number, and 3 is a string."""
    if value is None or kind == "unknown":
        return True
    if kind == "json" or isinstance(value, dict | list):
        return kind == "json" and isinstance(value, dict | list)
    if kind == "number":
        return type(value) in (int, Decimal) or bool(_NUMBER.fullmatch(str(value)))
    return kind == "string" or isinstance(value, bool) or value in ("true", "false", "1", "0")


def type_mismatch(value: Any, kind: BasicType) -> str | None:
    """What the value should have been, if it is not."""
    return None if _fits(value, kind) else _WANTED[kind]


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
        raise Invalid(
            f"The module needs a value for {', '.join(missing)}. {advice}",
            reason="variable_missing",
        )


def how_to_give(name: str, *, is_secret: bool) -> str:
    if is_secret:  # a value on the command line would stay in the shell's history
        return f"Give it as a secret variable (--secret-var {name})."
    return f"Give it in the variables (--var {name}=VALUE)."


def mark_secrets(graph: ModuleGraph, settings: CapsuleSettings, values: dict[str, Any]) -> None:
    """Remember which values are secret, so that a commit that drops the mark cannot show them."""
    secret = {item.name for item in graph.root.variables if item.is_marked}
    secret |= {item.name for item in settings.variable_presentation or [] if item.secret}
    secret |= {*(settings.masked_variables or [])}
    settings.masked_variables = sorted(secret & values.keys()) or None


def hidden(settings: CapsuleSettings, values: dict[str, Any]) -> list[str]:
    """The given variables that are never shown again."""
    return sorted(settings.secret_names & values.keys())
