"""The difference between two states' resources.

A state does not mark all of its secrets: one that was imported, or written by an older OpenTofu,
may mark none. So a value is shown only if a plan's masked diff has shown it in the same attribute.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from takosumi.diffs import marks
from takosumi.runner.diff.plans import tolerance_of
from takosumi.runner.diff.values import Comparison
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.state import State
from takosumi.schemas import codec
from takosumi.schemas.diff import Action, ResourceChange, ValueChange, first_step
from takosumi.secrecy import REDACTED

_STEP = re.compile(r'\["(?:[^"\\]|\\.)*"\]|\[(\d+)\]')


def _place(path: str) -> str:
    """Without indexes, which differ from plan to plan."""
    return _STEP.sub(lambda step: "" if step[1] else step[0], path)


def _below(place: str, key: str | int) -> str:
    return place if isinstance(key, int) else place + marks.spell(("_", key))[1:]


def _values(item: ValueChange) -> Iterator[tuple[str, Any]]:
    place = _place(item.path)
    yield from ((place, item.before), (place, item.after))
    yield from ((place, move.element) for move in item.moves or [])
    yield from ((_place(element.path), element.identity) for element in item.within or [])


class _Shown:
    """What plans have shown of one resource. The keys of a map can be secret too."""

    def __init__(self) -> None:
        self._values: dict[str, set[bytes]] = {}

    def add(self, place: str, value: Any) -> None:
        seen = self._values.setdefault(place, set())
        for key, inner in marks.items(value):
            self.add(_below(place, key), inner)
        if not marks.items(value):
            seen.add(codec.canonical(value))

    def _censored(self, place: str, value: Any) -> Any:
        if value is None or value in ("", [], {}):
            return value
        if isinstance(value, list):
            return [self._censored(place, item) for item in value]
        if not isinstance(value, dict):
            return value if codec.canonical(value) in self._values.get(place, ()) else REDACTED
        shown = {k: v for k, v in value.items() if _below(place, k) in self._values}
        rest = {REDACTED: REDACTED} if len(shown) < len(value) else {}
        return {k: self._censored(_below(place, k), v) for k, v in shown.items()} | rest

    def censored(self, item: ValueChange) -> ValueChange:
        place = _place(item.path)
        if place not in self._values:  # the attribute's own name is the provider's
            return ValueChange(path=first_step(item.path), action=item.action, sensitive=True)
        for element in item.within or []:
            shown = self._censored(_place(element.path), element.identity)
            element.identity = {k: v for k, v in shown.items() if v != REDACTED}
        for move in item.moves or []:
            move.element = self._censored(place, move.element)
        before, after = self._censored(place, item.before), self._censored(place, item.after)
        if REDACTED in (before, after):
            return item.model_copy(update={"before": None, "after": None, "sensitive": True})
        return item.model_copy(update={"before": before, "after": after})


def _reachable(renames: dict[str, set[str]], address: str) -> set[str]:
    found, pending = set[str](), {address}
    while pending:
        found |= pending
        pending = {other for name in pending for other in renames.get(name, ())} - found
    return found


def resource_changes(
    before: State, after: State, planned: Iterable[ResourceChange], masker: Masker
) -> list[ResourceChange]:
    """`planned` are the masked diffs of the applies that lie between the two. `masker` is
    for the addresses.
    """
    shown: dict[str, _Shown] = defaultdict(_Shown)
    renames: dict[str, set[str]] = defaultdict(set)
    imported, forgotten = set[str](), set[str]()
    for change in planned:
        for place, value in (found for item in change.attributes for found in _values(item)):
            shown[change.address].add(place, value)
        if change.previous_address:
            renames[change.address].add(change.previous_address)
            renames[change.previous_address].add(change.address)
        imported.update([change.address] if change.importing else ())
        forgotten.update([change.address] if change.action == "forget" else ())
    old, new, changes = before.objects(), after.objects(), []
    previous = {}
    gone = {masker.address(key[0]): key for key in old if key not in new and not key[1]}
    for key in sorted(key for key in new if key not in old and not key[1]):
        if names := _reachable(renames, masker.address(key[0])) & gone.keys():
            previous[key] = min(names)
            old[key] = old.pop(gone.pop(min(names)))
    for key, (resource, instance) in sorted((old | new).items()):
        action: Action = "create" if key not in old else "update" if key in new else "delete"
        is_same = action == "update" and old[key][1].attributes == instance.attributes
        if is_same and key not in previous:
            continue
        address = masker.address(key[0])
        was, now = (side[key][1].value() if key in side else None for side in (old, new))
        differences = Comparison(Masker(), tolerance_of(resource.type)).changes(was, now)
        found = (shown[address].censored(change) for _, change in differences)
        attributes = list({(v.path, v.action): v for v in found}.values())
        if key in previous and not attributes:
            action = "move"
        elif action == "create" and address in imported:
            action = "import"
        elif action == "delete" and address in forgotten:
            action = "forget"
        if attributes or action != "update":
            changes.append(
                ResourceChange(
                    address=address,
                    type=resource.type,
                    action=action,
                    actions=[action],
                    previous_address=previous.get(key),
                    deposed=instance.deposed,
                    attributes=attributes,
                )
            )
    return changes
