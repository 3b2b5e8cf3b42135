"""Freezes: for a time, nothing is applied to the Capsules that one covers."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field

from takosumi.schemas.common import Closed, Moment, Printable, Wire
from takosumi.schemas.selection import Selection


class FreezeRequest(Selection, Closed):
    reason: Annotated[str, Field(max_length=500), Printable]
    until: Moment | None = Field(None, description="Without it, until someone lifts it.")


class UnfreezeRequest(Selection, Closed):
    pass


class FreezeMark(Wire):
    """A freeze, as a Capsule carries it."""

    id: str
    reason: str
    until: datetime | None = None
    created_by: str
    created_by_email: str
    created_at: datetime

    @property
    def holds(self) -> bool:
        return self.until is None or self.until > datetime.now(UTC)

    def __str__(self) -> str:
        until = f" until {self.until.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if self.until else ""
        return f"frozen by {self.created_by_email}{until}: {self.reason}"


class Freeze(FreezeMark):
    workspace_id: str
    selection: Selection = Field(description="It also covers later Capsules that match.")
    capsule_ids: list[str] = Field(description="Those that it covers now.")


class FreezeEnvelope(Wire):
    freeze: Freeze
    applying_run_ids: list[str] = Field(description="They had begun, and go on to their end.")


class FreezeList(Wire):
    freezes: list[Freeze]


class Unfrozen(Wire):
    capsule_ids: list[str]
