"""What a webhook or a person can ask of a pull request."""

from urllib.parse import parse_qs

import sqlalchemy as sa
from pydantic import ValidationError

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id
from takosumi.integrations.forges import FORGES
from takosumi.integrations.forges.common import Push
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow
from takosumi.ledger.tables.sources import DeliveryRow, SourceRow
from takosumi.schemas.pull_requests import GoAhead, PullRequest
from takosumi.schemas.sources import WebhookDelivery
from takosumi.workflows.pull_requests import links, rounds, views
from takosumi.workflows.services import Services
from takosumi.workflows.updates import observe

_KEPT_PUSHES = 50


def _lock(db: Session, link: ForgeLinkRow, number: int) -> PullRequestRow:
    key = {"source_id": link.id, "number": number}
    db.insert_new(PullRequestRow, id=new_id("pull"), workspace_id=link.workspace_id, **key)
    (row,) = db.all(sa.select(PullRequestRow).filter_by(**key).with_for_update(key_share=True))
    return row


def deliver(
    db: Session, s: Services, source_id: str, delivery_id: str | None, payload: bytes
) -> WebhookDelivery | None:
    """For a call that has shown the Source's secret. None if it is not about our pull requests."""
    if (link := db.find(ForgeLinkRow, source_id)) is None:
        return None
    if payload.startswith(b"payload="):  # as a form, which is GitHub's default
        payload = parse_qs(payload.decode(errors="replace")).get("payload", [""])[0].encode()
    try:
        hint = FORGES[link.forge].parse_webhook(payload)
    except ValidationError:
        raise Invalid(f"The body is not a pull request event from {link.forge}.") from None
    if hint.repository.casefold() != link.repository.casefold():
        return None  # a webhook can be a whole organization's
    row = _lock(db, links.require(db, source_id), hint.number)
    key = observe.delivery_key(source_id, delivery_id)
    if not key or db.insert_new(DeliveryRow, id=key, workspace_id=row.workspace_id, run_ids=[]):
        known = [(push.commit, push.by) for push in map(Push.model_validate, row.pushes)]
        if hint.push and (hint.push.commit, hint.push.by) not in known:
            pushes = [*row.pushes, hint.push.model_dump()]
            db.update(PullRequestRow, row.id, pushes=pushes[-_KEPT_PUSHES:])
        rounds.ask(db, s, row)
    return WebhookDelivery(run_ids=[], pull_request_id=row.id)


def plan(db: Session, caller: Caller, s: Services, source_id: str, number: int) -> PullRequest:
    """Read it and plan it afresh. This is no go-ahead."""
    source = access.load(db, caller, Action.WRITE, SourceRow, source_id)
    row = _lock(db, links.require(db, source.id), number)
    row = rounds.ask(db, s, rounds.begin(db, row, "checking", failed_fetches=0))
    activity.record(db, caller.account_id, "source.pull_request_asked", source, number=number)
    return views.view(db, row)


def go_ahead(db: Session, caller: Caller, s: Services, id: str, request: GoAhead) -> PullRequest:
    row = access.load(db, caller, Action.WRITE, PullRequestRow, id, lock=True)
    links.require(db, row.source_id)
    if request.commit != row.head_commit or request.base_ref not in (None, row.base_ref):
        raise Conflict(
            "The pull request has another commit or base branch now. Read it again.",
            reason="pull_request_moved",
        )
    if row.stage != "waiting":
        if row.go_ahead_by:
            return views.view(db, row)
        raise Conflict("The pull request waits for no go-ahead.", reason="go_ahead_not_needed")
    # The forge is read once more, in case a push has not been heard of yet.
    row = rounds.ask(db, s, rounds.begin(db, row, "checking", go_ahead_by=caller.account_id))
    source = db.get(SourceRow, row.source_id)
    facts = {"number": row.number, "commit": row.head_commit, "baseRef": row.base_ref}
    activity.record(db, caller.account_id, "source.pull_request_go_ahead", source, **facts)
    return views.view(db, row)
