"""How a merged pull request stands with each Capsule that it planned."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.runs import kinds, reviews, views
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.schemas.pull_requests import MergedCapsule, Outcome
from takosumi.workflows.services import Services
from takosumi.workflows.updates import observe

SETTLED: set[Outcome] = {"applied", "up_to_date", "ended"}
_OF_STAGE: dict[Stage, Outcome] = {
    Stage.AWAITING_APPROVAL: "needs_approval",
    Stage.PLANNED: "needs_apply",
    Stage.FAILED: "failed",
}


def begin(db: Session, s: Services, row: PullRequestRow) -> None:
    """A merge is a push, and only a sync that begins after it is sure to hold it."""
    if row.followed:
        observe.look(db, s, db.get(SourceRow, row.source_id, lock=True))


def _commits(db: Session, row: PullRequestRow, capsule: CapsuleRow) -> set[str]:
    """Those of its lane that are known to hold the merge."""
    query = sa.select(SnapshotRow.resolved_commit).join(
        RunRow, RunRow.id == SnapshotRow.fetched_by_run_id
    )
    query = query.where(
        SnapshotRow.source_id == row.source_id,
        SnapshotRow.ref == capsule.lane_ref,
        SnapshotRow.path == capsule.lane_path,
        snapshots.ADOPTABLE,
        RunRow.started_at >= row.merged_at,
    )
    return {row.merge_commit or "", *db.execute(query.distinct()).scalars()}


def _outcome(db: Session, capsule: CapsuleRow, commits: set[str]) -> tuple[Outcome, RunRow | None]:
    query = sa.select(RunRow).where(
        RunRow.capsule_id == capsule.id,
        RunRow.kind.in_(kinds.DEPLOYING),
        RunRow.resolved_commit.in_(commits),
    )
    options = ((run, runs.plan_options(run)) for run in db.all(query.order_by(RunRow.number)))
    whole = [run for run, asked in options if asked.mode == "plan" and not asked.target]
    if applied := next((run for run in whole if run.stage == Stage.SUCCEEDED), None):
        return "applied", applied
    if capsule.status == "destroyed":
        return "ended", None
    for run in whole[-1:]:
        if run.apply_started_at and run.stage == Stage.CANCELLED:
            return "failed", run
        if run.stage in WORKING:
            return "working", run
        if found := _OF_STAGE.get(reviews.stage_now(db, run)):
            return found, run
    head = snapshots.head(db, capsule)
    is_current = head and head.resolved_commit in commits and capsule.condition is None
    return "up_to_date" if is_current else "needs_plan", None


def applies(db: Session, row: PullRequestRow) -> list[MergedCapsule]:
    found, commits = [], dict[tuple[str, str], set[str]]()
    followed = row.followed if row.merge_commit else []
    for capsule in db.all(sa.select(CapsuleRow).where(CapsuleRow.id.in_(followed))):
        if (lane := (capsule.lane_ref, capsule.lane_path)) not in commits:
            commits[lane] = _commits(db, row, capsule)
        outcome, run = _outcome(db, capsule, commits[lane])
        shown = views.view(db, run) if run else None
        found.append(MergedCapsule.of(capsule, capsule_id=capsule.id, outcome=outcome, run=shown))
    return sorted(found, key=lambda item: (item.name, item.environment))
