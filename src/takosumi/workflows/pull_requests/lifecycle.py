"""What a pull request sets going and stops: its jobs, and the plans of its Capsules."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import capsules, pull_requests, runs
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services


def tracking_capsules(
    db: Session, source_id: str, branch: str, is_default: bool
) -> list[CapsuleRow]:
    """The Capsules that would take the change once it is merged."""
    refs = pull_requests.refs_of(branch, is_default)
    on_branch = CapsuleRow.source_id == source_id, CapsuleRow.lane_ref.in_(refs)
    return capsules.live(db, *on_branch, CapsuleRow.status != "disabled")


def enqueue_refresh(
    db: Session, s: Services, row: PullRequestRow, delay: float = 0
) -> PullRequestRow:
    dispatch.enqueue_publish(db, s.jobs, row, delay)
    return pull_requests.request_refresh(db, row)


def cancel_plans(db: Session, run_ids: list[str], actor: str | None = None) -> None:
    working = sa.select(RunRow).where(RunRow.id.in_(run_ids), RunRow.stage.in_(WORKING))
    for found in db.all(working.order_by(RunRow.capsule_id)):
        if (run := runs.lock(db, found.id)).stage in WORKING:
            runs.stop(db, run, actor)
