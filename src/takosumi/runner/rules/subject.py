"""A plan's resources as rules see them.

What is sensitive or not yet known is left out, so a rule that reads it cannot be evaluated and
denies. With a placeholder, `acl == "public"` would pass whatever the value turned out to be.
"""

from typing import Any

import msgspec

from takosumi.diffs.marks import Path, child, spell
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff

_HIDDEN = object()


def _visible(value: Any, marks: list[Any], masker: Masker, path: Path, hidden: list[str]) -> Any:
    def inner(key: str | int) -> Any:
        below = [child(mark, key) for mark in marks]
        return _visible(child(value, key), below, masker, (*path, key), hidden)

    if not any(mark is True for mark in marks):
        if isinstance(value, dict):
            unknown = [key for mark in marks if isinstance(mark, dict) for key in mark]
            items = {key: inner(key) for key in dict.fromkeys([*value, *unknown])}
            return {
                masker.text(key): item
                for key, item in items.items()
                if key in value and item is not _HIDDEN
            }
        if isinstance(value, list):
            elements = [inner(index) for index in range(len(value))]
            if not any(item is _HIDDEN for item in elements):
                return elements
        elif masker.value(value) == value:
            return value
    hidden.append(masker.text(spell(path)))
    return _HIDDEN


def resources_of(plan: ShownPlan, masker: Masker) -> list[dict[str, Any]]:
    def side(raw: msgspec.Raw, marks: list[Any], hidden: list[str]) -> Any:
        value = _visible(codec.loads(bytes(raw)), marks, masker, (), hidden)
        return {} if value is _HIDDEN else value

    found = []
    for item in plan.resource_changes:
        if action := item.action:
            change, hidden = item.change, list[str]()
            # One side's mark hides both, as in the diff.
            secret = [change.before_sensitive, change.after_sensitive]
            found.append(
                {
                    "address": masker.address(item.address),
                    "module": masker.address(item.module_address),
                    "mode": item.mode,
                    "type": item.type,
                    "name": item.name,
                    "action": action,
                    "actions": change.actions,
                    "before": side(change.before, secret, hidden),
                    "after": side(change.after, [*secret, change.after_unknown], hidden),
                    "hidden": list(dict.fromkeys(hidden)),
                }
            )
    return found


def edited_resources(diff: PlanDiff) -> list[dict[str, Any]]:
    """Of an edit of the state, whose diff has no values."""
    found = []
    for item in diff.resources:
        module, _, name = f".{item.address}".rpartition(f".{item.type}.")
        names = {"address": item.address, "module": module[1:], "name": name.partition("[")[0]}
        facts = {"mode": "managed", "type": item.type, "action": item.action}
        found.append(
            names | facts | {"actions": item.actions, "before": {}, "after": {}, "hidden": []}
        )
    return found
