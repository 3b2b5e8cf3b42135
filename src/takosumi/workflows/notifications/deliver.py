"""The job that makes one attempt at a notification, and enqueues the next if it fails."""

import random
from datetime import timedelta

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

PAUSES = (5, 60, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600)


def _pending(db: Session, id: str) -> NotificationRow | None:
    row = db.find(NotificationRow, id, lock=True)
    return row if row and row.status == "pending" else None


def address_problem(db: Session, channel: ChannelRow | None, event: Event) -> str | None:
    if channel is None:
        return "The channel was removed."
    if not channel.enabled and event.type != "channel.tested":
        return "The channel was turned off."
    about = event.data.run if event.type == "plan.needs_review" else None
    if about and not events.awaits_review(db.get(RunRow, about.id)):
        return "The plan no longer waited for review."
    return None


def _letter(s: Services, channel: ChannelRow, id: str, event: Event) -> OutgoingMessage:
    held = notifications.secrets_of(s.vault, channel)
    guard = sources.guard_for(s.settings, channel.by_operator)
    letter = OutgoingMessage(kind=channel.kind, url=held.url, guard=guard)
    if channel.kind == "webhook":
        letter.body = codec.dumps(event).decode()
        letter.headers = webhook.signed_headers(held.signers, id, letter.body)
    else:
        letter.title, letter.body = messages.title(event), messages.body(event)
        letter.tone = messages.TONES.get(event.type, "info")
    return letter


def _record(db: Session, s: Services, row: NotificationRow, outcome: Outcome) -> None:
    row = db.update(NotificationRow, row.id, attempts=row.attempts + 1, detail=outcome.detail)
    if outcome.ok:
        log.end(db, row, "delivered", outcome.detail)
    elif outcome.status == 410:
        log.end(db, row, "failed", f"{outcome.detail} The channel is now turned off.")
        notifications.turn_off(db, row.channel_id)
    elif outcome.refused or row.attempts > len(PAUSES) or row.event["type"] == "channel.tested":
        log.end(db, row, "failed", outcome.detail)
    else:
        pause = max(PAUSES[row.attempts - 1], min(outcome.retry_after, PAUSES[-1]))
        delay = pause * random.uniform(1, 1.1)
        db.update(NotificationRow, row.id, next_attempt_at=now() + timedelta(seconds=delay))
        db.publish(row.workspace_id)
        events.enqueue(db, s, row, delay)


def deliver(s: Services, id: str) -> None:
    """At least once: a crash between the call and its record repeats the call, with the same id."""
    with s.database.write() as db:
        if (row := _pending(db, id)) is None:
            return
        channel, event = db.find(ChannelRow, row.channel_id), Event.model_validate(row.event)
        if why := address_problem(db, channel, event):
            log.end(db, row, "dropped", why)
            return
        assert channel is not None
        # A job that is entered again, or a clock that differs, must not cut the pause short.
        if (early := ((row.next_attempt_at or now()) - now()).total_seconds()) > 1:
            events.enqueue(db, s, row, early)
            return
    outcome = send(_letter(s, channel, id, event))
    with s.database.write() as db:
        if row := _pending(db, id):
            _record(db, s, row, outcome)


def give_up(s: Services, id: str, error: Exception) -> None:
    structlog.get_logger().exception("A job failed", notification=id)
    with s.database.write() as db:
        if row := _pending(db, id):
            log.end(
                db, row, "failed", f"The server failed ({safe_summary(error)}). Its log has more."
            )
