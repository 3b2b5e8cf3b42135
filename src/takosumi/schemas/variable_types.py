"""A variable's whole type, in OpenTofu's JSON form: written out, sketched, and held to a value."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from takosumi.secrecy.shapes import is_credential

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eEpP][+-]?\d+)?|[Ii]nf)", re.ASCII)
_BLANKS = {"string": '""', "number": "0", "bool": "false", "dynamic": '""'}
_HIDDEN = "*"

Problem = Literal["unknown", "missing", "string", "number", "bool", "list", "map", "length"]


@dataclass(frozen=True)
class Misfit:
    """It holds no value. `place` is as HCL names it: `backups[0].retention_days`."""

    place: str
    problem: Problem
    meant: str | None = None  # for an unknown attribute, the likeliest known one
    length: int = 0


def _parts(kind: Any) -> tuple[str, Any, list[str]]:
    """Its name, what it holds, and an object's optional attributes."""
    if isinstance(kind, str):
        return kind, None, []
    return kind[0], kind[1], kind[2] if len(kind) > 2 else []


def _block(lines: list[str]) -> str:
    inner = "".join(f"  {line}\n" for text in lines for line in text.split("\n"))
    return f"{{\n{inner}}}" if lines else "{}"


def written(kind: Any) -> str:
    """As a module would declare it, but for the defaults of optional attributes."""
    name, inner, optional = _parts(kind)
    if name == "object":
        types = {key: written(item) for key, item in inner.items()}
        lines = [
            f"{k} = optional({t})" if k in optional else f"{k} = {t}" for k, t in types.items()
        ]
        return f"object({_block(lines)})"
    if name == "tuple":
        return f"tuple([{', '.join(map(written, inner))}])"
    return f"{name}({written(inner)})" if inner else "any" if name == "dynamic" else name


def skeleton(kind: Any) -> str:
    """A value of the type in HCL. Optional attributes are comments, so their defaults hold."""
    name, inner, optional = _parts(kind)
    if name == "object":
        lines = []
        for key in sorted(inner, key=lambda key: key in optional):
            label = '"for"' if key == "for" else key  # bare, it would begin a loop
            line = f"{label} = {skeleton(inner[key])}"
            lines.append(re.sub(r"(?m)^", "# ", line) if key in optional else line)
        return _block(lines)
    if name == "map":
        return _block([f"key = {skeleton(inner)}"])
    if name in ("list", "set", "tuple"):
        return f"[{', '.join(map(skeleton, inner if name == 'tuple' else [inner]))}]"
    return _BLANKS[name]


def is_scalar_of(value: Any, name: str) -> bool:
    """As loosely as OpenTofu converts: "3" is a number, and 3 is a string."""
    if isinstance(value, dict | list):
        return False
    if name == "number":
        return type(value) in (int, Decimal) or bool(_NUMBER.fullmatch(str(value)))
    return name == "string" or isinstance(value, bool) or value in ("true", "false", "1", "0")


def misfits(value: Any, kind: Any, place: str, *, is_secret: bool = False) -> Iterator[Misfit]:
    """What OpenTofu would refuse, and the attributes that it would drop without a word.

    Whether the elements of a collection of `any` are alike is left to OpenTofu.
    """

    def shown(key: str) -> str:
        return _HIDDEN if is_secret or is_credential(key) else key[:100]

    name, inner, optional = _parts(kind or "dynamic")
    members: list[tuple[Any, Any, str]] = []
    if value is None or name == "dynamic":
        return
    if name in ("list", "set", "tuple"):
        if not isinstance(value, list):
            yield Misfit(place, "list")
        elif name == "tuple" and len(value) != len(inner):
            yield Misfit(place, "length", length=len(inner))
        else:
            kinds = inner if name == "tuple" else [inner] * len(value)
            members = [(item, kinds[n], f"{place}[{n}]") for n, item in enumerate(value)]
    elif name not in ("map", "object"):
        if not is_scalar_of(value, name):
            yield Misfit(place, name)  # type: ignore[arg-type]
    elif not isinstance(value, dict):
        yield Misfit(place, "map")
    elif name == "map":
        members = [(item, inner, f'{place}["{shown(key)}"]') for key, item in value.items()]
    else:
        absent = [key for key in inner if key not in value]
        for key in (key for key in value if key not in inner):
            near = difflib.get_close_matches(key[:100], absent, n=1)
            yield Misfit(f"{place}.{shown(key)}", "unknown", near[0] if near else None)
        yield from (Misfit(f"{place}.{key}", "missing") for key in absent if key not in optional)
        members = [(value[key], inner[key], f"{place}.{key}") for key in inner if key in value]
    for member in members:
        yield from misfits(*member, is_secret=is_secret)
