"""Which elements of two lists are the same one. A plan does not say whether a list is a set."""

import json
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from takosumi.diffs.marks import UNKNOWN, Sensitive, Value, items, unmarked

Pair = tuple[int, int]  # an element's index before and after
_MOST_CANDIDATES = 200_000  # weighing every pair takes quadratic time
_LARGE_ELEMENT = 12
_LONG_TEXT = 72
# The attributes that say which element this is, the surest first.
_IDENTIFYING = [
    re.compile(f"(?i){pattern}")
    for pattern in (
        "name|key|sid",
        r"id|rule_no|rule_number|path_pattern|origin_id|device_name",
        "from_port|port|container_port|cidr_block|path",
        r"\w+_name",
    )
]


@dataclass(frozen=True)
class Alignment:
    gone: list[int]
    come: list[int]
    changed: list[Pair]
    moved: list[Pair]  # those, changed or not, that have passed others
    may_be_set: bool  # then the order means nothing


def _is_blank(value: Value) -> bool:
    return value is None or value in ("", [], {})


def identifying_keys(element: Value) -> list[str]:
    fields = {
        key: inner
        for key, marked in items(element)
        if isinstance(key, str) and not _is_blank(inner := unmarked(marked))
    }
    scalars = sorted(k for k, v in fields.items() if v is not UNKNOWN and not items(v))
    return list(dict.fromkeys(k for kind in _IDENTIFYING for k in scalars if kind.fullmatch(k)))


def longest_in_order(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    start, end, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        start += 1
    while start + end < shorter and old[-1 - end] == new[-1 - end]:
        end += 1
    between = _subsequence(old[start : len(old) - end], new[start : len(new) - end])
    return [
        *((at, at) for at in range(start)),
        *((start + before, start + after) for before, after in between),
        *((len(old) - back, len(new) - back) for back in range(end, 0, -1)),
    ]


def _subsequence(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """A longest common subsequence, by Hunt and Szymanski's method."""
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, key in enumerate(old):
        places[key].append(index)
    is_repetitive = sum(len(places[key]) for key in new) > max(_MOST_CANDIDATES, len(new))
    ends: list[int] = []
    links: list[tuple[Pair, int]] = []  # a pair, and the link before it
    last: list[int] = []
    for after, key in enumerate(new):
        # Among very many equal elements, each is simply taken for the next of its kind.
        found = [places[key].popleft()] if is_repetitive and places[key] else places[key]
        for before in reversed(found):
            length = bisect_left(ends, before)
            if ends[length : length + 1] != [before]:
                links.append(((before, after), last[length - 1] if length else -1))
                ends[length : length + 1], last[length : length + 1] = [before], [len(links) - 1]
    pairs, at = [], last[-1] if last else -1
    while at >= 0:
        pair, at = links[at]
        pairs.append(pair)
    return pairs[::-1]


def _features(value: Value, path: tuple[str, ...] = ()) -> Iterator[Hashable]:
    value = unmarked(value)
    for key, inner in items(value):
        yield from _features(inner, (*path, key) if isinstance(key, str) else path)
    if items(value) or _is_blank(value) or value is UNKNOWN or value is False:
        return
    if path:
        yield path, value
    elif isinstance(value, str) and ("\n" in value or len(value) > _LONG_TEXT):
        yield from re.findall(r"\w+", value)


def _most_alike(
    old: dict[int, Value], new: dict[int, Value], at_least: float = 0.5
) -> Iterator[Pair]:
    """Among very many, each is weighed only against those near its own place."""
    reach, later = max(_MOST_CANDIDATES // 10 // max(len(old), 1), 2), list(new)
    was, now = ({at: set(_features(item)) for at, item in side.items()} for side in (old, new))
    scores = sorted(
        (-len(a & b) / max(len(a), len(b)), abs(before - after), before, after)
        for rank, (before, a) in enumerate(was.items())
        for after in later[max(rank - reach, 0) : rank + reach]
        if a and (b := now[after]) and type(unmarked(old[before])) is type(unmarked(new[after]))
    )
    for score, _, before, after in scores:
        if -score >= at_least and before in was and after in now:
            del was[before], now[after]
            yield before, after


def _is_one_block(old: list[Value], new: list[Value]) -> bool:
    """As most nested blocks are. A small one with another name or port is another one."""
    if len(old) != 1 or len(new) != 1:
        return False
    if isinstance(old[0], Sensitive) or isinstance(new[0], Sensitive):
        return True
    if not isinstance(old[0], dict | list) or type(old[0]) is not type(new[0]):
        return False
    keys = [key for key in identifying_keys(old[0]) if key in identifying_keys(new[0])]
    return not keys or len(set(_features(old[0]))) > _LARGE_ELEMENT


def _changed(old: dict[int, Value], new: dict[int, Value]) -> Iterator[Pair]:
    """Among the elements that are on one side only. In doubt, one goes and another comes."""
    was, now = ({at: identifying_keys(item) for at, item in side.items()} for side in (old, new))
    shared = {key for keys in was.values() for key in keys}
    shared &= {key for keys in now.values() for key in keys}
    groups: dict[Hashable, tuple[dict[int, Value], dict[int, Value]]]
    groups = defaultdict(lambda: ({}, {}))
    for side, (elements, keys) in enumerate(((old, was), (new, now))):
        for at, element in elements.items():
            key = next((key for key in keys[at] if key in shared), None)
            groups[key and (key, unmarked(element[key]))][side][at] = element
    for identity, (before, after) in groups.items():
        if identity and len(before) == len(after) == 1:
            yield min(before), min(after)
        else:
            yield from _most_alike(before, after)


def _set_order(value: Value) -> str:
    """OpenTofu lists a set of objects in the order of a text much like this one."""
    value = unmarked(value)
    if isinstance(value, dict):
        return "<" + "".join(f"{_set_order(value[key])};" for key in sorted(value)) + ">"
    if isinstance(value, list):
        return "[" + "".join(f"{_set_order(item)};" for item in value) + "]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    signs = ((None, "~"), (UNKNOWN, "?"), (True, "T"), (False, "F"))
    return next((sign for it, sign in signs if value is it), str(value))


def _may_be_set(elements: list[Value]) -> bool:
    are_objects = all(isinstance(unmarked(element), dict) for element in elements)
    return are_objects and all(a <= b for a, b in pairwise(map(_set_order, elements)))


def align(old: list[Value], new: list[Value], content: Callable[[Value], Hashable]) -> Alignment:
    """Elements with equal `content` are the same."""
    was, now = list(map(content, old)), list(map(content, new))
    in_order = longest_in_order(was, now)
    gone, come = dict(enumerate(old)), dict(enumerate(new))
    for before, after in in_order:
        del gone[before], come[after]
    left: dict[Hashable, deque[int]] = defaultdict(deque)
    for before in gone:
        left[was[before]].append(before)
    moved = [(left[now[after]].popleft(), after) for after in come if left[now[after]]]
    for before, after in moved:
        del gone[before], come[after]
    is_block = bool(gone) and _is_one_block(old, new)
    changed = [(0, 0)] if is_block else sorted(_changed(gone, come))
    for before, after in changed:
        del gone[before], come[after]
        at = bisect_left(in_order, (before, after))
        around = [*in_order[max(at - 1, 0) : at], (before, after), *in_order[at : at + 1]]
        if all(a[1] < b[1] for a, b in pairwise(around)):
            in_order.insert(at, (before, after))
        else:
            moved.append((before, after))
    may_be_set = bool(moved) and _may_be_set(old) and _may_be_set(new)
    return Alignment(list(gone), list(come), changed, moved, may_be_set)
