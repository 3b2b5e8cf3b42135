"""What calls for a notification. Each only adds rows and jobs to its event's transaction."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import notifications, runs
from takosumi.ledger.notifications import log
from takosumi.ledger.runs import kinds, views
from takosumi.ledger.runs.stages import stage_of
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.notifications import ChannelRow, NotificationRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.conditions import CapsuleCondition
from takosumi.schemas.connections import Connection
from takosumi.schemas.notifications import (
    ChangedOutside,
    Event,
    EventData,
    EventType,
    ExpiringConnection,
    Named,
    RunFacts,
    Waiting,
)
from takosumi.schemas.rules import ByEnvironment
from takosumi.workflows.services import Services


def enqueue(db: Session, s: Services, row: NotificationRow, delay: float = 0) -> None:
    """A channel takes one slot at most, however slow its receiver is."""
    s.jobs.enqueue(db, "outbound", "notify", row.id, key=row.channel_id, delay=delay)


def about_workspace(db: Session, workspace_id: str) -> EventData:
    return EventData(
        workspace=Named(id=workspace_id, name=db.get(WorkspaceRow, workspace_id).handle)
    )


def _channels(db: Session, about: RunRow | CapsuleRow, type: EventType) -> list[ChannelRow]:
    return [
        channel
        for channel in notifications.of_workspace(db, about.workspace_id)
        if channel.enabled
        and type in channel.events
        and ByEnvironment(environments=channel.environments).covers(about.environment or "")
    ]


def _listeners(db: Session, run: RunRow, type: EventType) -> list[ChannelRow]:
    return _channels(db, run, type) if kinds.of(run).notifies else []


def _send(
    db: Session, s: Services, channels: list[ChannelRow], type: EventType, data: EventData
) -> None:
    for channel in channels:
        row = log.add(db, channel, Event(type=type, timestamp=now(), data=data))
        if row.status == "pending":
            enqueue(db, s, row)


def notify(
    db: Session, s: Services, type: EventType, run: RunRow, outside: ChangedOutside | None = None
) -> None:
    if not (channels := _listeners(db, run, type)):
        return
    capsule, source = db.find(CapsuleRow, run.capsule_id), db.find(SourceRow, run.source_id)
    data = about_workspace(db, run.workspace_id)
    data.capsule = Named.of(capsule) if capsule else None
    data.source = Named.of(source) if source else None
    data.run = RunFacts.model_validate(views.brief(run), from_attributes=True)
    data.changed_outside = outside
    data.url = f"{s.public_url}/runs/{run.id}" if s.public_url else None
    _send(db, s, channels, type, data)


def capsule_waiting(
    db: Session,
    s: Services,
    capsule: CapsuleRow,
    condition: CapsuleCondition,
    told_by: EventType | None,
) -> None:
    """Not to a channel that takes `told_by`, the event of the Run that it waits for."""
    channels = [c for c in _channels(db, capsule, "capsule.waiting") if told_by not in c.events]
    if channels:
        data = about_workspace(db, capsule.workspace_id)
        data.capsule = Named.of(capsule)
        data.waiting = Waiting(
            reason=condition.reason, environment=capsule.environment, commit=condition.commit
        )
        data.url = f"{s.public_url}/capsules/{capsule.id}" if s.public_url else None
        _send(db, s, channels, "capsule.waiting", data)


def connection_expiring(db: Session, s: Services, connection: Connection) -> None:
    """A Connection has no environment, so every channel that takes the event gets it."""
    every = notifications.of_workspace(db, connection.workspace_id)
    data = about_workspace(db, connection.workspace_id)
    data.connection = ExpiringConnection.model_validate(connection, from_attributes=True)
    page = f"/w/{data.workspace.name}/connections/{connection.id}"
    data.url = s.public_url + page if s.public_url else None
    channels = [it for it in every if it.enabled and "connection.expiring" in it.events]
    _send(db, s, channels, "connection.expiring", data)


def previous_run(db: Session, run: RunRow, *where: sa.ColumnElement[bool]) -> RunRow | None:
    """The last Run of the same kind and subject."""
    same = sa.select(RunRow).filter_by(kind=run.kind, capsule_id=run.capsule_id)
    if run.capsule_id is None:
        same = same.filter_by(workspace_id=run.workspace_id, source_id=run.source_id, ref=run.ref)
    newest = (RunRow.number if run.capsule_id else RunRow.created_at).desc(), RunRow.id.desc()
    return db.first(same.where(RunRow.id != run.id, *where).order_by(*newest))


def run_failed(db: Session, s: Services, run: RunRow) -> None:
    """What a schedule starts is told of when it begins to fail, and not at each turn."""
    if run.created_by == runs.SYSTEM and _listeners(db, run, "run.failed"):
        last = previous_run(db, run, RunRow.stage.in_([Stage.SUCCEEDED, Stage.FAILED]))
        if last and last.error_code == run.error_code:
            return
    notify(db, s, "run.failed", run)


def awaits_review(run: RunRow) -> bool:
    stage = stage_of(run)
    return stage is Stage.AWAITING_APPROVAL or (stage is Stage.PLANNED and bool(run.has_changes))


def plan_ready(db: Session, s: Services, run: RunRow) -> None:
    """A plan or an edit of the state, once auto-update has had its chance."""
    if awaits_review(run):
        notify(db, s, "plan.needs_review", run)
