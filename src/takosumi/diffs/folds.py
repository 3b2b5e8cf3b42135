"""Many plans as one list, in which a change that they share stands once."""

from collections.abc import Iterator, Mapping
from typing import Literal

from takosumi.schemas import codec
from takosumi.schemas.diff import DESTRUCTIVE, PlanDiff, ResourceChange, ValueChange, first_step
from takosumi.schemas.groups import Fold, FoldPlace

Of = Literal["resource", "drift", "output"]
_VARIOUS = "(differs from place to place)"


def _changes(plan: PlanDiff) -> Iterator[tuple[Of, ResourceChange]]:
    yield from (("resource", change) for change in plan.resources)
    yield from (("drift", change) for change in plan.drift)
    outputs: dict[str, list[ValueChange]] = {}
    for value in plan.outputs:
        outputs.setdefault(first_step(value.path), []).append(value)
    for name, values in outputs.items():
        yield (
            "output",
            ResourceChange(
                address=f"output.{name}",
                type="",
                action="update",
                actions=["update"],
                attributes=values,
            ),
        )


def _key(of: Of, change: ResourceChange) -> bytes:
    """What an unknown value was before is no part of the change: there is nothing to compare."""
    values = [v.model_copy(update={"before": None}) if v.unknown else v for v in change.attributes]
    kind = "" if change.action == "update" else change.type
    return codec.canonical(
        [of, change.model_copy(update={"address": "", "type": kind, "attributes": values})]
    )


def _common(changes: list[ResourceChange]) -> ResourceChange:
    values = [
        same[0]
        if all(it.before == same[0].before for it in same)
        else same[0].model_copy(update={"before": _VARIOUS})
        for same in zip(*(change.attributes for change in changes), strict=True)
    ]
    return changes[0].model_copy(update={"attributes": values})


def fold(plans: Mapping[str, PlanDiff]) -> list[Fold]:
    """`plans` is by Capsule id. Every change of every plan is in exactly one fold."""
    found: dict[bytes, tuple[Of, list[ResourceChange], dict[str, list[str]]]] = {}
    for capsule_id, plan in plans.items():
        for of, change in _changes(plan):
            _, changes, addresses = found.setdefault(_key(of, change), (of, [], {}))
            changes.append(change)
            addresses.setdefault(capsule_id, []).append(change.address)
    has_norm = any(2 * len(addresses) > len(plans) for _, _, addresses in found.values())
    folds = []
    for of, changes, addresses in found.values():
        places: dict[tuple[str, ...], list[str]] = {}
        for capsule_id, own in addresses.items():
            places.setdefault(tuple(own), []).append(capsule_id)
        is_usual = 2 * len(addresses) > len(plans)
        folds.append(
            Fold(
                kind=of,
                change=_common(changes),
                places=[FoldPlace(addresses=[*at], capsule_ids=ids) for at, ids in places.items()],
                capsule_count=len(addresses),
                missing_capsule_ids=[id for id in plans if is_usual and id not in addresses],
                is_odd=has_norm and 4 * len(addresses) <= len(plans) + 2 and not is_usual,
            )
        )

    def order(it: Fold) -> tuple[bool, bool, bool, int]:
        is_harmless = it.kind != "resource" or it.change.action not in DESTRUCTIVE
        return is_harmless, not it.is_odd, it.kind == "output", it.capsule_count

    return sorted(folds, key=order)
