"""What follows from a pull request's present state: nothing, a wait, or plans."""

import time

from takosumi.base.database import Session
from takosumi.integrations.forges.common import Forge, PullRequestInfo, Push
from takosumi.ledger import access
from takosumi.ledger.access import Action
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.schemas.pull_requests import Hold
from takosumi.workflows.pull_requests import rounds
from takosumi.workflows.services import Services

_LAG_SECONDS, _LOOK_AGAIN_SECONDS = 30, 5


def _hold(forge: Forge, row: PullRequestRow, found: PullRequestInfo) -> Hold | None:
    if found.head_branch is None:
        return "fork"
    pushes = map(Push.model_validate, row.pushes)
    pushers = [push.by for push in pushes if push.commit == found.head_commit]
    for user in [found.author, *(user for user in pushers if user != found.author)]:
        if (may_write := forge.may_write(user)) is None:
            return "access_unknown"
        if not may_write:
            return "author" if user == found.author else "pusher"
    return None if pushers else "pusher_unknown"


def _has_go_ahead(db: Session, row: PullRequestRow) -> bool:
    """It lapses with its giver's role."""
    role = row.go_ahead_by and access.role_of(db, row.go_ahead_by, row.workspace_id)
    return role in Action.WRITE.roles


def _lags(row: PullRequestRow, found: PullRequestInfo) -> bool:
    """A forge may tell of a push before its API has the commit."""
    return found.is_open and any(
        push.commit != found.head_commit and time.time() - push.heard_at < _LAG_SECONDS
        for push in map(Push.model_validate, row.pushes[-1:])
    )


def read(s: Services, forge: Forge, seen: PullRequestRow) -> None:
    found = forge.pull_request(seen.number)
    has_moved = (found.head_commit, found.base_ref) != (seen.head_commit, seen.base_ref)
    is_due = found.is_open and (has_moved or seen.stage not in ("preparing", "started"))
    hold, is_default = None, seen.is_base_default
    if is_due:
        hold = _hold(forge, seen, found)
        is_default = found.base_ref == (found.default_branch or forge.default_branch())
    with s.database.write() as db:
        row = db.get(PullRequestRow, seen.id, lock=True)
        if (row.asked, row.round) != (seen.asked, seen.round):
            return  # it was asked for again meanwhile, and that job will read it
        row = db.update(
            PullRequestRow,
            row.id,
            answered=row.asked,
            title=found.title,
            url=found.url if found.url.startswith(("https://", "http://")) else None,
            author=found.author and found.author.login,
            base_ref=found.base_ref,
            is_base_default=is_default,
            head_commit=found.head_commit,
            head_branch=found.head_branch,
        )
        if has_moved:
            row = rounds.begin(db, row, "checking", go_ahead_by=None, hold=None, failed_fetches=0)
        if is_due:
            _decide(db, s, row, hold)
        elif not found.is_open:
            rounds.stop_runs(db, row.run_ids)
            db.update(PullRequestRow, row.id, stage="closed", go_ahead_by=None, hold=None)
        if _lags(row, found):
            rounds.ask(db, s, row, _LOOK_AGAIN_SECONDS)


def _decide(db: Session, s: Services, row: PullRequestRow, hold: Hold | None) -> None:
    if not rounds.followers(db, row.source_id, row.base_ref or "", row.is_base_default):
        rounds.begin(db, row, "skipped", hold=None)
    elif hold and not _has_go_ahead(db, row):
        rounds.begin(db, row, "waiting", hold=hold, go_ahead_by=None)
    else:
        rounds.begin(db, row, "preparing", hold=hold)
        key = f"{row.source_id} pulls"  # not the Source's own: a sync must not wait for this
        s.jobs.enqueue_ordered(
            db, "sources", "pull_request_fetch", row.id, key=key, workspace_id=row.workspace_id
        )
