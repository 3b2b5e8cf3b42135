"""The places at which two values differ, and what may be shown of each."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from typing import Any

from takosumi.diffs import lists, marks
from takosumi.diffs.marks import UNKNOWN, Path, Sensitive, Value, items, unmarked
from takosumi.runner.masking import Masker
from takosumi.schemas.diff import KNOWN_AFTER_APPLY, Element, Move, ValueChange
from takosumi.secrecy import REDACTED
from takosumi.secrecy.credentials import leaves

Found = tuple[Path, ValueChange]
_MOST_IDENTIFYING, _LONGEST_IDENTIFYING = 6, 120


class Tolerance(IntEnum):
    """What is not a difference. Many providers write null and an empty value in turn."""

    NOTHING = 0
    EMPTY_TEXT = 1  # null and ""; and within a list's elements, the next
    EMPTY = 2  # also [] and {}
    ZERO = 3  # also false and 0 where there was null, as a first refresh gives


def _content(value: Value, tolerance: Tolerance) -> Hashable:
    value = unmarked(value)
    if tolerance and (value == "" or (tolerance >= Tolerance.EMPTY and value in ([], {}))):
        return None
    if isinstance(value, dict):
        return frozenset((key, _content(item, tolerance)) for key, item in value.items())
    if isinstance(value, list):
        return "list", *(_content(item, tolerance) for item in value)
    if value is UNKNOWN:
        return object()  # equal to nothing
    return ("bool", value) if isinstance(value, bool) else value


def _marked_texts(values: Iterable[Value]) -> frozenset[str]:
    parts = [marks.known(part) for _, part in marks.sensitive_parts(list(values))]
    return frozenset(leaf for _, leaf in leaves(parts) if isinstance(leaf, str))


def _is_flat(value: Value) -> bool:
    return not any(items(item) for _, item in items(value))


@dataclass(frozen=True)
class Comparison:
    masker: Masker
    tolerance: Tolerance
    within: tuple[Element, ...] = ()

    def changes(self, before: Value, after: Value, path: Path = ()) -> Iterator[Found]:
        if self._is_same(before, after):
            return
        old, new = before, after
        if before is None and isinstance(after, dict | list):  # what is new shows part by part
            old = {} if isinstance(after, dict) else None if _is_flat(after) else []
        elif after is None and not path:
            new = {}
        if isinstance(old, dict) and isinstance(new, dict):
            found = list(self._of_objects(old, new, path))
        elif isinstance(old, list) and isinstance(new, list):
            found = list(self._of_lists(old, new, path))
        else:
            found = [self._whole(before, after, path)]
        yield from found or ([self._whole(before, after, path)] if before is None and path else [])

    def _is_same(self, before: Value, after: Value) -> bool:
        before, after = unmarked(before), unmarked(after)
        if before is None and self.tolerance is Tolerance.ZERO and after == 0:
            return True
        if (before is None or after is None) and (items(before) or items(after)):
            return False
        return _content(before, self.tolerance) == _content(after, self.tolerance)

    def _of_objects(
        self, old: dict[str, Value], new: dict[str, Value], path: Path
    ) -> Iterator[Found]:
        for key in sorted(old.keys() | new.keys()):
            found = list(self.changes(old.get(key), new.get(key), (*path, key)))
            # A map's key that comes or goes is a change, even with an empty value.
            is_entry = path and (key in old) != (key in new)
            value = old.get(key, new.get(key))
            if not found and is_entry and (unmarked(value) is not None or not self.tolerance):
                found = [self._one_side(value, (*path, key), comes=key in new)]
            yield from found

    def _of_lists(self, old: list[Value], new: list[Value], path: Path) -> Iterator[Found]:
        tolerance = self.tolerance and max(self.tolerance, Tolerance.EMPTY)
        found = lists.align(old, new, lambda element: _content(element, tolerance))
        if found.moved and not found.may_be_set:
            moves = [
                Move(before=was, after=now, element=self._label(old[was], new[now]))
                for was, now in sorted(found.moved, key=lambda pair: pair[1])
            ]
            yield path, self._change(path, "update", moves=moves)
        # A value that has just become sensitive may be in an element that goes.
        secret = _marked_texts([*(old[at] for at in found.gone), *(new[at] for at in found.come)])
        for at in found.gone:
            yield self._one_side(old[at], (*path, at), secret, comes=False)
        earlier, moved = {now: was for was, now in found.changed}, set(found.moved)
        for at in sorted([*found.come, *earlier]):
            if (was := earlier.get(at)) is None:
                yield self._one_side(new[at], (*path, at), secret, comes=True)
                continue
            within = self.within
            is_block = len(old) == len(new) == 1 and not lists.identifying_keys(new[at])
            identity = {} if is_block else self._identity(old[was], new[at])
            moved_from = was if (was, at) in moved and was != at else None
            if identity or moved_from is not None:
                within += (
                    Element(path=self._spell((*path, at)), identity=identity, was=moved_from),
                )
            inner = replace(self, tolerance=tolerance, within=within)
            yield from inner.changes(old[was], new[at], (*path, at))

    def _identity(self, before: Value, after: Value) -> dict[str, Any]:
        """The short attributes that an element keeps, those that name it first."""
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return {}

        def tells(key: str) -> bool:
            sides = [before.get(key), after[key]]
            if after[key] is False or _content(after[key], Tolerance.EMPTY) is None:
                return False
            is_short = _is_flat(after[key]) and len(str(after[key])) <= _LONGEST_IDENTIFYING
            return is_short and self._is_same(*sides) and not any(marks.sensitive_parts(sides))

        keys = filter(tells, dict.fromkeys([*lists.identifying_keys(after), *sorted(after)]))
        return dict(self.masker.value({key: after[key] for key in islice(keys, _MOST_IDENTIFYING)}))

    def _label(self, before: Value, after: Value) -> Any:
        is_hidden = isinstance(before, Sensitive)
        whole = REDACTED if is_hidden else self._shown(after, _marked_texts([before]))
        return self._identity(before, after) or whole

    def _shown(self, value: Value, secret: frozenset[str]) -> Any:
        if isinstance(value, Sensitive):
            is_unset = value.value is None  # as a provider marks a password that is not set
            return None if is_unset else REDACTED
        if isinstance(value, dict):
            keys = self.masker.keys(sorted(value))
            shown = {name: self._shown(value[key], secret) for key, name in keys.items()}
            return {k: item for k, item in shown.items() if item is not None or not self.tolerance}
        if isinstance(value, list):
            return [self._shown(item, secret) for item in value]
        if value is UNKNOWN:
            return KNOWN_AFTER_APPLY
        return REDACTED if value in secret else self.masker.value(value)

    def _spell(self, path: Path) -> str:
        """The first step is the provider's name for an attribute, or the module's for an Output."""
        keys = (self.masker.text(key) if isinstance(key, str) else key for key in path[1:])
        return marks.spell((*path[:1], *keys))

    def _change(self, path: Path, action: str, **facts: Any) -> ValueChange:
        within = list(self.within) or None
        return ValueChange(path=self._spell(path), action=action, within=within, **facts)

    def _one_side(
        self, value: Value, path: Path, secret: frozenset[str] = frozenset(), *, comes: bool
    ) -> Found:
        before, after = (None, value) if comes else (value, None)
        return self._whole(before, after, path, secret, "create" if comes else "delete")

    def _whole(
        self,
        before: Value,
        after: Value,
        path: Path,
        secret: frozenset[str] = frozenset(),
        action: str | None = None,
    ) -> Found:
        was, now = unmarked(before), unmarked(after)
        action = action or ("create" if was is None else "delete" if now is None else "update")
        unknown = now is UNKNOWN or None
        # One side's mark hides both: a value that has just become sensitive is the same value.
        if isinstance(before, Sensitive) or isinstance(after, Sensitive):
            return path, self._change(path, action, sensitive=True, unknown=unknown)
        secret |= _marked_texts([before, after])
        old, new = self._shown(before, secret), None if unknown else self._shown(after, secret)
        differs = action == "update" and self._hides_difference(before, after)
        return path, self._change(
            path, action, before=old, after=new, unknown=unknown, secret_differs=differs or None
        )

    def _hides_difference(self, before: Value, after: Value) -> bool:
        if items(before) or items(after) or after is UNKNOWN:
            return False
        old, new = (self.masker.hidden_parts(str(side)) for side in (before, after))
        return bool(old and new and old != new)

    def mark_changes(self, before: Value, after: Value) -> Iterator[Found]:
        """Where an equal value gains or loses its mark."""
        old, new = ({path for path, _ in marks.sensitive_parts(side)} for side in (before, after))
        places = old ^ new
        for path in sorted(places, key=marks.spell):
            if not any(path[:depth] in places for depth in range(len(path))):
                yield path, self._change(path, "update", sensitive=True, only_mark=True)
