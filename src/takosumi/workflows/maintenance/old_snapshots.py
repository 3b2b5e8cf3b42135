"""Which SourceSnapshots must keep their files, and removing those of the others."""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger import access, snapshot_files
from takosumi.ledger.capsules.install_plans import ENDED
from takosumi.ledger.runs import pruning
from takosumi.ledger.tables.capsules import ConfigRow, DraftRow, InstallPlanRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import HOLDS_PLAN, RunRow
from takosumi.ledger.tables.sources import MAY_EXPIRE, ReportRow, SnapshotRow, SourceRow
from takosumi.ledger.tables.state import StateVersionRow

_RECHECK = timedelta(days=1)


def _any_run(*where: sa.ColumnExpressionArgument[bool]) -> sa.ColumnElement[bool]:
    return sa.exists().where(RunRow.source_snapshot_id == SnapshotRow.id, *where)


def _is_kept_for_good() -> sa.ColumnElement[bool]:
    """A rollback, a destroy or a discarded configuration can come back to it at any time."""
    return sa.or_(
        sa.exists().where(StateVersionRow.source_snapshot_id == SnapshotRow.id),
        _any_run(RunRow.apply_started_at.is_not(None)),
        sa.exists().where(
            ReportRow.source_snapshot_id == SnapshotRow.id,
            ConfigRow.compatibility_report_id == ReportRow.id,
        ),
    )


def _was_head_since(since: datetime) -> sa.ColumnElement[bool]:
    """Its age counts from its successor, since a request may have just read it as the head."""
    later = aliased(SnapshotRow)
    is_superseded = sa.exists().where(
        later.source_id == SnapshotRow.source_id,
        later.ref == SnapshotRow.ref,
        later.path == SnapshotRow.path,
        later.number > SnapshotRow.number,
        later.created_at < since,
        ~later.is_trial,
    )
    is_gone = sa.exists().where(SourceRow.id == SnapshotRow.source_id, SourceRow.removed_at < since)
    return ~SnapshotRow.is_trial & ~is_superseded & ~is_gone


def spoken_for(db: Session, rows: list[SnapshotRow]) -> set[str]:
    """Ids that are named without a foreign key: by checks, and by work that is still open."""
    workspaces = {row.workspace_id for row in rows}
    checks = (check for id in workspaces for check in access.policy_of(db, id).checks or [])
    named = {check.rules.source_snapshot_id for check in checks if check.rules}
    waiting = sa.select(PullRequestRow.pending).where(
        PullRequestRow.source_id.in_({row.source_id for row in rows}), PullRequestRow.pending != []
    )
    named |= {item.snapshot_id for items in db.execute(waiting).scalars() for item in items}
    installs = sa.select(
        InstallPlanRow.source_snapshot_id, InstallPlanRow.source_sync_run_id
    ).where(InstallPlanRow.workspace_id.in_(workspaces), InstallPlanRow.phase.not_in(ENDED))
    named |= {id for ids in db.execute(installs) for id in ids if id}
    drafts = sa.select(DraftRow.sync_run_id).where(
        DraftRow.workspace_id.in_(workspaces), DraftRow.plan_run_id.is_(None)
    )
    named.update(db.execute(drafts).scalars())
    return {row.id for row in rows if not named.isdisjoint([row.id, row.fetched_by_run_id])}


def expire_some(db: Session, before: datetime, most: int) -> bool:
    """Whether there were any to look at. They are locked first, so no new need is overlooked."""
    due = sa.select(SnapshotRow).where(
        MAY_EXPIRE, SnapshotRow.created_at < before, SnapshotRow.recheck_at <= now()
    )
    due = due.order_by(SnapshotRow.created_at).limit(most)
    if not (rows := db.all(due.with_for_update(key_share=True, skip_locked=True))):
        return False

    def those(condition: sa.ColumnElement[bool]) -> set[str]:
        query = sa.select(SnapshotRow.id).where(SnapshotRow.id.in_([row.id for row in rows]))
        return {*db.execute(query.where(condition)).scalars()}

    has_kept_run = _any_run(sa.or_(pruning.is_done_with(before).is_not(True), HOLDS_PLAN))
    for_good = those(_is_kept_for_good())
    for_now = (those(has_kept_run | _was_head_since(before)) | spoken_for(db, rows)) - for_good
    snapshot_files.keep(db, for_good, None)
    snapshot_files.keep(db, for_now, now() + _RECHECK)
    snapshot_files.remove(db, [row for row in rows if row.id not in for_good | for_now])
    return True
