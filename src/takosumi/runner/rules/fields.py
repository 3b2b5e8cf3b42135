"""The fields that rules can read, and where a rule asks for a field or value that cannot be.

The CEL library gives no syntax tree, so the text is read here. Only what is certain is reported:
nothing is known of what `before` and `after` hold, or of what a function gives.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from takosumi.schemas.diff import Action
from takosumi.schemas.rules import PolicyRule
from takosumi.schemas.runs import ChangeCounts, Summary


@dataclass(frozen=True)
class Shape:
    kind: Literal["text", "a number", "a list", "a map"] | None = None  # None: it may be anything
    path: str = ""  # empty for what the rule spells out itself
    values: tuple[str, ...] = ()  # all that a text can be, where they are known
    fields: dict[str, "Shape"] = field(default_factory=dict)
    items: tuple["Shape", ...] = ()


def _map(path: str, fields: dict[str, Shape]) -> Shape:
    def named(shape: Shape, name: str) -> Shape:
        return replace(shape, path=name, items=tuple(named(it, name) for it in shape.items))

    return Shape("a map", path, fields={k: named(v, f"{path}.{k}") for k, v in fields.items()})


_ANY, _TEXT, _NUMBER = Shape(), Shape("text"), Shape("a number")
_TEXTS = Shape("a list", items=(_TEXT,))
_STEPS = ("create", "update", "delete", "forget", "read", "no-op", "import", "move")
_COUNTS = [info.alias or name for name, info in ChangeCounts.model_fields.items()]
_OPERATIONS = ("plan", "destroy", "refresh", "output", "state_edit")
VARIABLES = {
    "resource": _map(
        "resource",
        dict.fromkeys(("address", "module", "type", "name"), _TEXT)
        | {
            "mode": Shape("text", values=("managed", "data")),
            "action": Shape("text", values=get_args(Action)),
            "actions": Shape("a list", items=(Shape("text", values=_STEPS),)),
            "before": _ANY,
            "after": _ANY,
            "hidden": _TEXTS,
        },
    ),
    "plan": _map(
        "plan",
        {"operation": Shape("text", values=_OPERATIONS), "ref": _TEXT, "commit": _TEXT}
        | dict.fromkeys(Summary.model_fields, _NUMBER)
        | {"changes": _map("plan.changes", dict.fromkeys(_COUNTS, _NUMBER))},
    ),
    "capsule": _map(
        "capsule",
        dict.fromkeys(("id", "name", "environment", "projectId", "sourceId"), _TEXT)
        | {"connectionIds": _TEXTS},
    ),
}
_RESOURCES = Shape("a list", "resources", items=(VARIABLES["resource"],))

_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR] (?: '''.*?''' | "{3}.*?"{3} | '[^']*' | "[^"]*" )
    | [bB]? (?: '''(?:\\.|[^\\])*?''' | "{3}(?:\\.|[^\\])*?"{3}
              | '(?:\\.|[^\\'])*' | "(?:\\.|[^\\"])*" )
    | \d*\.?\d+[eE][+-]?\d+ | \d*\.\d+ | \w+ | [=!<>]= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_TEXT = re.compile(r"""(['"])([^\\'"]*)\1""")
_RELATIONS = ("==", "!=", "<", "<=", ">", ">=", "in")
_LEVELS = (("?", ":", "||", "&&"), _RELATIONS, ("+", "-", "*", "/", "%"))
_MACROS = ("all", "exists", "exists_one", "existsOne", "filter", "map")


class _Fault(Exception):
    pass


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)


def _select(owner: Shape, name: str) -> Shape:
    if owner.fields and name not in owner.fields:
        raise _Fault(f"{owner.path} has no field `{name}`. Its fields are {_listed(owner.fields)}")
    if owner.path and owner.kind and not owner.fields:
        raise _Fault(f"{owner.path} is {owner.kind}, and has no field `{name}`")
    return owner.fields.get(name, _ANY)


def _spelled(shape: Shape) -> str | None:
    return shape.values[0] if shape.values and not shape.path else None


def _compare(one: Shape, other: Shape) -> None:
    known, given = (one, other) if one.path else (other, one)
    if not (known.path and known.kind and given.kind):
        return
    if known.kind != given.kind:
        raise _Fault(f"{known.path} is compared with {given.kind} where it gives {known.kind}")
    if known.values and (text := _spelled(given)) is not None and text not in known.values:
        raise _Fault(f"{known.path} never has `{text}`. Its values are {_listed(known.values)}")
    for item in known.items:
        _look_for(item, given)


def _look_for(wanted: Shape, within: Shape) -> None:
    if within.fields and (name := _spelled(wanted)) is not None:
        _select(within, name)
    for item in within.items:
        _compare(wanted, item)


def _element(shape: Shape) -> Shape:
    return shape.items[0] if shape.path and shape.items else _ANY


class _Reader:
    """Each method reads one part of an expression, and gives its shape."""

    def __init__(self, text: str) -> None:
        self._tokens = [it for it in reversed(_TOKEN.findall(text)) if not it.startswith("//")]
        self._names = VARIABLES | {"resources": _RESOURCES}

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

    def expression(self, level: int = 0) -> Shape:
        if level == len(_LEVELS):
            return self._member()
        left = self.expression(level + 1)
        while operator := self._take(*_LEVELS[level]):
            right = self.expression(level + 1)
            if operator == "in":
                _look_for(left, right)
            elif operator in ("==", "!="):
                _compare(left, right)
            left = _ANY
        return left

    def _until(self, end: str) -> list[Shape]:
        found = []
        while not self._take(end):
            found.append(self.expression())
            self._take(",")
        return found

    def _member(self) -> Shape:
        if self._take("!", "-"):
            self._member()
            return _ANY
        shape = self._primary()
        while step := self._take(".", "[", "("):
            if step == "(":
                self._until(")")
                shape = _ANY
            elif step == "[":
                name = _spelled(self._until("]")[0])
                shape = _element(shape) if name is None else _select(shape, name)
            else:
                name = self._tokens.pop()
                shape = self._method(shape, name) if self._take("(") else _select(shape, name)
        return shape

    def _method(self, owner: Shape, name: str) -> Shape:
        outer = self._names
        if name in _MACROS:
            self._names = outer | {self._tokens[-1]: _element(owner)}
        arguments = self._until(")")
        self._names = outer
        if name == "contains":
            _look_for(arguments[0], owner)
        if name == "map" and arguments[-1].path:
            return Shape("a list", arguments[-1].path, items=(arguments[-1],))
        return owner if name == "filter" and owner.items else _ANY

    def _primary(self) -> Shape:
        token = self._tokens.pop()
        if token == "(":
            return self._until(")")[0]
        if token == "[":
            return Shape("a list", items=tuple(self._until("]")))
        if token == "{":
            self._until("}")
        elif text := _PLAIN_TEXT.fullmatch(token):
            return Shape("text", values=(text[2],))
        return _NUMBER if token[0].isdigit() else self._names.get(token, _ANY)


def fault(rule: PolicyRule) -> str | None:
    """Why the rule cannot mean what it says."""
    try:
        _Reader(rule.when).expression()
    except _Fault as found:
        return str(found)
    except (IndexError, RecursionError):
        pass  # syntax is for the library to judge
    return None
