"""A variable's value as text: on the command line, in a form's field, or in a Connection."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from takosumi.schemas import codec
from takosumi.schemas.modules import Variable

# OpenTofu refuses a bare word for `type = any`. We take it for text, as its author meant.
_EXPRESSION = re.compile(r'\s*(?:[\[{"]|<<|(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?)\s*$)')


def read_expression(text: str, evaluate: Callable[[str], Any]) -> Any:
    """`evaluate` reads HCL, which takes a process. Raises ValueError if it is no expression."""
    with suppress(ValueError):
        return codec.loads(text)
    return evaluate(text)


def is_expression(text: str, variable: Variable) -> bool:
    """As `tofu -var` has it. A variable without a type takes text, and `type = any` does not."""
    return variable.type == "json" or bool(variable.any_type and _EXPRESSION.match(text))


def to_text(value: Any, variable: Variable) -> str:
    """The text that reads as this value."""
    is_bare = isinstance(value, str) and not (variable.any_type and _EXPRESSION.match(value))
    return value if is_bare else codec.dumps(value).decode()


def read_typed(text: str, variable: Variable, evaluate: Callable[[str], Any]) -> Any:
    """As `tofu -var` reads it. Raises ValueError if it must be an expression and is none."""
    if variable.type == "boolean":
        return {"true": True, "false": False}.get(text, text)
    if variable.type == "number":
        with suppress(ValueError):
            return codec.loads(text)
    return read_expression(text, evaluate) if is_expression(text, variable) else text
