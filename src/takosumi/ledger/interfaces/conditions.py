"""The conditions that say why an Interface or a Binding is in its phase."""

from typing import Literal

from takosumi.base.ids import now
from takosumi.schemas.interfaces import Condition


class NotReady(Exception):
    def __init__(
        self, reason: str, message: str, phase: Literal["NotReady", "Unknown"] = "NotReady"
    ) -> None:
        self.reason, self.message, self.phase = reason, message, phase

    def condition(self, generation: int) -> Condition:
        return Condition(
            type="Ready",
            status="unknown" if self.phase == "Unknown" else "false",
            reason=self.reason,
            message=self.message,
            observed_generation=generation,
        )


def ready(generation: int) -> Condition:
    return Condition(type="Ready", status="true", reason="Resolved", observed_generation=generation)


def with_condition(stored: list[Condition], new: Condition) -> list[Condition]:
    """In place of the one of its type, whose time it keeps if the status has not changed."""
    known = {item.type: item for item in stored}
    old = known.get(new.type)
    since = old.last_transition_at if old and old.status == new.status else now()
    return list((known | {new.type: new.model_copy(update={"last_transition_at": since})}).values())
