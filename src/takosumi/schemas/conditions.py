"""Why a Capsule is not where it should be, and what to do about it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from takosumi.schemas.common import Wire
from takosumi.schemas.connections import ConnectionField

Difference = Literal["code", "inputs", "configuration"]
NextStep = Literal[
    "wait", "review", "acknowledge", "plan", "resume", "mend_producer", "mend", "unfreeze"
]


class CapsuleCondition(Wire):
    reason: str
    message: str
    next_step: NextStep = Field(description="`wait` if something is under way.")
    differs: list[Difference] = Field(default_factory=list, description="From what is deployed.")
    new_secret: Literal[True] | None = Field(
        None, description="A secret variable was replaced, which no discard takes back."
    )
    commit: str | None = Field(None, description="The newest on its lane, if the code differs.")
    run_id: str | None = None
    producer_capsule_id: str | None = Field(None, description="The one that it waits for.")
    connection_id: str | None = Field(None, description="One that cannot be used.")
    connection_name: str | None = None
    fields: list[ConnectionField] | None = Field(None, description="Where it is chosen.")
    interface_alias: str | None = Field(None, description="One that leads to no Interface.")
    since: datetime | None = None
