"""After OpenTofu ended without a final state: which changes the state that we hold may lack."""

import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from takosumi.diffs import marks
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.events import Event, read_all, text
from takosumi.runner.tofu.plan import Change, ShownPlan
from takosumi.runner.tofu.state import InstanceKey, State, read_state
from takosumi.schemas import codec
from takosumi.schemas.common import Wire
from takosumi.schemas.runs import UnsettledResource

PROGRESS_EVENTS = ("apply_start", "apply_complete")
_Objects = dict[InstanceKey, dict[str | None, bytes]]  # the current object is under None


class PlannedStep(Wire):
    """One call to a provider. A replacement is two."""

    address: str
    key: InstanceKey
    action: str
    deposed: str | None = None
    secret_keys: list[str] = Field(default_factory=list)  # those in its address
    makes_secret: bool = False  # a sensitive value that is known only after it


def _makes_secret(change: Change) -> bool:
    parts = marks.sensitive_parts(change.sides()[1]) if change.is_marked else ()
    return not all(marks.is_known(part) for _, part in parts)


def planned_steps(plan: ShownPlan, masker: Masker) -> list[PlannedStep]:
    return [
        PlannedStep(
            address=item.address,
            key=(item.module_address, item.type, item.name, item.index),
            action=action,
            deposed=item.deposed,
            secret_keys=masker.secret_keys([item.address]),
            makes_secret=action != "delete" and _makes_secret(item.change),
        )
        for item in plan.resource_changes
        for action in item.change.actions
        if item.mode == "managed" and action in ("create", "update", "delete")
    ]


def prior_state(plan_file: bytes) -> State:
    """The state that the apply starts from: refreshed, and with moves made."""
    with zipfile.ZipFile(io.BytesIO(plan_file)) as plan:
        return read_state(plan.read("tfstate"), needs_lineage=False)


def open_calls(events_file: Path) -> bool:
    """Whether the log shows a call to a provider that began and never ended."""
    balance: Counter[object] = Counter()
    for event in read_all(events_file, *PROGRESS_EVENTS, "apply_errored"):
        address = text(event, "hook", "resource", "addr")
        balance[address] += 1 if event["type"] == "apply_start" else -1
    return any(count > 0 for count in balance.values())


def _objects(state: State, keys: set[InstanceKey]) -> _Objects:
    objects: _Objects = defaultdict(dict)
    for resource, instance in state.managed():
        key = (resource.module, resource.type, resource.name, instance.index_key)
        if key in keys:
            attributes = codec.loads(bytes(instance.attributes))
            objects[key][instance.deposed] = codec.canonical(attributes)
    return objects


def _is_recorded(step: PlannedStep, before: _Objects, after: _Objects) -> bool:
    old, new = before[step.key].get(step.deposed), after[step.key]
    if step.action == "delete":
        return old not in new.values()
    return None in new and new[None] != old


def unrecorded(steps: list[PlannedStep], before: State, after: State) -> list[PlannedStep]:
    keys = {step.key for step in steps}
    old, new = _objects(before, keys), _objects(after, keys)
    return [step for step in steps if not _is_recorded(step, old, new)]


def unsettled_resources(
    steps: list[PlannedStep],
    before: State,
    checkpoint: State | None,
    progress: Iterable[Event] | None,
) -> list[UnsettledResource]:
    """`progress` is None if the log is not whole. Then any planned step may have been taken."""
    seen = {
        (event["type"], text(event, "hook", "resource", "addr"), text(event, "hook", "action"))
        for event in progress or []
    }
    found, masker = [], Masker.of_texts(key for step in steps for key in step.secret_keys)
    for step in unrecorded(steps, before, checkpoint or before):
        started, completed = ((kind, step.address, step.action) in seen for kind in PROGRESS_EVENTS)
        if started or progress is None:
            outcome: Literal["not_in_state", "unknown"] = "not_in_state" if completed else "unknown"
            address = masker.address(step.address)
            found.append(UnsettledResource(address=address, action=step.action, outcome=outcome))
    return found
