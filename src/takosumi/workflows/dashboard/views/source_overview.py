"""How a Source stands: what it last fetched, whether it is fetching, and who deploys from it."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access, capsules
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.sources import PRESENT
from takosumi.ledger.sources.snapshots import ADOPTABLE, view
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.sources import Source, SourceSnapshot

_MOST_CAPSULES = 20


@dataclass(frozen=True)
class SourceOverview:
    source: Source
    snapshot: SourceSnapshot | None
    is_syncing: bool
    failure: str | None  # of a sync since the snapshot
    capsule_count: int


def _live(source_id: str) -> sa.Select[CapsuleRow]:
    return sa.select(CapsuleRow).where(
        CapsuleRow.source_id == source_id, CapsuleRow.status != "destroyed"
    )


def _snapshots(
    db: Session, source_id: str, window: Window
) -> tuple[list[SourceSnapshot], str | None]:
    mine = SnapshotRow.source_id == source_id
    rows, cursor = page(
        db, SnapshotRow, window, mine, ADOPTABLE, by=SnapshotRow.number, descending=True
    )
    return [view(row) for row in rows], cursor


def _standing(db: Session, source: SourceRow) -> SourceOverview:
    syncs = sa.select(RunRow).filter_by(source_id=source.id, kind="source_sync")
    # Asked first: a sync that ends meanwhile is then seen as one or the other.
    working = db.first(syncs.where(RunRow.stage.in_((Stage.QUEUED, Stage.RUNNING))))
    snapshot = next(iter(_snapshots(db, source.id, Window(1))[0]), None)
    since = snapshot.fetched_at if snapshot else source.created_at
    failures = syncs.where(RunRow.stage == Stage.FAILED, RunRow.updated_at >= since)
    failed = db.first(failures.order_by(RunRow.updated_at.desc()))
    failure = failed.error if failed else None
    count = db.count(_live(source.id))
    return SourceOverview(Source.of(source), snapshot, working is not None, failure, count)


def get(db: Session, caller: Caller, source_id: str) -> SourceOverview:
    return _standing(db, access.load(db, caller, Action.READ, SourceRow, source_id))


def of_workspace(
    db: Session, caller: Caller, workspace_id: str, window: Window
) -> tuple[list[SourceOverview], str | None]:
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, SourceRow, window, SourceRow.workspace_id == workspace_id, PRESENT)
    return [_standing(db, row) for row in rows], cursor


def history(
    db: Session, caller: Caller, source_id: str, window: Window
) -> tuple[list[SourceSnapshot], str | None]:
    """Newest first."""
    access.load(db, caller, Action.READ, SourceRow, source_id)
    return _snapshots(db, source_id, window)


def some_capsules(db: Session, caller: Caller, source_id: str) -> list[Capsule]:
    access.load(db, caller, Action.READ, SourceRow, source_id)
    query = _live(source_id).order_by(CapsuleRow.name, CapsuleRow.id).limit(_MOST_CAPSULES)
    return list(map(capsules.view, db.all(query)))
