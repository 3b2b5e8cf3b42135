"""Over generated values: the diff turns one into the other, and names nothing that both have."""

import copy
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.diffs import text
from takosumi.schemas import codec
from tests.support.plans import diff_of, planned

scalars = st.sampled_from(["", "x", "y", "z", 0, 1, 22, 443, True, False, None])
keys = st.sampled_from(["name", "port", "a", "b", "c"])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=20,
)


@st.composite
def edited(draw, value):
    """Mostly the same, as a later value is."""
    if draw(st.integers(0, 9)) == 0:
        return draw(values)
    if isinstance(value, dict):
        kept = {k: draw(edited(v)) for k, v in value.items() if draw(st.integers(0, 7))}
        return kept | draw(st.dictionaries(keys, scalars, max_size=1))
    if not isinstance(value, list):
        return value
    items = [draw(edited(item)) for item in value if draw(st.integers(0, 5))]
    for item in draw(st.lists(values, max_size=2)):
        items.insert(draw(st.integers(0, len(items))), item)
    return draw(st.permutations(items)) if draw(st.integers(0, 3)) == 0 else items


pairs = st.lists(values, max_size=5).flatmap(lambda old: st.tuples(st.just(old), edited(old)))


def steps(path):
    return [int(index) if index else key for key, index in re.findall(r"(\w+)|\[(\d+)\]", path)]


def changes_of(before, after, kind="terraform_data"):
    (resource,) = diff_of(planned({"v": before}, {"v": after}, kind=kind)).resources
    return resource.attributes


def patched(value, changes, at):
    """It follows the description of ValueChange, and nothing else."""
    depth = len(at)
    changes = [c for c in changes if steps(c.path)[:depth] == at]
    own = [c for c in changes if len(steps(c.path)) == depth]
    if own and not own[0].moves:
        return own[0].after
    below = [
        (steps(c.path)[depth], len(steps(c.path)) == depth + 1, c) for c in changes if c not in own
    ]
    if not below and not own:
        return value
    if below and isinstance(below[0][0], str):
        keys = {*(value or {}), *(key for key, _, _ in below)}
        return {key: patched((value or {}).get(key), changes, [*at, key]) for key in keys}
    gone = {key for key, is_whole, c in below if is_whole and c.action == "delete"}
    come = {key: c.after for key, is_whole, c in below if is_whole and c.action == "create"}
    moved = {move.after: move.before for c in own for move in c.moves}
    for element in (e for _, _, c in below for e in c.within or [] if e.was is not None):
        if steps(element.path)[:-1] == at:
            moved[steps(element.path)[-1]] = element.was
    old = value or []
    staying = (item for i, item in enumerate(old) if i not in gone and i not in moved.values())
    inner = [c for _, is_whole, c in below if not is_whole or c.action == "update"]
    return [
        come[i]
        if i in come
        else patched(old[moved[i]] if i in moved else next(staying), inner, [*at, i])
        for i in range(len(old) - len(gone) + len(come))
    ]


def comparable(value):
    """On the wire, a key whose value is null cannot be told from one that is absent."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if item is not None}
    return list(map(comparable, value)) if isinstance(value, list) else value


@settings(max_examples=400)
@given(pairs | st.tuples(values, values))
@pytest.mark.slow
def test_the_diff_turns_one_value_into_the_other(pair):
    before, after = pair

    changes = changes_of(before, after)

    rebuilt = patched(copy.deepcopy(before), changes, ["v"])
    assert codec.canonical(comparable({"v": rebuilt})) == codec.canonical(comparable({"v": after}))
    assert bool(changes) == (codec.canonical(before) != codec.canonical(after))


@settings(max_examples=300)
@given(pairs.filter(lambda pair: isinstance(pair[1], list)))
@pytest.mark.slow
def test_it_names_only_the_elements_that_one_side_lacks(pair):
    old, new = (Counter(map(codec.canonical, side)) for side in pair)
    gone, touched = set(), set()

    for change in changes_of(*pair):
        if len(path := steps(change.path)) > 1:
            (gone if len(path) == 2 and change.action == "delete" else touched).add(path[1])

    assert Counter(codec.canonical(pair[1][index]) for index in touched) == new - old
    assert Counter(codec.canonical(pair[0][index]) for index in gone) <= old - new


@given(st.lists(st.integers(0, 3), max_size=12), st.data())
def test_elements_that_only_come_or_go_are_never_a_reordering(longer, data):
    shorter = [item for item in longer if data.draw(st.booleans())]

    assert {c.action for c in changes_of(longer, shorter)} <= {"delete"}
    assert {c.action for c in changes_of(shorter, longer)} <= {"create"}


@given(st.lists(values, min_size=2, max_size=6, unique_by=codec.canonical), st.data())
def test_a_list_that_is_only_reordered_says_so_and_nothing_else(items, data):
    order = data.draw(st.permutations(range(len(items))).filter(lambda o: o != sorted(o)))

    (change,) = changes_of(items, [items[index] for index in order])

    assert change.moves and (change.path, change.before, change.after) == ("v", None, None)


def test_very_many_equal_elements_are_still_told_apart_from_a_new_one():
    many = [index % 2 for index in range(5000)]

    assert [(c.path, c.after) for c in changes_of(many, [*many[:9], 7, *many[9:]])] == [("v[9]", 7)]


def test_the_first_of_many_repeated_elements_goes_without_a_reordering():
    old = ["a", "b"] * 400
    (resource,) = diff_of(planned({"all": old}, {"all": old[1:]})).resources
    assert [(item.action, item.before) for item in resource.attributes] == [("delete", "a")]


DOCUMENTS = st.recursive(
    st.sampled_from([None, True, 1, "a", "b"]),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=5)
        | st.dictionaries(st.sampled_from(["Sid", "x", "y"]), inner, min_size=1)
    ),
    max_leaves=12,
)


@settings(max_examples=300)
@given(st.lists(DOCUMENTS, min_size=1, max_size=4), st.data())
def test_the_lines_of_changed_json_hold_both_documents(old, data):
    new = data.draw(st.lists(st.sampled_from(old) | DOCUMENTS, min_size=1, max_size=5))

    lines = list(text._json_lines(old, new))

    was, now = (
        [line.text for line in lines if line.kind in ("same", kind)]
        for kind in ("removed", "added")
    )
    before, after = (list(text._layout(side, 0)) for side in (old, new))
    assert now == after and Counter(was) == Counter(before)
    assert was == before or any(line.kind == "moved" for line in lines)
