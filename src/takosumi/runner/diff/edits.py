"""What an edit does to a state, in the shape of a plan. It names attributes, never values."""

from typing import Any

from takosumi.runner.masking import Masker
from takosumi.runner.tofu.state import Instance, Resource, State
from takosumi.schemas import codec
from takosumi.schemas.diff import Action, PlanDiff, ResourceChange, ValueChange
from takosumi.schemas.runs import Summary

_Entry = tuple[Resource, Instance]


def _content(entry: _Entry) -> dict[str, Any]:
    resource, instance = entry
    attributes = codec.loads(bytes(instance.attributes))
    facts = {"(provider)": instance.provider or resource.provider, "(status)": instance.status}
    return facts | (attributes if isinstance(attributes, dict) else {})


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[ValueChange]:
    return [
        ValueChange(
            path=name,
            action="create" if name not in old else "update" if name in new else "delete",
            sensitive=True,
        )
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def edit_diff(
    before: State, after: State, masker: Masker, moved: tuple[str, str] | None = None
) -> PlanDiff:
    """`moved` are the two addresses of a move from another state, which brings what is new here."""
    old, new = before.objects(), after.objects()
    changes = []

    def note(key: tuple[str, str], action: Action, **rest: Any) -> None:
        changes.append(
            ResourceChange(
                address=masker.address(key[0]),
                deposed=key[1] or None,
                type=(new.get(key) or old[key])[0].type,
                action=action,
                actions=[action],
                **{"attributes": []} | rest,
            )
        )

    gone: dict[bytes, list[tuple[str, str]]] = {}
    for key in sorted(old.keys() - new.keys()):
        gone.setdefault(codec.canonical(_content(old[key])), []).append(key)
    for key in sorted(new):
        if key in old:
            if attributes := _differences(_content(old[key]), _content(new[key])):
                note(key, "update", attributes=attributes)
        elif twins := gone.get(codec.canonical(_content(new[key]))):
            note(key, "move", previous_address=masker.address(twins.pop(0)[0]))
        elif moved:
            was = (
                moved[0] + key[0].removeprefix(moved[1])
                if key[0].startswith(moved[1])
                else moved[0]
            )
            note(key, "import", previous_address=masker.address(was))
        else:
            note(key, "import")
    for key in (key for keys in gone.values() for key in keys):
        note(key, "forget")
    return PlanDiff(
        summary=Summary(add=0, change=0, destroy=0),
        resources=sorted(changes, key=lambda change: change.action != "forget"),
        outputs=_differences(dict(before.outputs or {}), dict(after.outputs or {})),
        drift=[],
    )
