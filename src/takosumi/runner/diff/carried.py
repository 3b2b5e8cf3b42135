"""Marks for an old value, taken from the new one. A state from elsewhere may lack them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

from takosumi.diffs import lists
from takosumi.diffs.marks import Path, Sensitive, Value, child, known, sensitive_parts
from takosumi.schemas import codec


def _places(value: Value) -> frozenset[Path]:
    return frozenset(path for path, _ in sensitive_parts(value))


def _content(value: Value) -> bytes:
    return codec.canonical(known(value))


def _one_of_each(elements: Iterable[Value]) -> list[Value]:
    """Of those that are marked in the same places."""
    return list({places: it for it in elements if (places := _places(it))}.values())


def _of_list(old: list[Value], new: list[Value]) -> list[Value]:
    """An index says little: elements come, go and move."""
    found, equal = lists.align(old, new, _content), defaultdict(list)
    for element in new:
        equal[_content(element)].append(element)
    models = {content: _one_of_each(elements) for content, elements in equal.items()}
    # What goes may be the old value of anything that comes, unless the list had such marks already.
    had = frozenset[Path]().union(*map(_places, old))
    comers = [it for it in _one_of_each(new[at] for at in found.come) if _places(it) - had]
    later = dict.fromkeys(found.gone, comers) | {was: [new[now]] for was, now in found.changed}
    return [
        reduce(_carry, later[at] if at in later else models[_content(element)], element)
        for at, element in enumerate(old)
    ]


def _carry(old: Value, new: Value) -> Value:
    if old is None or isinstance(old, Sensitive) or not any(sensitive_parts(new)):
        return old
    if isinstance(new, Sensitive):
        return Sensitive(known(old))
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _carry(item, new.get(key)) for key, item in old.items()}
    return _of_list(old, new) if isinstance(old, list) and isinstance(new, list) else old


def with_marks_of(new: Value, old: Value, resource_type: str = "") -> Value:
    """`old`, marked as well wherever `new` is."""
    old = _carry(old, new)
    if resource_type == "terraform_data" and isinstance(old, dict) and "output" in old:
        # A copy of its input. The new one is unknown, and so has no parts to mark.
        return old | {"output": _carry(old["output"], child(old, "input"))}
    return old
