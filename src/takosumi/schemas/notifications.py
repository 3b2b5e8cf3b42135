"""Where a Workspace's notifications go, what they say, and what became of them."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import Field

from takosumi.schemas.common import Closed, Flag, Name, Page, Printable, Wire
from takosumi.schemas.rules import ByEnvironment, Review
from takosumi.schemas.runs import ChangeCounts, PlanResource, Summary

EventType = Literal[
    "plan.needs_review", "run.failed", "drift.appeared", "capsule.waiting", "connection.expiring"
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)
ChannelKind = Literal["webhook", "apprise"]
_Events = Annotated[list[EventType], Field(min_length=1, max_length=len(EVENT_TYPES))]
_Address = Annotated[str, Field(max_length=4096, description="It is never shown again."), Printable]


class ChannelCreate(ByEnvironment):
    name: Name
    kind: ChannelKind
    url: _Address = Field(repr=False)
    events: _Events = list(EVENT_TYPES)


class ChannelPatch(ByEnvironment):
    """What is left out stays as it is. `environments: ["*"]` stands for all."""

    name: Name | None = None
    url: _Address | None = Field(None, repr=False)
    events: _Events | None = None
    enabled: Flag | None = None


class Channel(Wire):
    id: str
    workspace_id: str
    name: str
    kind: ChannelKind
    service: str
    events: list[EventType]
    environments: list[str] | None = None
    enabled: bool
    created_at: datetime
    updated_at: datetime


class ChannelEnvelope(Wire):
    channel: Channel
    signing_secret: str | None = Field(None, repr=False, description="A webhook's, shown once.")


class ChannelList(Wire):
    channels: list[Channel]


class SecretRotation(Closed):
    overlap_hours: Annotated[int, Field(strict=True, ge=0, le=168)] = Field(
        24, description="How long the old secret signs too."
    )


class Named(Wire):
    id: str
    name: str


class RunFacts(Wire):
    id: str
    type: str
    status: str
    environment: str | None = None
    ref: str | None = None
    resolved_commit: str | None = None
    summary: Summary | None = None
    changes: ChangeCounts | None = None
    review: Review | None = None
    error_code: str | None = None
    needs_acknowledgement: bool | None = None


class ChangedOutside(Wire):
    count: int
    resources: list[PlanResource] = Field(description="The first 20.")


class Waiting(Wire):
    reason: str
    environment: str
    commit: str | None = None


class ExpiringConnection(Named):
    expires_at: datetime
    user_count: int


class EventData(Wire):
    """Names, ids and counts. Values, logs and error texts stay behind the link."""

    workspace: Named
    capsule: Named | None = None
    source: Named | None = None
    run: RunFacts | None = None
    changed_outside: ChangedOutside | None = None
    waiting: Waiting | None = None
    connection: ExpiringConnection | None = None
    url: str | None = None


class Event(Wire):
    """The body of a webhook."""

    type: EventType | Literal["channel.tested"]
    timestamp: datetime
    data: EventData


class Notification(Wire):
    id: str
    workspace_id: str
    channel_id: str
    channel_name: str
    event: Event
    status: Literal["pending", "delivered", "failed", "dropped"]
    attempts: int
    detail: str | None = Field(None, description="What came of the last attempt.")
    next_attempt_at: datetime | None = None
    created_at: datetime
    updated_at: datetime

    @property
    def is_pending(self) -> bool:
        return self.status == "pending"


class NotificationEnvelope(Wire):
    notification: Notification


class NotificationPage(Page):
    notifications: list[Notification]
