"""A plan as a reviewer sees it. Sensitive values never get this far."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from takosumi.schemas.common import Wire
from takosumi.schemas.runs import ChangeCounts, Summary

Action = Literal["delete", "replace", "forget", "update", "create", "import", "move", "read"]
DESTRUCTIVE = ("delete", "replace", "forget")
KNOWN_AFTER_APPLY = "(known after apply)"  # for a part of a value that is shown whole


def first_step(path: str) -> str:
    """The name of the attribute or Output."""
    return re.split(r"[.\[]", path)[0]


class Element(Wire):
    """An element of a list or set that changes."""

    path: str
    identity: dict[str, Any] = Field(description="Some attributes that it keeps.")
    was: int | None = Field(None, description="Its index before, if it has passed others.")


class Move(Wire):
    """An element that has passed others. Those that no Move names keep their order."""

    before: int
    after: int
    element: Any = Field(description="Its value, or attributes that identify it.")


class ValueChange(Wire):
    """One place in an attribute or Output. A side that is null, unknown or sensitive is left out.

    An element that goes has its index before the change. Every other index is that afterwards.
    """

    path: str
    action: Literal["create", "update", "delete"]
    before: Any = None
    after: Any = None
    sensitive: Literal[True] | None = None
    unknown: Literal[True] | None = None
    forces_replacement: Literal[True] | None = None
    within: list[Element] | None = Field(None, description="The elements that it lies in.")
    moves: list[Move] | None = Field(None, description="Then this list is reordered.")
    unchanged: Literal[True] | None = Field(
        None, description="An imported or forgotten resource has this value, given as `after`."
    )
    secret_differs: Literal[True] | None = Field(None, description="What is masked differs too.")
    only_mark: Literal[True] | None = Field(
        None, description="Only whether it is sensitive changes."
    )


class ResourceChange(Wire):
    address: str
    type: str
    action: Action
    actions: list[str]
    reason: str | None = None
    previous_address: str | None = None
    deposed: str | None = None
    importing: Literal[True] | None = None
    import_id: str | None = None
    attributes: list[ValueChange]


def counted_as(action: str, *, importing: bool, moved: bool) -> set[str]:
    """A resource that is imported or moved can be updated or replaced as well."""
    return {action, *["import"] * importing, *["move"] * moved}


class PlanDiff(Wire):
    summary: Summary
    changes: ChangeCounts = Field(default_factory=ChangeCounts)
    resources: list[ResourceChange]
    outputs: list[ValueChange]
    drift: list[ResourceChange]

    @model_validator(mode="after")
    def _count(self) -> Self:
        counts = {"outputs": len({first_step(output.path) for output in self.outputs})}
        for item in self.resources:
            facts = {"importing": bool(item.importing), "moved": bool(item.previous_address)}
            for kind in counted_as(item.action.replace("delete", "destroy"), **facts):
                counts[kind] = counts.get(kind, 0) + 1
        self.changes = ChangeCounts.model_validate(counts)
        return self


class PlanDiffEnvelope(Wire):
    run_id: str
    plan_digest: str = Field(description='Of a preview it is "preview", which approves nothing.')
    preview: Literal[True] | None = Field(None, description="Then it is not the plan.")
    plan: PlanDiff


class ShownResource(Wire):
    """A resource of the state, masked as a diff would be. Each attribute is `unchanged`."""

    address: str
    type: str
    attributes: list[ValueChange]


class ResourceEnvelope(Wire):
    resource: ShownResource
