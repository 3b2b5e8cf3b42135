"""From a plan to the diff that is shown."""

from typing import Any, get_args

from takosumi.diffs.marks import Path, Value, child
from takosumi.runner.diff.values import Comparison, Found, Tolerance
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.plan import READ_IN_CHECK, Change, PlannedResource, ShownPlan
from takosumi.schemas import codec
from takosumi.schemas.diff import Action, PlanDiff, ResourceChange, ValueChange
from takosumi.schemas.runs import Summary


def tolerance_of(resource_type: str) -> Tolerance:
    """`terraform_data` has no provider to blur what the module gave it."""
    return Tolerance.NOTHING if resource_type == "terraform_data" else Tolerance.EMPTY_TEXT


def _overlap(path: Path, other: list[Any]) -> bool:
    return all(a == b for a, b in zip(path, other, strict=False))


def _with_causes(found: list[Found], change: Change, sides: Value, masker: Masker) -> list[Found]:
    """Whatever forces the replacement is shown, however small a difference it is."""
    for cause in filter(None, change.replace_paths):
        name = cause[0]
        if all(path[:1] != (name,) for path, _ in found):
            before, after = (child(side, name) for side in sides)
            found += Comparison(masker, Tolerance.NOTHING).changes(before, after, (name,))
        # The provider counts a list's elements by position, so its path may be none of ours.
        exact = [item for path, item in found if _overlap(path, cause)]
        for item in exact or [item for path, item in found if path[:1] == (name,)]:
            item.forces_replacement = True
    return found


def _unchanged(comparison: Comparison, value: Value, changed: list[Found]) -> list[Found]:
    """All else that an imported or forgotten resource has."""
    names = {path[0] for path, _ in changed if path}
    rest = {k: v for k, v in value.items() if k not in names} if isinstance(value, dict) else {}
    found = list(comparison.changes({}, rest))
    for _, item in found:
        item.unchanged = True
    return found


def whole(resource_type: str, value: Value, masker: Masker) -> list[ValueChange]:
    """All that a resource has, as for one that is forgotten."""
    return [it for _, it in _unchanged(Comparison(masker, tolerance_of(resource_type)), value, [])]


def _attributes(item: PlannedResource, masker: Masker) -> list[ValueChange]:
    change, comparison = item.change, Comparison(masker, tolerance_of(item.type))
    before, after = sides = change.sides()
    if item.action == "forget":
        return whole(item.type, before, masker)
    found = _with_causes(list(comparison.changes(before, after)), change, sides, masker)
    if item.action == "update" and not found:
        exactly = Comparison(masker, Tolerance.NOTHING)
        found = [*exactly.mark_changes(*change.own_sides())] or [*exactly.changes(before, after)]
    if change.importing is not None:
        found += _unchanged(comparison, after, found)
    return [value for _, value in found]


def _import_id(importing: dict[str, Any] | None, masker: Masker) -> str | None:
    named = importing and (importing.get("id") or importing.get("identity"))
    if not named:
        return None
    return masker.text(named if isinstance(named, str) else codec.dumps(named).decode())


def _resource(
    item: PlannedResource, action: Action, attributes: list[ValueChange], masker: Masker
) -> ResourceChange:
    return ResourceChange(
        address=masker.address(item.address),
        type=item.type,
        action=action,
        actions=item.change.actions,
        reason=item.action_reason,
        previous_address=item.previous_address and masker.address(item.previous_address),
        deposed=item.deposed,
        importing=item.change.importing is not None or None,
        import_id=_import_id(item.change.importing, masker),
        attributes=attributes,
    )


def _in_order(changes: list[ResourceChange]) -> list[ResourceChange]:
    return sorted(changes, key=lambda change: get_args(Action).index(change.action))


def _drift(items: list[PlannedResource], masker: Masker) -> list[ResourceChange]:
    comparison, found = Comparison(masker, Tolerance.ZERO), []
    for item in items:
        attributes = [value for _, value in comparison.changes(*item.change.sides())]
        if attributes and item.action:
            found.append(_resource(item, item.action, attributes, masker))
    return _in_order(found)


def _outputs(name: str, change: Change, masker: Masker) -> list[ValueChange]:
    found = Comparison(masker, Tolerance.NOTHING).changes(*change.sides(), (name,))
    if (values := [value for _, value in found]) or change.actions != ["update"]:
        return values
    # OpenTofu marks both sides if it marks either. Without a mark, only the type has changed.
    marked = change.is_marked or None
    shown = None if marked else masker.value(codec.loads(bytes(change.after)))
    facts = {"before": shown, "after": shown, "sensitive": marked, "only_mark": marked}
    return [ValueChange(path=name, action="update", **facts)]


def build_diff(plan: ShownPlan, masker: Masker) -> PlanDiff:
    """Destructive changes come first."""
    resources = [
        _resource(item, action, _attributes(item, masker), masker)
        for item in plan.resource_changes
        if (action := item.action)
    ]
    if not plan.resource_changes:  # a refresh lists its moves as drift
        moved = (item for item in plan.resource_drift if item.previous_address)
        resources += [_resource(item, "move", [], masker) for item in moved]
    outputs = [v for name, it in plan.output_changes.items() for v in _outputs(name, it, masker)]
    # Every plan reads the data sources of its `check` blocks again. That alone is no change.
    if all(item.reason == READ_IN_CHECK for item in resources):
        resources = []
    managed = [item.change.actions for item in plan.resource_changes if item.mode == "managed"]
    return PlanDiff(
        summary=Summary(
            add=sum("create" in actions for actions in managed),
            change=sum("update" in actions for actions in managed),
            destroy=sum("delete" in actions for actions in managed),
        ),
        resources=_in_order(resources),
        drift=_drift(plan.resource_drift, masker),
        outputs=outputs,
    )
