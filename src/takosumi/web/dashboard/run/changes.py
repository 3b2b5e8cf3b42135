"""The part of a diff that one page shows. The counts are always of the whole plan."""

import math
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from takosumi.schemas.diff import ResourceChange, ValueChange, counted_as

_PAGE = 100
Stored = dict[str, Any]  # as JSON: making models of thousands of changes is most of a page's time


@dataclass(frozen=True)
class Changes:
    counts: dict[str, int]
    total: int  # without the drift
    outputs: list[ValueChange]
    action: str
    text: str
    page: int
    matches: int
    items: list[ResourceChange]

    @property
    def first(self) -> int:
        return (self.page - 1) * _PAGE

    @property
    def has_more(self) -> bool:
        return self.page * _PAGE < self.matches

    def query(self, page: int) -> str:
        return urlencode({"action": self.action, "q": self.text, "page": page})


def _mentions(change: Stored, words: list[str]) -> bool:
    paths = (attribute["path"] for attribute in change["attributes"])
    text = " ".join([change["address"], change.get("previousAddress", ""), *paths]).casefold()
    return all(word in text for word in words)


def _kinds(change: Stored) -> set[str]:
    importing, moved = "importing" in change, "previousAddress" in change
    return counted_as(change["action"], importing=importing, moved=moved)


def select(diff: Stored, action: str, text: str, page: int) -> Changes:
    """`drift` is filtered like an action, so that a long list of it is paged too."""
    resources, drift, words = diff["resources"], diff["drift"], text.casefold().split()
    counts = {kind.replace("destroy", "delete"): count for kind, count in diff["changes"].items()}
    counts |= {"read": sum(c["action"] == "read" for c in resources), "drift": len(drift)}
    if not action and drift and not resources:
        action = "drift"
    chosen = drift if action == "drift" else [c for c in resources if action in ("", *_kinds(c))]
    matching = [change for change in chosen if not words or _mentions(change, words)]
    page = max(min(page, math.ceil(len(matching) / _PAGE)), 1)
    return Changes(
        counts=counts,
        total=len(resources),
        outputs=list(map(ValueChange.model_validate, diff["outputs"])),
        action=action,
        text=text,
        page=page,
        matches=len(matching),
        items=list(map(ResourceChange.model_validate, matching[(page - 1) * _PAGE : page * _PAGE])),
    )
