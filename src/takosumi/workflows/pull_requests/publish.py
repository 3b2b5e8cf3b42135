"""The job that talks to the forge. It does whatever is due, so it can run any number of times."""

from datetime import timedelta
from typing import Any

import structlog

from takosumi.base.errors import Refusal
from takosumi.base.ids import digest, now
from takosumi.base.retry import safe_summary
from takosumi.integrations.forges.common import CommitStatus, Forge
from takosumi.integrations.forges.http import ForgeError
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.workflows.pull_requests import deciding, links, report, rounds
from takosumi.workflows.services import Services

log = structlog.get_logger()
_TRIES = 14  # about an hour and a half
_LONGEST_WAIT = 900


def _note(s: Services, id: str, **values: Any) -> None:
    with s.database.write() as db:
        db.update(PullRequestRow, id, **values)


def talk(s: Services, id: str) -> None:
    with s.database.write() as db:
        row = db.get(PullRequestRow, id)
        if db.find(ForgeLinkRow, row.source_id) is None:
            return
        link = links.require(db, row.source_id)
        due = max(filter(None, (link.paused_until, row.retry_at)), default=None)
        if due and due > now():
            rounds.talk(db, s, row, (due - now()).total_seconds())
            return
        forge = links.forge_of(db, s, link)
    if row.asked != row.answered:
        deciding.read(s, forge, row)
    _publish(s, forge, link, id)
    if row.forge_error:
        _note(s, id, forge_error=None, failed_calls=0, retry_at=None)


def _publish(s: Services, forge: Forge, link: ForgeLinkRow, id: str) -> None:
    with s.database.read() as db:
        row = db.get(PullRequestRow, id)
        if row.stage == "checking":
            return
        news = report.write(db, s.public_url, row)
    refusal = None
    try:
        _set_status(s, forge, link, row, news)
    except ForgeError as error:
        if error.passes:
            raise
        refusal = error  # the comment may still be allowed
    mark = digest(news.comment.encode())
    if mark != row.comment_digest and (news.is_worth_a_comment or row.comment_digest):
        # Until the answer comes, the comment may say the old thing or the new.
        _note(s, id, comment_digest="unknown")
        marker = f"<!-- takosumi {row.source_id} -->"
        comment_id = forge.keep_comment(row.number, row.comment_id, marker, news.comment)
        _note(s, id, comment_id=comment_id, comment_digest=mark)
    if refusal:
        raise refusal


def _set_status(
    s: Services, forge: Forge, link: ForgeLinkRow, row: PullRequestRow, news: report.Report
) -> None:
    def post(status: CommitStatus) -> None:
        unsure = status.model_copy(update={"state": "running", "description": ""})
        _note(s, row.id, posted_status=unsure.model_dump())
        forge.set_status(status)
        _note(s, row.id, posted_status=status.model_dump())

    last = CommitStatus.model_validate(row.posted_status) if row.posted_status else None
    is_left = last and (news.state is None or last.commit != row.head_commit)
    if last and is_left and last.state in ("waiting", "running"):
        try:
            post(last.model_copy(update={"state": "cancelled", "description": "No longer planned"}))
        except ForgeError as error:
            if error.passes:  # otherwise the commit is gone, which must not hold up the new one
                raise
    if news.state:
        wanted = CommitStatus(
            commit=row.head_commit,
            ref=row.head_branch or forge.head_ref.format(row.number),
            name=link.status_name,
            state=news.state,
            description=news.headline,
            url=news.url if s.public_url else None,  # a forge refuses a relative one
        )
        if wanted != last:
            post(wanted)


def try_later(s: Services, id: str, error: Exception) -> None:
    """Or give up until the next webhook, if waiting will not help."""
    message = str(error)
    if not isinstance(error, ForgeError | Refusal):
        log.exception("A job failed", pull_request=id)
        message = f"The server failed ({safe_summary(error)}). Its log has more on {id}."
    if isinstance(error, ForgeError) and error.pause:
        with s.database.write() as db:
            if link := db.find(ForgeLinkRow, db.get(PullRequestRow, id).source_id, lock=True):
                until = now() + timedelta(seconds=error.pause)
                db.update(ForgeLinkRow, link.id, paused_until=until)
    with s.database.write() as db:
        row = db.get(PullRequestRow, id, lock=True)
        tries, retry_at = row.failed_calls + 1, None
        if isinstance(error, ForgeError) and error.passes and tries < _TRIES:
            seconds = max(error.pause, min(2**tries, _LONGEST_WAIT))
            retry_at = now() + timedelta(seconds=seconds)
            rounds.talk(db, s, row, seconds)
        db.update(PullRequestRow, id, forge_error=message, failed_calls=tries, retry_at=retry_at)


def tell_of_run(s: Services, run_id: str) -> None:
    with s.database.write() as db:
        about = db.get(RunRow, run_id).pull_request or {}
        rounds.talk(db, s, db.get(PullRequestRow, about["id"]))
