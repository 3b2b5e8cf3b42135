"""What a pull request's forge has been sent, and when a call that failed is made again."""

from datetime import timedelta

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PostedStatus, PullRequestRow

_TRIES = 14  # about an hour and a half
_LONGEST_WAIT = 900


def mark_status_in_flight(db: Session, id: str, status: PostedStatus) -> None:
    """Until the answer comes it counts as unfinished, so that it is set again or cancelled."""
    record_status(db, id, status.model_copy(update={"state": "running", "description": ""}))


def record_status(db: Session, id: str, status: PostedStatus) -> None:
    db.update(PullRequestRow, id, posted_status=status)


def mark_comment_in_flight(db: Session, id: str) -> None:
    """Until the answer comes, the comment may say the old thing or the new."""
    db.update(PullRequestRow, id, comment_digest="unknown")


def record_comment(db: Session, id: str, comment_id: int, digest: str) -> None:
    db.update(PullRequestRow, id, comment_id=comment_id, comment_digest=digest)


def record_failure(
    db: Session, row: PullRequestRow, message: str, *, is_transient: bool, pause: float
) -> float | None:
    """Returns the seconds until the next try, if there is to be one."""
    tries, seconds, retry_at = row.failed_calls + 1, None, None
    if is_transient and tries < _TRIES:
        seconds = max(pause, min(2**tries, _LONGEST_WAIT))
        retry_at = now() + timedelta(seconds=seconds)
    db.update(PullRequestRow, row.id, forge_error=message, failed_calls=tries, retry_at=retry_at)
    return seconds


def clear_failure(db: Session, id: str) -> None:
    db.update(PullRequestRow, id, forge_error=None, failed_calls=0, retry_at=None)


def pause_source(db: Session, source_id: str, seconds: float) -> None:
    until = now() + timedelta(seconds=seconds)
    db.update_where(ForgeLinkRow, ForgeLinkRow.id == source_id, paused_until=until)
