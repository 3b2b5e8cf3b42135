"""Where a Run stands, and where it may go from there."""

from datetime import datetime, timedelta

from takosumi.base.ids import now
from takosumi.ledger.tables.runs import RunRow, Stage

PLAN_LIFE = timedelta(days=7)


REVIEWABLE = {Stage.AWAITING_APPROVAL, Stage.PLANNED}
WORKING = {Stage.QUEUED, Stage.RUNNING, Stage.APPLY_QUEUED, Stage.APPLYING}
_STOPPED = {Stage.FAILED, Stage.CANCELLED}

TRANSITIONS: dict[Stage, set[Stage]] = {
    Stage.QUEUED: {Stage.RUNNING, *_STOPPED},
    Stage.RUNNING: {*REVIEWABLE, Stage.SUCCEEDED, Stage.EXPIRED, *_STOPPED},
    Stage.AWAITING_APPROVAL: {Stage.PLANNED, Stage.CANCELLED, Stage.EXPIRED},
    Stage.PLANNED: {Stage.APPLY_QUEUED, Stage.CANCELLED, Stage.EXPIRED},
    Stage.APPLY_QUEUED: {Stage.APPLYING, *_STOPPED},
    Stage.APPLYING: {Stage.SUCCEEDED, *_STOPPED},
}


def expiry(run: RunRow) -> datetime | None:
    """A plan expires with age, without anything being written."""
    return run.planned_at + PLAN_LIFE if run.stage in REVIEWABLE and run.planned_at else None


def stage_of(run: RunRow) -> Stage:
    return Stage.EXPIRED if (end := expiry(run)) and end <= now() else run.stage
