"""Pull requests, and every change of their stage. The caller has locked the row.

Each commit, and each new try at one, is a round. A new round forgets the last one's Runs, so the
caller cancels those first.
"""

import time
from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import new_id, now
from takosumi.ledger import access
from takosumi.ledger.access import Action
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PlannedOutputs
from takosumi.ledger.tables.pull_requests import (
    IS_REPORTING,
    ForgeLinkRow,
    PendingPlan,
    PullRequestRow,
    PullRequestStage,
    Pusher,
    RecordedPush,
)
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.pull_requests import GoAhead, Hold, QueueEntry

_KEPT_PUSHES = 50
_FOLLOWED = timedelta(days=14)  # after the merge


def lock_or_create(db: Session, link: ForgeLinkRow, number: int) -> PullRequestRow:
    db.insert_new(
        PullRequestRow,
        id=new_id("pull"),
        workspace_id=link.workspace_id,
        source_id=link.id,
        number=number,
    )
    query = sa.select(PullRequestRow).filter_by(source_id=link.id, number=number)
    (row,) = db.all(query.with_for_update(key_share=True))
    return row


def lock_open(db: Session, source_id: str) -> list[PullRequestRow]:
    query = sa.select(PullRequestRow).filter_by(source_id=source_id).order_by(PullRequestRow.id)
    return db.all(query.where(PullRequestRow.stage != "closed").with_for_update(key_share=True))


def record_push(db: Session, row: PullRequestRow, commit: str, by: Pusher) -> None:
    if not any((push.commit, push.by) == (commit, by) for push in row.pushes):
        pushes = [*row.pushes, RecordedPush(commit=commit, by=by, heard_at=time.time())]
        db.update(PullRequestRow, row.id, pushes=pushes[-_KEPT_PUSHES:])


def record_command(db: Session, row: PullRequestRow, by: Pusher) -> None:
    if by not in row.commanders:
        db.update(PullRequestRow, row.id, commanders=[*row.commanders, by][-_KEPT_PUSHES:])


def record_queue(db: Session, row: PullRequestRow, entry: QueueEntry, *, has_left: bool) -> None:
    if not has_left or entry == row.queue_entry:
        db.update(PullRequestRow, row.id, queue_entry=None if has_left else entry)


def request_refresh(db: Session, row: PullRequestRow) -> PullRequestRow:
    asked = PullRequestRow.asked + 1
    return db.update(PullRequestRow, row.id, asked=asked, failed_calls=0, retry_at=None)


def record_refresh(
    db: Session,
    row: PullRequestRow,
    *,
    title: str,
    url: str,
    author: str | None,
    base_ref: str,
    is_base_default: bool,
    head_commit: str,
    head_branch: str | None,
    queued: QueueEntry | None,
) -> PullRequestRow:
    """What the forge says. Another commit or base branch begins a round, without the go-ahead."""
    if (head_commit, base_ref) != (row.head_commit, row.base_ref):
        _begin_round(db, row, "checking")
        db.update(PullRequestRow, row.id, go_ahead_by=None, hold=None, failed_fetches=0)
    return db.update(
        PullRequestRow,
        row.id,
        answered=row.asked,
        commanders=[],
        queue_entry=queued,
        queue_commit=queued.commit if queued else None,
        title=title,
        url=url if url.startswith(("https://", "http://")) else None,
        author=author,
        base_ref=base_ref,
        is_base_default=is_base_default,
        head_commit=head_commit,
        head_branch=head_branch,
    )


def _begin_round(db: Session, row: PullRequestRow, stage: PullRequestStage) -> None:
    round = row.round + 1
    db.update(
        PullRequestRow,
        row.id,
        stage=stage,
        round=round,
        run_ids=[],
        error=None,
        is_behind=False,
        base_commit=None,
        conflicts=[],
        scan_errors=[],
        pending=[],
    )


def recheck(db: Session, row: PullRequestRow, *, failed_fetches: int = 0) -> PullRequestRow:
    _begin_round(db, row, "checking")
    return db.update(PullRequestRow, row.id, failed_fetches=failed_fetches)


def give_go_ahead(db: Session, row: PullRequestRow, account_id: str, request: GoAhead) -> bool:
    """False if it has one already."""
    if request.commit != row.head_commit or request.base_ref not in (None, row.base_ref):
        raise Conflict(
            "The pull request has another commit or base branch now. Read it again.",
            reason="pull_request_moved",
        )
    if row.stage != "waiting":
        if row.go_ahead_by:
            return False
        raise Conflict("The pull request waits for no go-ahead.", reason="go_ahead_not_needed")
    _begin_round(db, row, "checking")
    db.update(PullRequestRow, row.id, go_ahead_by=account_id)
    return True


def _has_go_ahead(db: Session, row: PullRequestRow) -> bool:
    """It lapses with its giver's role."""
    role = row.go_ahead_by and access.role_of(db, row.go_ahead_by, row.workspace_id)
    return role in Action.WRITE.roles


def prepare_or_hold(db: Session, row: PullRequestRow, hold: Hold | None) -> PullRequestRow:
    if hold and not _has_go_ahead(db, row):
        _begin_round(db, row, "waiting")
        return db.update(PullRequestRow, row.id, hold=hold, go_ahead_by=None)
    _begin_round(db, row, "preparing")
    return db.update(PullRequestRow, row.id, hold=hold)


