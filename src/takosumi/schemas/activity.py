from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from takosumi.schemas import codec
from takosumi.schemas.common import Moment, Page, Wire

_Text = Annotated[str, Field(max_length=256)]
_Bound = Annotated[Moment, Field(gt=datetime(1, 1, 2, tzinfo=UTC))]


class Changed(Wire):
    """A side that is left out did not exist."""

    field: str
    name: str | None = Field(None, description="Of the rule, where the field holds several.")
    before: Any = None
    after: Any = None

    def __str__(self) -> str:
        sides = (
            "nothing" if it is None else codec.dumps(it).decode()
            for it in (self.before, self.after)
        )
        return f"{self.field}{f' {self.name}' if self.name else ''}: {' -> '.join(sides)}"


class AuditEntry(Wire):
    id: str
    actor_id: str | None = None
    actor_email: str | None = None
    action: str
    metadata: dict[str, Any]
    created_at: datetime

    @property
    def changed(self) -> list[Changed]:
        return list(map(Changed.model_validate, self.metadata.get("changed", [])))


class Activity(AuditEntry):
    workspace_id: str
    target_type: str
    target_id: str
    subject_id: str | None = Field(None, description="What it is about. For a Run, its Capsule.")
    target_name: str | None = Field(None, description="The name of that, as it is now.")
    capsule_id: str | None = None
    run_id: str | None = None


class ActivityPage(Page):
    events: list[Activity]


class ActivityFilter(Wire):
    actor: _Text | None = Field(None, description="An account's id or address.")
    capsule_id: _Text | None = None
    action: _Text | None = Field(
        None, description="Such as `run.applied`, or `run` for all of them."
    )
    since: _Bound | None = None
    until: _Bound | None = Field(None, description="Up to, and without, this moment.")


class AccountEvent(AuditEntry):
    """One without an actor was done on the server's data, by whoever `metadata.osUser` names."""

    account_id: str | None = None
    account_email: str | None = None


class AccountEventPage(Page):
    events: list[AccountEvent]


def moment_of(text: str | None, *, is_end: bool = False) -> datetime | None:
    """A typed bound of a filter. A day that is its end is included. Raises ValueError."""
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    if not 1 < moment.year < 9999:
        raise ValueError("it is out of range")
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment + timedelta(days=is_end and len(text) <= len("2030-01-31"))
