"""One changed value, for reading: on one line if it is short, and otherwise line by line."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import msgspec

from takosumi.diffs import lists
from takosumi.schemas import codec
from takosumi.schemas.diff import KNOWN_AFTER_APPLY, Element, ValueChange

_SHORT = 72
_CONTEXT = 3
_MOST_MEMBERS = 8
# Characters that would hide or reorder what a reviewer reads.
_UNSEEN = re.compile(
    "[\0-\x08\x0a-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff"
    "\U000e0000-\U000e007f]"
)
_UNKNOWN_PART = re.compile(rf'(?<!\\)"{re.escape(KNOWN_AFTER_APPLY)}"')


@dataclass(frozen=True)
class Line:
    kind: Literal["same", "removed", "added", "gap", "moved"]
    text: str = ""
    marked: tuple[int, int] | None = None  # the part of the text that differs
    skipped: int = 0
    was: int = 0  # the index of the element that follows, before it moved


@dataclass(frozen=True)
class Shown:
    before: str = ""
    after: str = ""
    lines: tuple[Line, ...] = ()
    is_json: bool = False  # a string that holds JSON, laid out here


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def inline(value: Any) -> str:
    text = msgspec.json.format(codec.dumps(value), indent=0).decode()
    if isinstance(value, dict | list):
        text = _UNKNOWN_PART.sub(KNOWN_AFTER_APPLY, text)
    return visible(text)


def fields(values: dict[str, Any]) -> str:
    return ", ".join(f"{visible(key)} = {inline(value)}" for key, value in values.items())


def entered(changes: Iterable[ValueChange]) -> Iterator[tuple[list[Element], ValueChange]]:
    """Each change, after the elements that it lies in and the one before it did not."""
    last: list[Element] = []
    for change in changes:
        within = change.within or []
        yield [element for element in within if element not in last], change
        last = within


def _layout(value: Any, room: int, lead: str = "", indent: str = "") -> Iterator[str]:
    """What fits into `room` stays on one line. There are no commas, which would differ too."""
    if not (value and isinstance(value, dict | list)) or (room and len(inline(value)) <= room):
        is_unknown = room and value == KNOWN_AFTER_APPLY
        yield indent + lead + (KNOWN_AFTER_APPLY if is_unknown else inline(value))
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    yield indent + lead + opening
    for key, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value):
        yield from _layout(item, room, f"{inline(key)}: " if opening == "{" else "", indent + "  ")
    yield indent + closing


def _without_twins(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("one of two equal keys would not be shown")


def _parsed(value: Any) -> Any:
    """The object or array that a string holds, or None. Numbers keep their digits."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return None
    try:
        json.loads(value, object_pairs_hook=_without_twins)
        return codec.loads(value)
    except (ValueError, RecursionError):
        return None


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    start = _shared(old, new)
    return start, _shared(old[start:][::-1], new[start:][::-1])


def _marked(old: str, new: str) -> tuple[Line, Line]:
    start, end = _shared_ends(old, new)
    return (
        Line("removed", old, (start, len(old) - end)),
        Line("added", new, (start, len(new) - end)),
    )


def _changed(old: list[str], new: list[str]) -> list[Line]:
    if len(old) != len(new):
        return [*(Line("removed", text) for text in old), *(Line("added", text) for text in new)]
    pairs = list(map(_marked, old, new))
    return [pair[side] for side in (0, 1) for pair in pairs]


def _text_lines(old: list[str], new: list[str]) -> Iterator[Line]:
    was, now = list(map(visible, old)), list(map(visible, new))
    start, begin = 0, 0
    for before, after in [*lists.longest_in_order(old, new), (len(old), len(new))]:
        yield from _changed(was[start:before], now[begin:after])
        yield from (Line("same", text) for text in now[after : after + 1])
        start, begin = before + 1, after + 1


def _whole(values: Iterable[Any], lead: str, indent: str) -> list[str]:
    return [text for value in values for text in _layout(value, 0, lead, indent)]


def _element_lines(old: list[Any], new: list[Any], indent: str) -> Iterator[Line]:
    """Paired as a resource's lists are, so a statement that only moves does not show as changed."""
    found = lists.align(old, new, codec.canonical)
    gone, come, moved = deque(found.gone), set(found.come), {now: was for was, now in found.moved}
    elsewhere = {*gone, *moved.values()}
    in_order, waiting = (at for at in range(len(old)) if at not in elsewhere), list[Any]()
    for at in range(len(new) + 1):
        if at in come:
            waiting.append(new[at])
            continue
        was = moved[at] if at in moved else next(in_order, len(old))
        left = []
        while gone and gone[0] < was and at not in moved:
            left.append(old[gone.popleft()])
        yield from _changed(_whole(left, "", indent), _whole(waiting, "", indent))
        waiting = []
        if at in moved:
            yield Line("moved", indent, was=was)
        if at < len(new):
            yield from _json_lines(old[was], new[at], "", indent)


