"""A model of an apply that dies at any point, with a checkpoint from any earlier one."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import read_plan
from takosumi.runner.tofu.state import State, read_state
from takosumi.runner.tofu.unsettled import (
    PlannedStep,
    open_calls,
    planned_steps,
    unsettled_resources,
)

CHANGES = {
    "create": ["create"],
    "update": ["update"],
    "delete": ["delete"],
    "replace": ["delete", "create"],
    "replace, create first": ["create", "delete"],
    "keep": [],
}


def key(number):
    """Instances that differ only in their module, or in the type of their index."""
    return ["", "module.m"][number % 2], "thing", "it", [None, 0, "0"][number // 2]


def state_after(changes, done):
    resources = []
    for number, change in enumerate(changes):
        objects = {} if change == "create" else {None: "old"}
        for action in (action for n, action in done if n == number):
            if action == "delete":
                objects = {slot: value for slot, value in objects.items() if value != "old"}
            else:
                deposed = {"1a2b": objects[None]} if action == "create" and objects else {}
                objects = deposed | {None: "new"}
        module, type_, name, index = key(number)
        instances = [
            {"index_key": index, "deposed": slot, "attributes": {"id": value}}
            for slot, value in objects.items()
        ]
        resources.append(
            {"module": module, "mode": "managed", "type": type_, "name": name}
            | {"provider": "", "instances": instances}
        )
    return read_state(json.dumps({"version": 4, "lineage": "l", "resources": resources}).encode())


@st.composite
def crashes(draw):
    changes = draw(st.lists(st.sampled_from(list(CHANGES)), min_size=1, max_size=6))
    to_come = {
        number: [(kind, number, a) for a in CHANGES[change] for kind in ("start", "complete")]
        for number, change in enumerate(changes)
    }
    turns = draw(st.permutations([number for number in to_come for _ in to_come[number]]))
    history = [to_come[number].pop(0) for number in turns][: draw(st.integers(0, len(turns)))]
    return changes, history, draw(st.none() | st.integers(0, len(history)))


def calls(history, kind):
    return [(number, action) for what, number, action in history if what == kind]


def log_of(history):
    return [
        {"type": f"apply_{kind}", "hook": {"resource": {"addr": str(number)}, "action": action}}
        for kind, number, action in history
    ]


@settings(max_examples=300)
@given(crashes())
def test_exactly_the_calls_that_began_and_are_not_in_the_checkpoint_are_listed(crash):
    changes, history, saved_at = crash
    steps = [
        PlannedStep(address=str(number), key=key(number), action=action)
        for number, change in enumerate(changes)
        for action in CHANGES[change]
    ]
    saved = calls(history[: saved_at or 0], "complete")
    checkpoint = None if saved_at is None else state_after(changes, saved)

    def listed(log):
        found = unsettled_resources(steps, state_after(changes, []), checkpoint, log)
        return {(int(item.address), item.action): item.outcome for item in found}

    assert listed(log_of(history)) == {
        call: "not_in_state" if call in calls(history, "complete") else "unknown"
        for call in calls(history, "start")
        if call not in saved
    }
    planned = {(int(step.address), step.action) for step in steps}
    assert listed(None) == dict.fromkeys(planned - set(saved), "unknown")


@given(crashes())
def test_a_call_is_open_until_the_log_shows_its_end(tmp_path_factory, crash):
    _, history, _ = crash
    log = tmp_path_factory.getbasetemp() / "events.jsonl"
    lines = [json.dumps(event, separators=(",", ":")) for event in log_of(history)]
    log.write_text("\n".join([*lines, '{"@level":"info","type":"apply_complete","hook":{"res']))

    assert open_calls(log) == (len(calls(history, "start")) > len(calls(history, "complete")))


def test_a_secret_key_is_not_listed():
    change = {"address": 'a.b["to-hunter2"]', "mode": "managed", "type": "a", "name": "b"}
    change |= {"index": "to-hunter2", "change": {"actions": ["create"]}}
    plan = read_plan(json.dumps({"resource_changes": [change]}).encode())

    (found,) = unsettled_resources(
        planned_steps(plan, Masker.of_texts(["hunter2"])), State(), None, None
    )

    assert found.address == 'a.b["[REDACTED]"]'
