"""What a webhook or a person can ask of a pull request."""

from urllib.parse import parse_qs

from pydantic import ValidationError

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.integrations.forges import FORGES
from takosumi.ledger import access, activity, pull_requests, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.pull_requests import forge_links
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow, Pusher
from takosumi.ledger.tables.sources import SourceRow
from takosumi.schemas.pull_requests import GoAhead, PullRequest
from takosumi.schemas.sources import WebhookDelivery
from takosumi.workflows.pull_requests import lifecycle, links, views
from takosumi.workflows.services import Services
from takosumi.workflows.updates import observe


def handle_webhook(
    db: Session, s: Services, source_id: str, delivery_id: str | None, payload: bytes
) -> WebhookDelivery | None:
    """For a call that has shown the Source's secret. None if it is not about our pull requests."""
    if (link := db.find(ForgeLinkRow, source_id)) is None:
        return None
    if payload.startswith(b"payload="):  # as a form, which is GitHub's default
        payload = parse_qs(payload.decode(errors="replace")).get("payload", [""])[0].encode()
    try:
        event = FORGES[link.forge].parse_webhook(payload)
    except ValidationError:
        raise Invalid(f"The body is not a pull request event from {link.forge}.") from None
    if event.number is None:
        return WebhookDelivery(run_ids=[])
    if not forge_links.is_about(db, link, event.repository.id, event.repository.name):
        return None  # a webhook can be a whole organization's
    row = pull_requests.lock_or_create(db, links.require(db, source_id), event.number)
    key = observe.delivery_key(source_id, delivery_id)
    if not key or sources.record_delivery(db, row.workspace_id, key, []):
        if push := event.push:
            by = Pusher(id=push.by.id, login=push.by.login)
            pull_requests.record_push(db, row, push.commit, by)
        if user := event.commander:
            pull_requests.record_command(db, row, Pusher(id=user.id, login=user.login))
        if event.queued:
            pull_requests.record_queue(db, row, event.queued, has_left=event.left_queue)
        lifecycle.enqueue_refresh(db, s, row)
    return WebhookDelivery(run_ids=[], pull_request_id=row.id)


def plan(db: Session, caller: Caller, s: Services, source_id: str, number: int) -> PullRequest:
    """Read it and plan it afresh. This is no go-ahead."""
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
    row = pull_requests.lock_or_create(db, links.require(db, source.id), number)
    lifecycle.cancel_plans(db, row.run_ids)
    row = lifecycle.enqueue_refresh(db, s, pull_requests.recheck(db, row))
    activity.record(db, caller.account_id, "source.pull_request_asked", source, number=number)
    return views.view(db, row)


def give_go_ahead(
    db: Session, caller: Caller, s: Services, id: str, request: GoAhead
) -> PullRequest:
    row = access.load(db, caller, Action.WRITE, PullRequestRow, id, lock=True)
    links.require(db, row.source_id)
    if not pull_requests.give_go_ahead(db, row, caller.account_id, request):
        return views.view(db, row)
    # The forge is read once more, in case a push has not been heard of yet.
    row = lifecycle.enqueue_refresh(db, s, row)
    source = db.get(SourceRow, row.source_id)
    facts = {"number": row.number, "commit": row.head_commit, "baseRef": row.base_ref}
    activity.record(db, caller.account_id, "source.pull_request_go_ahead", source, **facts)
    return views.view(db, row)
