"""What follows for approvals when someone's role, or the rules, change."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.tables.pull_requests import IS_REPORTING, PullRequestRow
from takosumi.ledger.tables.runs import ApprovalRow, RunRow, Stage


def void(db: Session, account_id: str, workspace_id: str | None = None) -> None:
    """Their approvals and go-aheads, for good. Those on a Run that is decided stay on record."""
    ended = Stage.EXPIRED, Stage.CANCELLED, Stage.FAILED
    undecided = sa.select(RunRow.id).where(
        RunRow.apply_started_at.is_(None), RunRow.stage.not_in(ended)
    )
    given = PullRequestRow.go_ahead_by == account_id
    if workspace_id:
        undecided = undecided.where(RunRow.workspace_id == workspace_id)
        given &= PullRequestRow.workspace_id == workspace_id
    db.delete(ApprovalRow, ApprovalRow.account_id == account_id, ApprovalRow.run_id.in_(undecided))
    db.update_where(PullRequestRow, given, go_ahead_by=None)


def mark_reported(db: Session, workspace_id: str) -> None:
    """The Capsules whose approvals a pull request's comment tells of."""
    pulls = db.all(
        sa.select(PullRequestRow).filter_by(workspace_id=workspace_id).where(IS_REPORTING)
    )
    for pull in pulls:
        planned = db.execute(sa.select(RunRow.capsule_id).where(RunRow.id.in_(pull.run_ids)))
        db.changed.update(pull.followed, filter(None, planned.scalars()))
