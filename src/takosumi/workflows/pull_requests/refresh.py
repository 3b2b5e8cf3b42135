"""Reading a pull request from its forge, and what follows: nothing, a wait, or plans."""

import time

from takosumi.base.database import Session
from takosumi.integrations.forges.common import Forge, PullRequestInfo, User
from takosumi.ledger import pull_requests
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow
from takosumi.schemas.pull_requests import Hold
from takosumi.workflows.pull_requests import lifecycle, merged
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services

_LAG_SECONDS, _LOOK_AGAIN_SECONDS = 30, 5


def _hold(
    forge: Forge, link: ForgeLinkRow, row: PullRequestRow, found: PullRequestInfo
) -> Hold | None:
    if found.head_branch is None:
        return "fork"
    pushes = [push for push in row.pushes if push.commit == found.head_commit]
    pushers = [User(id=push.by.id, login=push.by.login) for push in pushes]
    bots = set(map(str.casefold, link.trusted_bots))
    for user in [found.author, *(user for user in pushers if user != found.author)]:
        if user and user.login.casefold() in bots:
            continue
        if (may_write := forge.may_write(user)) is None:
            return "access_unknown"
        if not may_write:
            return "author" if user == found.author else "pusher"
    return None if pushers else "pusher_unknown"


def _lags(row: PullRequestRow, found: PullRequestInfo) -> bool:
    """A forge may tell of a push before its API has the commit."""
    return found.is_open and any(
        push.commit != found.head_commit and time.time() - push.heard_at < _LAG_SECONDS
        for push in row.pushes[-1:]
    )


def refresh(s: Services, forge: Forge, link: ForgeLinkRow, seen: PullRequestRow) -> None:
    found = forge.pull_request(seen.number)
    has_moved = (found.head_commit, found.base_ref) != (seen.head_commit, seen.base_ref)
    queued = None if has_moved and seen.head_commit else seen.queue_entry
    is_asked = any(forge.may_write(User(id=it.id, login=it.login)) for it in seen.commanders)
    is_stale = has_moved or is_asked or (queued.commit if queued else None) != seen.queue_commit
    is_due = found.is_open and (is_stale or seen.stage not in ("preparing", "started"))
    hold, is_default = None, seen.is_base_default
    if is_due:
        # Only someone who may merge can queue it, and that runs its code anyway.
        hold = None if queued else _hold(forge, link, seen, found)
        is_default = found.base_ref == (
            found.default_branch or forge.read_repository().default_branch
        )
    with s.database.write() as db:
        row = db.get(PullRequestRow, seen.id, lock=True)
        if (row.asked, row.round) != (seen.asked, seen.round):
            return  # it was asked for again meanwhile, and that job will read it
        if is_due or not found.is_open:
            lifecycle.cancel_plans(db, row.run_ids)
        row = pull_requests.record_refresh(
            db,
            row,
            title=found.title,
            url=found.url,
            author=found.author.login if found.author else None,
            base_ref=found.base_ref,
            is_base_default=is_default,
            head_commit=found.head_commit,
            head_branch=found.head_branch,
            queued=queued if found.is_open else None,
        )
        if is_due:
            _decide(db, s, row, hold)
        elif not found.is_open:
            if found.merge_commit and not row.merge_commit:
                merged.begin(db, s, pull_requests.mark_merged(db, row, found.merge_commit))
            pull_requests.mark_closed(db, row)
        if _lags(row, found):
            lifecycle.enqueue_refresh(db, s, row, _LOOK_AGAIN_SECONDS)


def _decide(db: Session, s: Services, row: PullRequestRow, hold: Hold | None) -> None:
    if not lifecycle.tracking_capsules(db, row.source_id, row.base_ref or "", row.is_base_default):
        pull_requests.skip(db, row)
    elif pull_requests.prepare_or_hold(db, row, hold).stage == "preparing":
        dispatch.enqueue_for_pull(db, s.jobs, "pull_request_fetch", row)
