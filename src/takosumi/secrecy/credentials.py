"""Finding credentials in JSON that is meant to be ordinary: by their shape, or by their name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from takosumi.secrecy import REDACTED, names, shapes

# A label or a description, such as "Enter your password". A passphrase has none of these words.
_PROSE = re.compile(
    r"(?=.*\b(?i:your|the|an?|to|for|of|or|password|token|secret|key)\b)"
    r"[A-Z][a-z]*(?: [A-Za-z',.()-]+)+"
)
_METHOD = re.compile(r"[A-Za-z_-]+")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DESCRIPTOR = re.compile(r"(?i).*(?:url|uri|endpoints?)")


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every scalar in a JSON value, with the keys that lead to it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, str(key)))
    else:
        yield path, value


@dataclass(frozen=True)
class Field:
    """A scalar as text, and what the names above it say that it is."""

    path: tuple[str, ...]
    name: str
    text: str
    meaning: names.Meaning

    @property
    def is_named_credential(self) -> bool:
        text, name = self.text, self.name.lower()
        if name.replace("_", "").endswith("secretid"):  # Vault's is a credential, and AWS's a name
            return bool(_UUID.fullmatch(text))
        if self.meaning == "related":
            if _DESCRIPTOR.fullmatch(self.name) and "://" in text:
                return not shapes.is_url(text)
            return shapes.looks_random(text) and not shapes.stands_for_credential(text)
        if self.meaning != "credential" or not text or shapes.stands_for_credential(text):
            return False
        if shapes.is_number(text):
            return len(text) >= 4 and not name.endswith("tokens")  # or else a count or a switch
        if name in ("auth", "authorization"):
            return not _METHOD.fullmatch(text)
        return not _PROSE.fullmatch(text) or "phrase" in name

    @property
    def inner(self) -> list["Field"]:
        """Those of the JSON that it holds."""
        if self.text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return list(fields(json.loads(self.text)))
        return []

    @property
    def holds_named_credential(self) -> bool:
        return any(field.is_named_credential for field in (self, *self.inner))


def _inherited(parent: str, above: names.Meaning, key: str) -> tuple[str, names.Meaning]:
    own = names.meaning(key)
    if own == "unknown" and names.is_transparent(key) and not parent.lower().endswith("secrets"):
        return parent, above
    if names.is_collection(parent):
        # `database` may be whose password this is, and `name` a part of one key's record.
        if own != "plain":
            return key, "credential"
        return key, own if names.identifies(key) else "related"
    return key, "related" if own == "unknown" and above == "credential" else own


def fields(value: Any, name: str = "") -> Iterator[Field]:
    stack: list[tuple[tuple[str, ...], str, names.Meaning, Any]]
    stack = [((), name, names.meaning(name), value)]
    while stack:
        path, name, meaning, value = stack.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            # As in `{name = "DB_PASSWORD", value = "..."}`.
            label = value.get("name", value.get("key")) if isinstance(value, dict) else None
            for key, item in reversed(list(items)):
                said = label if key == "value" and isinstance(label, str) else str(key)
                stack.append(((*path, str(key)), *_inherited(name, meaning, said), item))
        elif value is not None and not isinstance(value, bool):
            yield Field(path, name, str(value).strip(), meaning)


def find_credential(value: Any, *, by_name: bool = False) -> str | None:
    """Where a JSON value holds a credential. With `by_name`, one such as `password` counts."""
    for path, leaf in leaves(value):
        for depth, key in enumerate(path):
            if shapes.is_credential(key):  # the place must not repeat it
                return ".".join([*path[:depth], "(a key)"])
        if isinstance(leaf, str) and shapes.is_credential(leaf):
            return ".".join(path)
    named = (field for field in fields(value) if field.holds_named_credential) if by_name else ()
    return next((".".join(field.path) for field in named), None)


def without_credentials(values: dict[str, Any]) -> dict[str, Any]:
    hidden = {
        field.path
        for field in fields(values)
        if field.holds_named_credential or any(shapes.credential_spans(field.text))
    }

    def copy(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: copy(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [copy(item, (*path, str(index))) for index, item in enumerate(value)]
        return REDACTED if path in hidden else value

    return dict(copy(values, ())) if hidden else values
