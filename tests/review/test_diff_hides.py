"""The masker is empty here: what OpenTofu marks must be hidden by the marks alone."""

import json

from hypothesis import given
from hypothesis import strategies as st

from takosumi.runner.diff.plans import build_diff
from takosumi.runner.masking import Masker
from takosumi.runner.masking.plan_json import without_secrets
from takosumi.runner.tofu.plan import read_plan
from takosumi.schemas import codec

keys = st.sampled_from("abc")


def in_list(pairs):
    return [value for value, _ in pairs], [marks for _, marks in pairs]


def in_object(pairs):
    return {k: value for k, (value, _) in pairs.items()}, {k: m for k, (_, m) in pairs.items()}


plain = st.sampled_from(["x", "y", 1, True, None, [], {}]).map(lambda value: (value, False))
marked = st.sampled_from(["HIDE-1", "HIDE-2", ["HIDE-3"], {"HIDE-4": {"a": "HIDE-5"}}])
sides = st.recursive(
    plain | marked.map(lambda value: (value, True)),
    lambda inner: (
        st.lists(inner, max_size=3).map(in_list)
        | st.dictionaries(keys, inner, max_size=3).map(in_object)
    ),
    max_leaves=8,
)
unknowns = st.recursive(st.booleans(), lambda inner: st.dictionaries(keys, inner), max_leaves=3)


def shown(change, masker=None, address="a.b"):
    resource = {"address": address, "mode": "managed", "type": "a", "name": "b", "change": change}
    plan = {
        "resource_changes": [resource],
        "resource_drift": [resource],
        "output_changes": {"out": change},
    }
    return build_diff(read_plan(json.dumps(plan).encode()), masker or Masker())


@given(sides, sides, unknowns, st.sampled_from([["update"], ["delete", "create"]]))
def test_no_sensitive_value_or_key_ever_appears(before, after, unknown, actions):
    change = {"actions": actions, "before": before[0], "after": after[0], "after_unknown": unknown}

    diff = shown(change | {"before_sensitive": before[1], "after_sensitive": after[1]})

    assert b"HIDE" not in codec.dumps(diff)
    assert diff.resources[0].attributes or before[0] == after[0]


def test_what_lies_beside_a_sensitive_value_is_shown():
    before, after = {"name": "old", "key": "k1"}, {"name": "new", "key": "k2"}
    change = {"before": before, "after": after, "after_sensitive": {"key": True}}

    (resource,) = shown(change | {"actions": ["update"]}).resources

    assert [(v.path, v.before, v.after, v.sensitive) for v in resource.attributes] == [
        ("key", None, None, True),
        ("name", "old", "new", None),
    ]


def test_an_old_value_without_marks_takes_those_of_the_new():
    def values(secret, *first):
        env = [{"name": "a", "value": f"plain-{len(first)}"}, {"name": "b", "value": secret}]
        return {"input": {"list": [*first, secret, "kept"], "env": env}}

    before, drifted = values("HIDE-1"), values("HIDE-2")
    marks = {"input": {"list": [False, True, False], "env": [{}, {"value": True}]}}
    before["output"], drifted["output"] = before["input"], drifted["input"]
    resource = {"address": "a.b", "mode": "managed", "type": "terraform_data", "name": "b"}
    change = {"actions": ["update"], "before": drifted, "after": values("HIDE-3", "first")}
    change |= {"after_sensitive": marks, "after_unknown": {"output": True}}
    drift = {"actions": ["update"], "before": before, "after": drifted}
    plan = {
        "resource_changes": [resource | {"change": change}],
        "resource_drift": [resource | {"change": drift}],
        "prior_state": {"values": {"root_module": {"resources": [resource | {"values": drifted}]}}},
    }
    document = json.dumps(plan).encode()

    diff = codec.dumps(build_diff(read_plan(document), Masker()))

    for text in (diff, without_secrets(document, Masker(), set())):
        assert b"HIDE" not in text and b"plain-0" in text and b"first" in text


def test_a_known_secret_is_hidden_where_nothing_marks_it():
    change = {"actions": ["create"], "after": {"url": "x/HIDE-1", "tags": {"HIDE-1": ["HIDE-1"]}}}

    assert b"HIDE" not in codec.dumps(shown(change, Masker.of_texts(["HIDE-1"]), 'a.b["HIDE-1"]'))