def skip(db: Session, row: PullRequestRow, *, revoke_go_ahead: bool = False) -> None:
    _begin_round(db, row, "skipped")
    go_ahead_by = None if revoke_go_ahead else row.go_ahead_by
    db.update(PullRequestRow, row.id, hold=None, go_ahead_by=go_ahead_by)


def mark_started(
    db: Session,
    row: PullRequestRow,
    pending: list[PendingPlan],
    *,
    base_commit: str,
    is_behind: bool,
    conflicts: list[str],
    scan_errors: list[Diagnostic],
    error: str | None,
) -> PullRequestRow:
    return db.update(
        PullRequestRow,
        row.id,
        stage="started",
        pending=pending,
        followed=[],
        base_commit=base_commit,
        is_behind=is_behind,
        conflicts=conflicts,
        scan_errors=scan_errors,
        error=error,
    )


def set_plans(
    db: Session, row: PullRequestRow, run_ids: list[str], pending: list[PendingPlan]
) -> PullRequestRow:
    return db.update(PullRequestRow, row.id, run_ids=run_ids, pending=pending)


def planned_outputs(db: Session, id: str) -> dict[str, PlannedOutputs]:
    """By Capsule."""
    query = sa.select(RunRow.capsule_id, PlanRow.planned_outputs).join(
        PlanRow, PlanRow.id == RunRow.id
    )
    found = db.execute(query.where(RunRow.id.in_(db.get(PullRequestRow, id).run_ids)))
    return {capsule_id: outputs for capsule_id, outputs in found if capsule_id and outputs}


def mark_failed(db: Session, row: PullRequestRow, error: str) -> None:
    """Before it had any Run."""
    _begin_round(db, row, "started")
    db.update(PullRequestRow, row.id, error=error)


def mark_closed(db: Session, row: PullRequestRow) -> None:
    db.update(PullRequestRow, row.id, stage="closed", go_ahead_by=None, hold=None, pending=[])


def _capsule_ids(db: Session, row: PullRequestRow) -> list[str]:
    planned = filter(None, (run.capsule_id for run in plans_of(db, row)))
    return sorted({*planned, *(it.capsule_id for it in row.pending), *row.followed})


def mark_outdated(db: Session, row: PullRequestRow) -> PullRequestRow:
    """It remembers its Capsules, since it may be merged before it has new plans."""
    return db.update(PullRequestRow, row.id, stage="checking", followed=_capsule_ids(db, row))


def keep_for_base(db: Session, row: PullRequestRow, commit: str, *, is_behind: bool) -> None:
    """The base branch has moved in a way that changes none of its plans."""
    db.update(PullRequestRow, row.id, base_commit=commit, is_behind=is_behind)


def mark_merged(db: Session, row: PullRequestRow, commit: str) -> PullRequestRow:
    """From now on it tells of the Capsules that it planned, or was about to."""
    followed = _capsule_ids(db, row)
    return db.update(
        PullRequestRow,
        row.id,
        merge_commit=commit,
        merged_at=now(),
        followed=followed,
        followed_until=now() + _FOLLOWED if followed else None,
    )


def plans_of(db: Session, row: PullRequestRow) -> list[RunRow]:
    return db.all(sa.select(RunRow).where(RunRow.id.in_(row.run_ids)))


def is_overtaken(db: Session, run: RunRow) -> bool:
    """Its Capsule has another configuration or state now."""
    capsule = db.get(CapsuleRow, run.capsule_id)
    has_other_state = run.base_state_version_id != capsule.current_state_version_id
    is_planned = run.plan_digest is not None
    return run.install_config_id != capsule.install_config_id or (is_planned and has_other_state)


_REPORTING = (
    sa.select(PullRequestRow).filter_by(source_id=sa.bindparam("source")).where(IS_REPORTING)
)


def reporting(db: Session, source_id: str) -> list[PullRequestRow]:
    """Those that are open and have plans, and the merged ones that are still followed."""
    return db.all(_REPORTING, source=source_id)


def refs_of(branch: str, is_default: bool) -> list[str]:
    return [branch, f"heads/{branch}", f"refs/heads/{branch}", *(["HEAD"] if is_default else [])]


def based_elsewhere(db: Session, source_id: str, ref: str, commit: str) -> list[PullRequestRow]:
    """Those for this branch that were, or may just now be, merged with another of its commits."""
    is_other = (PullRequestRow.stage == "started") & (PullRequestRow.base_commit != commit)
    query = sa.select(PullRequestRow).filter_by(source_id=source_id)
    found = db.all(query.where(is_other | (PullRequestRow.stage == "preparing")))
    return [row for row in found if ref in refs_of(row.base_ref or "", row.is_base_default)]


def stop_following(db: Session, id: str) -> None:
    db.update(PullRequestRow, id, followed_until=None)


def abandon_fetches(db: Session) -> None:
    """When their jobs are gone. The next webhook, or `takosumi pr plan`, starts them afresh."""
    db.update_where(PullRequestRow, PullRequestRow.stage == "preparing", stage="checking")
