"""Values that carry OpenTofu's marks, which plans and states keep beside them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

Path = tuple[str | int, ...]
Value = Any  # JSON, in which any part may be Sensitive or UNKNOWN


@dataclass(frozen=True, slots=True, repr=False)
class Sensitive:
    value: Value


class Unknown(Enum):
    UNKNOWN = "known after apply"


UNKNOWN = Unknown.UNKNOWN


def items(value: Value) -> list[tuple[Any, Value]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def child(value: Value, key: Any) -> Value:
    if isinstance(value, list) and isinstance(key, int):
        return value[key] if key < len(value) else None
    return value.get(key) if isinstance(value, dict) else None


def has_mark(marks: Any) -> bool:
    return marks is True or any(has_mark(inner) for _, inner in items(marks))


def with_marks(value: Any, sensitive: Any, unknown: Any = None) -> Value:
    """Marks are `true`, or have the value's shape. An unknown attribute is not in the value."""
    if sensitive is True:
        return Sensitive(with_marks(value, None, unknown))
    if unknown is True:
        return UNKNOWN
    if not (sensitive or unknown):
        return value

    def inner(key: str | int) -> Value:
        return with_marks(child(value, key), child(sensitive, key), child(unknown, key))

    if isinstance(value, dict):
        missing = (key for key, marks in items(unknown) if marks is True)
        return {key: inner(key) for key in (*value, *missing)}
    return list(map(inner, range(len(value)))) if isinstance(value, list) else value


def unmarked(value: Value) -> Value:
    return value.value if isinstance(value, Sensitive) else value


def known(value: Value) -> Any:
    """As plain JSON, with null for what is unknown."""
    value = unmarked(value)
    if isinstance(value, dict):
        return {key: known(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(known, value))
    return None if value is UNKNOWN else value


def is_known(value: Value) -> bool:
    value = unmarked(value)
    return value is not UNKNOWN and all(is_known(inner) for _, inner in items(value))


def sensitive_parts(value: Value, path: Path = ()) -> Iterator[tuple[Path, Value]]:
    if isinstance(value, Sensitive):
        yield path, value.value
    for key, inner in items(value):
        yield from sensitive_parts(inner, (*path, key))


def spell(path: Path) -> str:
    def step(key: str | int) -> str:
        is_name = isinstance(key, str) and re.fullmatch(r"[^\W\d][\w-]*", key)
        return f".{key}" if is_name else f"[{json.dumps(key, ensure_ascii=False)}]"

    return "".join(map(step, path)).removeprefix(".")
