"""The job that calls the forge. It does whatever is due, so it can run any number of times."""

import structlog

from takosumi.base.errors import Refusal
from takosumi.base.ids import digest, now
from takosumi.base.retry import safe_summary
from takosumi.integrations.forges.common import CommitStatus, Forge
from takosumi.integrations.forges.http import ForgeError
from takosumi.ledger import pull_requests
from takosumi.ledger.pull_requests import forge_calls, forge_links
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PostedStatus, PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.workflows.pull_requests import links, plans
from takosumi.workflows.pull_requests.refresh import refresh
from takosumi.workflows.pull_requests.report import Report, build_report
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services

log = structlog.get_logger()


def refresh_and_publish(s: Services, id: str) -> None:
    with s.database.write() as db:
        row = db.get(PullRequestRow, id)
        if db.find(ForgeLinkRow, row.source_id) is None:
            return
        link = links.require(db, row.source_id)
        due = max(filter(None, (link.paused_until, row.retry_at)), default=None)
        if due and due > now():
            dispatch.enqueue_publish(db, s.jobs, row, (due - now()).total_seconds())
            return
        forge = links.forge_of(db, s, link)
    if link.is_renamed:
        forge.repository = forge.read_repository(link.repository_id).name
        with s.database.write() as db:
            forge_links.rename(db, link, forge.repository)
    if row.asked != row.answered:
        refresh(s, forge, link, row)
    _publish(s, forge, link, id)
    if row.forge_error:
        with s.database.write() as db:
            forge_calls.clear_failure(db, id)


def _publish(s: Services, forge: Forge, link: ForgeLinkRow, id: str) -> None:
    with s.database.read() as db:
        row = db.get(PullRequestRow, id)
        if row.stage == "checking":
            return
        report = build_report(db, s, row, details=link.details)
    refusal = None
    try:
        _set_status(s, forge, link, row, report)
    except ForgeError as error:
        if error.is_transient:
            raise
        refusal = error  # the comment may still be allowed
    mark = digest(report.comment.encode())
    if mark != row.comment_digest and (report.is_worth_a_comment or row.comment_digest):
        with s.database.write() as db:
            forge_calls.mark_comment_in_flight(db, id)
        marker = f"<!-- takosumi {row.source_id} -->"
        comment_id = forge.upsert_comment(row.number, row.comment_id, marker, report.comment)
        with s.database.write() as db:
            forge_calls.record_comment(db, id, comment_id, mark)
    if refusal:
        raise refusal
    if report.is_settled and row.followed_until:
        with s.database.write() as db:
            pull_requests.stop_following(db, id)


def _set_status(
    s: Services, forge: Forge, link: ForgeLinkRow, row: PullRequestRow, report: Report
) -> None:
    def post(status: PostedStatus) -> None:
        with s.database.write() as db:
            forge_calls.mark_status_in_flight(db, row.id, status)
        forge.set_status(CommitStatus.model_validate(status, from_attributes=True))
        with s.database.write() as db:
            forge_calls.record_status(db, row.id, status)

    last, name = row.posted_status, link.status_name + "/apply" * bool(row.merge_commit)
    commit = row.merge_commit or row.queue_commit or row.head_commit or ""
    ref = row.base_ref if row.merge_commit else row.head_branch
    is_left = last and (report.state is None or (last.commit, last.name) != (commit, name))
    if last and is_left and last.state in ("waiting", "running"):
        try:
            post(last.model_copy(update={"state": "cancelled", "description": "No longer planned"}))
        except ForgeError as error:
            # Otherwise the commit is gone, which must not hold up the new one.
            if error.is_transient:
                raise
    if report.state:
        wanted = PostedStatus(
            commit=commit,
            ref=ref or forge.head_ref.format(row.number),
            name=name,
            state=report.state,
            description=report.headline,
            url=report.url if s.public_url else None,  # a forge refuses a relative one
        )
        if last is None or wanted != last.model_copy(update={"pipeline": None}):
            wanted.pipeline = None if row.merge_commit else forge.pipeline_of(row.number, commit)
            post(wanted)


def retry_or_give_up(s: Services, id: str, error: Exception) -> None:
    """After giving up, it waits for the next webhook."""
    message = str(error)
    if not isinstance(error, ForgeError | Refusal):
        log.exception("A job failed", pull_request=id)
        message = f"The server failed ({safe_summary(error)}). Its log has more on {id}."
    is_transient, pause = (
        (error.is_transient, error.pause) if isinstance(error, ForgeError) else (False, 0)
    )
    if pause:
        with s.database.write() as db:
            forge_calls.pause_source(db, db.get(PullRequestRow, id).source_id, pause)
    with s.database.write() as db:
        row = db.get(PullRequestRow, id, lock=True)
        delay = forge_calls.record_failure(db, row, message, is_transient=is_transient, pause=pause)
        if delay is not None:
            dispatch.enqueue_publish(db, s.jobs, row, delay)


def after_plan(s: Services, run_id: str) -> None:
    with s.database.write() as db:
        if about := (run := db.get(RunRow, run_id)).pull_request:
            db.changed.add(run.capsule_id or "")  # it may have been applied meanwhile
            plans.advance(db, s, row := db.get(PullRequestRow, about.id, lock=True))
            dispatch.enqueue_publish(db, s.jobs, row)
