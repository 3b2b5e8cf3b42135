"""Reading `tofu show -json PLAN`, which holds every secret in clear."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, get_args

import msgspec

from takosumi.base.errors import Failure
from takosumi.diffs.marks import Value, has_mark, with_marks
from takosumi.runner.diff.carried import with_marks_of
from takosumi.runner.tofu.state import DEEPEST, Index, is_too_deep
from takosumi.schemas import codec
from takosumi.schemas.diff import Action

_NULL = msgspec.Raw(b"null")
READ_IN_CHECK = "read_because_check_nested"  # an `action_reason`
# The attributes in which a resource spells one random value. Its provider marks none of them.
SPELLINGS = {
    "random_id": ("id", "hex", "dec", "b64_url", "b64_std"),
    **dict.fromkeys(
        ("random_string", "random_uuid", "random_uuid4", "random_uuid7"), ("id", "result")
    ),
}


class Change(msgspec.Struct):
    actions: list[str]
    before: msgspec.Raw = _NULL
    after: msgspec.Raw = _NULL
    after_unknown: Any = None
    before_sensitive: Any = None
    after_sensitive: Any = None
    replace_paths: list[list[Any]] = []
    importing: dict[str, Any] | None = None
    # `read_plan` sets these.
    resource_type: str = ""
    then: "Change | None" = None  # after drift, what is planned for the same resource

    @property
    def is_marked(self) -> bool:
        is_own = has_mark([self.before_sensitive, self.after_sensitive])
        return is_own or bool(self.then and self.then.is_marked)

    def sides(self) -> tuple[Value, Value]:
        """The old value is secret wherever the new one is."""
        before, after = self.own_sides()
        if not self.is_marked:
            return before, after
        if self.then:
            after = with_marks_of(self.then.sides()[0], after, self.resource_type)
        return with_marks_of(after, before, self.resource_type), after

    def own_sides(self) -> tuple[Value, Value]:
        """With only the marks that OpenTofu gave each."""
        return (
            with_marks(codec.loads(bytes(self.before)), self.before_sensitive),
            with_marks(codec.loads(bytes(self.after)), self.after_sensitive, self.after_unknown),
        )


class PlannedResource(msgspec.Struct):
    address: str
    mode: str
    type: str
    name: str
    change: Change
    module_address: str = ""
    index: Index = None
    previous_address: str | None = None
    deposed: str | None = None
    action_reason: str | None = None

    @property
    def action(self) -> Action | None:
        actions = self.change.actions
        if self.mode == "ephemeral":
            return None
        if actions == ["no-op"]:
            is_import = self.change.importing is not None
            return "import" if is_import else "move" if self.previous_address else None
        known: list[Action] = [action for action in get_args(Action) if [action] == actions]
        return known[0] if known else "replace"  # one we do not know is shown as destructive


class PriorResource(msgspec.Struct):
    mode: str
    type: str
    name: str
    values: msgspec.Raw = _NULL
    sensitive_values: msgspec.Raw = _NULL


class _Module(msgspec.Struct):
    resources: list[PriorResource] = []
    child_modules: "list[_Module]" = []


class _Values(msgspec.Struct):
    root_module: _Module = msgspec.field(default_factory=_Module)


class _PriorState(msgspec.Struct):
    values: _Values = msgspec.field(default_factory=_Values)


class ShownPlan(msgspec.Struct):
    variables: dict[str, dict[str, Any]] = {}
    resource_changes: list[PlannedResource] = []
    resource_drift: list[PlannedResource] = []
    output_changes: dict[str, Change] = {}
    prior_state: _PriorState | None = None  # `read_plan` keeps only the next of it
    # The data sources that were read while planning. They are no changes.
    marked_data: list[PriorResource] = []

    @property
    def resources(self) -> list[PlannedResource]:
        return [*self.resource_changes, *self.resource_drift]


def _marked_data(module: _Module) -> Iterator[PriorResource]:
    for item in module.resources:
        if item.mode == "data" and b"true" in bytes(item.sensitive_values):
            item.values, item.sensitive_values = item.values.copy(), item.sensitive_values.copy()
            yield item
    for inner in module.child_modules:
        yield from _marked_data(inner)


def read_plan(document: bytes) -> ShownPlan:
    """The result does not hold on to the document, which has the state in it four times."""
    plan = msgspec.json.Decoder(ShownPlan, float_hook=Decimal).decode(document)
    prior, plan.prior_state = plan.prior_state or _PriorState(), None
    plan.marked_data = list(_marked_data(prior.values.root_module))
    for item in plan.resource_changes:
        if not (item.action or item.change.is_marked or item.type in SPELLINGS):
            item.change.before = item.change.after = _NULL
    planned = {(item.address, item.deposed): item.change for item in plan.resource_changes}
    for item in plan.resource_drift:
        item.change.then = planned.get((item.address, item.deposed))
    for item in plan.resources:
        item.change.resource_type = item.type
        # Its `output` is a copy of its `input`, from which OpenTofu drops the marks.
        for marks in (item.change.before_sensitive, item.change.after_sensitive):
            if item.type == "terraform_data" and isinstance(marks, dict) and "input" in marks:
                marks["output"] = marks["input"]
    for change in (*(item.change for item in plan.resources), *plan.output_changes.values()):
        change.before, change.after = change.before.copy(), change.after.copy()
    return plan


def too_deep(what: str = "A value of the plan or the state") -> Failure:
    message = f"{what} is nested {DEEPEST} or more levels deep, which Takosumi cannot handle."
    return Failure.of("value_too_deep", message, "Flatten it, or pass it as text with jsonencode.")


def require_shallow(plan: ShownPlan) -> None:
    """Now, and not after the apply, whose state could not be read with such an Output."""
    changes = [(f"A value of {it.type}.{it.name}", it.change) for it in plan.resource_changes]
    changes += [(f'The Output "{name}"', change) for name, change in plan.output_changes.items()]
    for what, change in changes:
        raw = bytes(change.after)
        if raw.count(b"[") + raw.count(b"{") >= DEEPEST:
            value = codec.loads(raw)
            if is_too_deep(list(value.values()) if change.resource_type else [value]):
                raise too_deep(what)
