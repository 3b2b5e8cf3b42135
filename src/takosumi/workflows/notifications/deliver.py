"""The job that makes one attempt at a notification, and enqueues the next if it fails."""

import random

import structlog

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.retry import safe_summary
from takosumi.integrations.notifications import Outcome, OutgoingMessage, send, webhook
from takosumi.ledger import notifications, sources
from takosumi.ledger.notifications import log
from takosumi.ledger.tables.notifications import ChannelRow, NotificationRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas import codec
from takosumi.schemas.notifications import Event
from takosumi.workflows.notifications import events, messages
from takosumi.workflows.services import Services

RETRY_DELAYS = (5, 60, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600)


def reason_not_to_send(db: Session, channel: ChannelRow | None, event: Event) -> str | None:
    if channel is None:
        return "The channel was removed."
    if not channel.enabled and event.type != "channel.tested":
        return "The channel was turned off."
    about = event.data.run if event.type == "plan.needs_review" else None
    if about and not events.awaits_review(db.get(RunRow, about.id)):
        return "The plan no longer waited for review."
    return None


def _message(s: Services, channel: ChannelRow, id: str, event: Event) -> OutgoingMessage:
    held = notifications.secrets_of(s.vault, channel)
    guard = sources.guard_for(s.settings, channel.by_operator)
    message = OutgoingMessage(kind=channel.kind, url=held.url, guard=guard)
    if channel.kind == "webhook":
        message.body = codec.dumps(event).decode()
        message.headers = webhook.signed_headers(held.signers, id, message.body)
    else:
        message.title, message.body = messages.title(event), messages.body(event)
        message.tone = messages.TONES.get(event.type, "info")
    return message


def _record(db: Session, s: Services, row: NotificationRow, outcome: Outcome) -> None:
    row = log.record_attempt(db, row, outcome.detail)
    if outcome.ok:
        log.finish(db, row, "delivered", outcome.detail)
    elif outcome.status == 410:
        log.finish(db, row, "failed", f"{outcome.detail} The channel is now turned off.")
        notifications.disable_gone_channel(db, row.channel_id)
    elif outcome.refused or row.attempts > len(RETRY_DELAYS) or row.event.type == "channel.tested":
        log.finish(db, row, "failed", outcome.detail)
    else:
        pause = max(RETRY_DELAYS[row.attempts - 1], min(outcome.retry_after, RETRY_DELAYS[-1]))
        delay = pause * random.uniform(1, 1.1)
        log.schedule_retry(db, row, delay)
        events.enqueue(db, s, row, delay)


def deliver(s: Services, id: str) -> None:
    """At least once: a crash between the call and its record repeats the call, with the same id."""
    with s.database.write() as db:
        if (row := log.lock_pending(db, id)) is None:
            return
        channel, event = db.find(ChannelRow, row.channel_id), row.event
        if why := reason_not_to_send(db, channel, event):
            log.finish(db, row, "dropped", why)
            return
        assert channel is not None
        # A job that is entered again, or a clock that differs, must not cut the pause short.
        if (early := ((row.next_attempt_at or now()) - now()).total_seconds()) > 1:
            events.enqueue(db, s, row, early)
            return
    outcome = send(_message(s, channel, id, event))
    with s.database.write() as db:
        if row := log.lock_pending(db, id):
            _record(db, s, row, outcome)


def give_up(s: Services, id: str, error: Exception) -> None:
    structlog.get_logger().exception("A job failed", notification=id)
    with s.database.write() as db:
        if row := log.lock_pending(db, id):
            log.finish(
                db, row, "failed", f"The server failed ({safe_summary(error)}). Its log has more."
            )
