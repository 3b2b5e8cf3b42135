"""Reading `tofu show -json PLAN`, which holds every secret in clear."""

from decimal import Decimal
from typing import Any, get_args

import msgspec

from takosumi.diffs.marks import Value, has_mark, with_marks
from takosumi.runner.diff.carried import with_marks_of
from takosumi.runner.tofu.state import Index
from takosumi.schemas import codec
from takosumi.schemas.diff import Action

_NULL = msgspec.Raw(b"null")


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


class ShownPlan(msgspec.Struct):
    variables: dict[str, dict[str, Any]] = {}
    resource_changes: list[PlannedResource] = []
    resource_drift: list[PlannedResource] = []
    output_changes: dict[str, Change] = {}

    @property
    def resources(self) -> list[PlannedResource]:
        return [*self.resource_changes, *self.resource_drift]


def read_plan(document: bytes) -> ShownPlan:
    """The result does not hold on to the document, which has the state in it four times."""
    plan = msgspec.json.Decoder(ShownPlan, float_hook=Decimal).decode(document)
    for item in plan.resource_changes:
        if not (item.action or item.change.is_marked):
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
