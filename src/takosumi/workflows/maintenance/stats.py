"""How the whole installation stands. No query here reads more rows as history grows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import first_id, now
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import PLAN_LIFE, REVIEWABLE, WORKING
from takosumi.ledger.tables.nodes import NodeRow
from takosumi.ledger.tables.notifications import FAILED, PENDING, NotificationRow
from takosumi.ledger.tables.pull_requests import FORGE_FAILED, PullRequestRow
from takosumi.ledger.tables.runs import AT_WORK, TO_REVIEW, UNSETTLED, RunEventRow, RunRow, Stage

WORK = (*kinds.where(lambda kind: kind.job), "pull_request_plan", "apply")
OUTCOMES = {"completed": "succeeded", "failed": "failed", "cancelled": "cancelled"}
_ENDS = [
    f"{phase}.{end}" for phase in ("source_sync", "plan", "apply", "destroy") for end in OUTCOMES
]


@dataclass(frozen=True)
class Stats:
    runs: dict[str, int]  # by stage, of those that have not ended
    longest_wait: float  # in seconds, of a queued Run
    unacknowledged: int
    workers: int
    pending_notifications: int
    failed_deliveries: dict[str, int]  # in the last hour

    @property
    def waiting(self) -> int:
        return self.runs[Stage.QUEUED] + self.runs[Stage.APPLY_QUEUED]


@dataclass(frozen=True)
class FinishedRun:
    event_id: str
    work: str
    outcome: str
    seconds: float | None  # None if it never began


def collect(db: Session) -> Stats:
    moment, stages = now(), dict.fromkeys(map(str, sorted(WORKING | REVIEWABLE)), 0)
    # An apply's Run is as old as its plan. It has waited only since it last moved.
    since = sa.case((RunRow.stage == Stage.QUEUED, RunRow.created_at), else_=RunRow.updated_at)
    by_stage = sa.select(RunRow.stage, sa.func.count(), sa.func.min(since)).group_by(RunRow.stage)
    oldest = moment
    for where in ([AT_WORK], [TO_REVIEW, RunRow.planned_at > moment - PLAN_LIFE]):
        for stage, count, earliest in db.execute(by_stage.where(*where)):
            stages[stage] = count
            if stage in (Stage.QUEUED, Stage.APPLY_QUEUED):
                oldest = min(oldest, earliest)
    # Grouped, or SQLite prefers an index that holds every Run.
    unsettled = sa.select(sa.func.count(RunRow.id)).where(UNSETTLED).group_by(RunRow.workspace_id)
    lately = moment - timedelta(hours=1)
    notifications, pulls = sa.select(NotificationRow.channel_id), sa.select(PullRequestRow.id)
    return Stats(
        runs=stages,
        longest_wait=(moment - oldest).total_seconds(),
        unacknowledged=sum(db.execute(unsettled).scalars()),
        workers=db.count(sa.select(NodeRow.id).where(NodeRow.lease_ends_at > moment)),
        pending_notifications=db.count(notifications.where(PENDING)),
        failed_deliveries={
            "channel": db.count(notifications.where(FAILED, NotificationRow.updated_at > lately)),
            "forge": db.count(pulls.where(FORGE_FAILED, PullRequestRow.updated_at > lately)),
        },
    )


def finished_runs(db: Session, since: datetime) -> Iterator[FinishedRun]:
    """From the audit trail, which has what every worker did, and plan and apply apart."""
    columns = (
        RunRow.kind,
        RunRow.pull_request,
        RunRow.started_at,
        RunRow.planned_at,
        RunRow.apply_started_at,
    )
    query = (
        sa.select(RunEventRow.id, RunEventRow.type, RunEventRow.created_at, *columns)
        .join(RunRow, RunRow.id == RunEventRow.run_id)
        .where(RunEventRow.id >= first_id("evt", since), RunEventRow.type.in_(_ENDS))
    )
    for row in db.execute(query):
        phase, _, end = row.type.partition(".")
        is_apply = phase in ("apply", "destroy")
        if row.kind not in WORK or (row.type == "plan.cancelled" and row.planned_at):
            continue  # an edit of the state, or a finished plan that was discarded
        began = row.apply_started_at if is_apply else row.started_at
        seconds = max((row.created_at - began).total_seconds(), 0) if began else None
        work = "apply" if is_apply else "pull_request_plan" if row.pull_request else row.kind
        yield FinishedRun(row.id, work, OUTCOMES[end], seconds)
