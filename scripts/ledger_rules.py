"""What mypy cannot see of the ledger. It prints each breach, and fails if there is one.

Only the ledger writes rows, with keywords that mypy can check. Queries name real columns, and
compare a status or a kind only with one of its values. Few JSON columns lack a model.
"""

import ast
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import takosumi
import takosumi.ledger.tables  # completes the schema
from takosumi.base.tables import Json, Table

SOURCE = Path(takosumi.__file__).parent
# Besides the ledger, these own their tables: the job queue's, the data keys, and a restored copy.
WRITERS = ("ledger/", "base/", "server/backup.py")
WRITES = {"add", "insert", "insert_new", "update", "update_where", "delete"}
MOST_FREE_FORM = 10
ROWS = {mapper.class_.__name__: mapper.class_ for mapper in Table.registry.mappers}


def _choices(kind: Any) -> set[str] | None:
    if get_origin(kind) is Literal:
        return set(get_args(kind))
    if isinstance(kind, type) and issubclass(kind, StrEnum):
        return set(kind)
    return next(filter(None, map(_choices, get_args(kind))), None)


def _columns(row: type[Table]) -> dict[str, set[str] | None]:
    """With the values of each that is closed."""
    hints = {k: v for base in row.__mro__ for k, v in getattr(base, "__annotations__", {}).items()}
    return {
        column.name: None if isinstance(column.type, Json) else _choices(hints[column.name])
        for column in row.__table__.columns
    }


COLUMNS = {name: _columns(row) for name, row in ROWS.items()}


def _literals(text: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Subscript) and getattr(node.value, "id", "") == "Literal":
            yield from (item.value for item in ast.walk(node) if isinstance(item, ast.Constant))


PATHS = [path for path in sorted(SOURCE.rglob("*.py")) if "migrations" not in path.parts]
CLOSED = ("status", "stage", "phase", "kind")
VALUES = {value for path in PATHS for value in _literals(path.read_text("utf-8"))}
VALUES.update(*(choices or () for columns in COLUMNS.values() for choices in columns.values()))


def _is_free_form(kind: Any) -> bool:
    return kind is Any or any(map(_is_free_form, get_args(kind)))


def _free_form() -> Iterator[str]:
    columns = (column for table in Table.metadata.sorted_tables for column in table.columns)
    found = [str(c) for c in columns if isinstance(c.type, Json) and _is_free_form(c.type.model)]
    if len(found) > MOST_FREE_FORM:
        yield f"More than {MOST_FREE_FORM} JSON columns have no model: {', '.join(found)}"


def _unknown_values(row: str, column: str, value: ast.expr) -> Iterator[str]:
    choices = COLUMNS[row].get(column)
    for item in getattr(value, "elts", [value]):
        is_text = isinstance(item, ast.Constant) and isinstance(item.value, str)
        if choices and is_text and item.value not in choices:
            yield f"{row}.{column} is never {item.value!r}"


def _compared(column: ast.expr, value: ast.expr) -> Iterator[str]:
    if isinstance(column, ast.Attribute) and (row := getattr(column.value, "id", "")) in COLUMNS:
        yield from _unknown_values(row, column.attr, value)
    elif isinstance(column, ast.Attribute) and column.attr in CLOSED:
        # mypy passes `row.status in (…)` whatever the values. Which row it is, is not known here.
        texts = (
            item.value for item in getattr(value, "elts", []) if isinstance(item, ast.Constant)
        )
        yield from (
            f"no {column.attr} is {text!r}"
            for text in texts
            if isinstance(text, str) and text not in VALUES
        )


def _filtered(call: ast.Call) -> Iterator[str]:
    """By the tables that the same expression names, or else by any."""
    named = [name for node in ast.walk(call.func) if (name := getattr(node, "id", "")) in COLUMNS]
    for keyword in call.keywords:
        rows = [row for row in named or COLUMNS if keyword.arg in COLUMNS[row]]
        if not rows:
            yield f"filter_by names no column: {keyword.arg or '**'}"
            continue
        found = [list(_unknown_values(row, keyword.arg or "", keyword.value)) for row in rows]
        yield from found[0] if all(found) else ()


def _call(call: ast.Call, name: str, file: str) -> Iterator[str]:
    owner = ast.unparse(call.func).rpartition(".")[0].rpartition(".")[2]
    is_write = name in WRITES and owner in ("db", "sa")
    if is_write and not file.startswith(WRITERS):
        yield "only the ledger writes rows: call a function of it"
    if is_write and owner == "db" and any(keyword.arg is None for keyword in call.keywords):
        yield "name each column, so that mypy checks it"
    if is_write and owner == "sa" and name != "delete" and file.startswith("ledger/"):
        yield "use db.insert, db.update or db.update_where, whose columns mypy checks"
    if (
        name == "write"
        and owner == "database"
        and file.startswith("web/")
        and "routing" not in file
    ):
        yield "a route calls one use case, and opens no transaction of its own"
    if name in ("in_", "not_in") and call.args and isinstance(call.func, ast.Attribute):
        yield from _compared(call.func.value, call.args[0])
    if name == "filter_by":
        yield from _filtered(call)


def breaches(text: str, file: str) -> Iterator[str]:
    """`file` is its path within the package."""
    for node in ast.walk(ast.parse(text)):
        found: Iterator[str] = iter(())
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            found = _call(node, node.func.attr, file)
        elif isinstance(node, ast.Compare):
            found = _compared(node.left, node.comparators[0])
        yield from (f"{file}:{node.lineno}: {problem}" for problem in found)


if __name__ == "__main__":
    problems = [*_free_form()]
    for path in PATHS:
        problems += breaches(path.read_text("utf-8"), path.relative_to(SOURCE).as_posix())
    sys.exit("\n".join(problems) or 0)
