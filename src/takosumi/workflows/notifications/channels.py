"""What an admin does with a channel: giving it an address, testing it, and sending again."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid, Unverifiable
from takosumi.base.ids import now
from takosumi.integrations.notifications import OutgoingMessage, outcomes, send, webhook
from takosumi.ledger import access, activity, notifications, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.notifications import log
from takosumi.ledger.tables.notifications import PENDING, ChannelRow, NotificationRow
from takosumi.ledger.workspaces import coverage
from takosumi.schemas.notifications import (
    Channel,
    ChannelCreate,
    ChannelEnvelope,
    ChannelKind,
    ChannelPatch,
    Event,
    Notification,
)
from takosumi.workflows.notifications import deliver, events
from takosumi.workflows.services import Services


def _service_of(s: Services, caller: Caller, kind: ChannelKind, url: str) -> str:
    """Nothing is contacted."""
    guard = sources.guard_for(s.settings, caller.is_operator)
    try:
        if kind == "webhook":
            webhook.check(guard, url.strip())
            return "Webhook"
        outcome = send(OutgoingMessage(kind=kind, url=url.strip(), guard=guard))
    except Invalid as error:
        outcome = outcomes.refusal(error)
    if outcome.refused:
        raise Invalid(outcome.detail, field="url")
    if not outcome.ok:
        raise Unverifiable("The address could not be checked just now. Try again.")
    return outcome.service


def create(
    s: Services, caller: Caller, workspace_id: str, request: ChannelCreate
) -> ChannelEnvelope:
    with s.database.read() as db:
        notifications.require_manager(db, caller, workspace_id)
        coverage.require_separate(db, workspace_id, request.environments)
    service = _service_of(s, caller, request.kind, request.url)
    with s.database.write() as db:
        return notifications.create(db, caller, s.vault, workspace_id, request, service)


def update(s: Services, caller: Caller, id: str, patch: ChannelPatch) -> Channel:
    with s.database.read() as db:
        held = access.load(db, caller, Action.WRITE, ChannelRow, id)
        coverage.require_separate(db, held.workspace_id, patch.environments, held.environments)
    service = patch.url and _service_of(s, caller, held.kind, patch.url)
    with s.database.write() as db:
        return notifications.update(db, caller, s.vault, id, patch, service)


def send_test(db: Session, caller: Caller, s: Services, id: str) -> Notification:
    """It goes the way of any other. While one waits, asking again returns it."""
    channel = notifications.lock(db, caller, id)
    for row in db.all(sa.select(NotificationRow).filter_by(channel_id=id).where(PENDING)):
        if row.event.type == "channel.tested":
            return Notification.of(row)
    data = events.about_workspace(db, channel.workspace_id)
    row = log.add(db, channel, Event(type="channel.tested", timestamp=now(), data=data))
    events.enqueue(db, s, row)
    activity.record(
        db, caller.account_id, "notification_channel.tested", channel, name=channel.name
    )
    return Notification.of(row)


def retry(db: Session, caller: Caller, s: Services, id: str) -> Notification:
    """Under the same id, to the channel's present address. One that still waits is left alone."""
    row = access.load(db, caller, Action.WRITE, NotificationRow, id, lock=True)
    access.refuse_apps(caller)
    if row.status == "pending":
        return Notification.of(row)
    if row.status == "delivered":
        raise Conflict("This notification has been delivered.", reason="notification_delivered")
    channel = db.find(ChannelRow, row.channel_id)
    if why := deliver.reason_not_to_send(db, channel, row.event):
        raise Conflict(f"It cannot be sent again. {why}", reason="notification_not_due")
    assert channel is not None
    events.enqueue(db, s, row := log.reopen(db, row))
    action = "notification_channel.retried"
    activity.record(db, caller.account_id, action, channel, name=channel.name, notificationId=id)
    return Notification.of(row)