def _json_lines(old: Any, new: Any, lead: str = "", indent: str = "") -> Iterator[Line]:
    if codec.canonical(old) == codec.canonical(new):
        yield from (Line("same", text) for text in _layout(new, 0, lead, indent))
    elif isinstance(old, list) and isinstance(new, list):
        yield Line("same", f"{indent}{lead}[")
        yield from _element_lines(old, new, indent + "  ")
        yield Line("same", f"{indent}]")
    elif isinstance(old, dict) and isinstance(new, dict):
        yield Line("same", f"{indent}{lead}{{")
        for key in sorted(old | new):
            place = f"{inline(key)}: ", indent + "  "
            if key in old and key in new:
                yield from _json_lines(old[key], new[key], *place)
            else:
                was, now = ([side[key]] if key in side else [] for side in (old, new))
                yield from _changed(_whole(was, *place), _whole(now, *place))
        yield Line("same", f"{indent}}}")
    else:
        yield from _changed(_whole([old], lead, indent), _whole([new], lead, indent))


def _surroundings(lines: list[Line]) -> Iterator[int]:
    """In JSON, the objects that a change lies in: a statement's `Effect` may be far above it."""
    opened: list[tuple[int, int]] = []  # depth and index
    parents, touched = list[int | None](), set[int | None]()
    for index, line in enumerate(lines):
        depth = len(line.text) - len(line.text.lstrip())
        while opened and opened[-1][0] >= depth:
            opened.pop()
        parents.append(opened[-1][1] if opened else None)
        if line.kind != "same":
            touched.update(at for _, at in opened)
        elif line.text.endswith(("{", "[")):
            opened.append((depth, index))
    members = Counter[int | None]()
    for index, (line, parent) in enumerate(zip(lines, parents, strict=True)):
        is_member = parent in touched and lines[parent or 0].text.endswith("{")
        members[parent] += is_member
        if index in touched or (
            is_member and members[parent] <= _MOST_MEMBERS and ":" in line.text
        ):
            yield index


def _folded(lines: list[Line], *, is_json: bool = False) -> Iterator[Line]:
    differing = [index for index, line in enumerate(lines) if line.kind != "same"]
    # If only a secret differs, its start and end say which text this is.
    near = {
        at + step for at in differing or (0, len(lines)) for step in range(-_CONTEXT, _CONTEXT + 1)
    }
    near.update(_surroundings(lines) if is_json else ())
    for is_near, group in groupby(enumerate(lines), lambda found: found[0] in near):
        run = [line for _, line in group]
        yield from run if is_near or len(run) == 1 else [Line("gap", skipped=len(run))]


def _of_json(change: ValueChange, parsed: list[Any]) -> Iterable[Line]:
    if len(parsed) == 2:
        return _folded(list(_json_lines(*parsed)), is_json=True)
    kind: Literal["added", "removed"] = "added" if change.before is None else "removed"
    return (Line(kind, text) for text in _whole(parsed, "", ""))


def shown(change: ValueChange) -> Shown:
    sides = change.before, change.after
    given = [side for side in sides if side is not None]
    before, after = map(inline, sides)
    are_text = all(isinstance(side, str) for side in given)
    parsed = [value for value in map(_parsed, given) if value is not None]
    # Two texts that differ only in their layout are compared as text, so that this shows.
    if given and len(set(map(codec.canonical, parsed))) == len(given):
        with suppress(RecursionError):
            return Shown(lines=tuple(_of_json(change, parsed)), is_json=True)
    has_lines = are_text and any("\n" in side for side in given)
    if not has_lines and max(len(before), len(after)) <= _SHORT:
        return Shown(before, after)
    texts = [
        side if are_text or side is None else "\n".join(_layout(side, _SHORT)) for side in sides
    ]
    if all(text.endswith("\n") for text in texts if text is not None):
        texts = [text and text[:-1] for text in texts]
    old, new = ([] if text is None else text.split("\n") for text in texts)
    return Shown(lines=tuple(_folded(list(_text_lines(old, new)))))
