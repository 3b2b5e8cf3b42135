"""Whether a SourceSnapshot still has its files. `maintenance.old_snapshots` says when they go."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.ledger import discards
from takosumi.ledger.tables.sources import SnapshotRow


def require(snapshot: SnapshotRow) -> SnapshotRow:
    if snapshot.files_removed:
        again = "Start the trial again." if snapshot.is_trial else "Fetch the commit again."
        raise Conflict(
            f"The files of commit {snapshot.resolved_commit[:10]} were removed because of their "
            f"age. {again}",
            reason="snapshot_removed",
        )
    return snapshot


def take_up(db: Session, snapshot_id: str) -> None:
    """For a transaction that makes something need it. Retention waits, and then sees that need."""
    query = sa.select(SnapshotRow).filter_by(id=snapshot_id).with_for_update(read=True)
    if (snapshot := db.first(query)) is None:
        raise NotFound(f"There is no SourceSnapshot {snapshot_id}.")
    require(snapshot)


def keep(db: Session, ids: Collection[str], until: datetime | None) -> None:
    """None is for good."""
    db.update_where(SnapshotRow, SnapshotRow.id.in_(ids), recheck_at=until)


def remove(db: Session, rows: list[SnapshotRow]) -> None:
    """Their blobs are only listed as discarded. Another snapshot may share them."""
    those = SnapshotRow.id.in_([row.id for row in rows])
    db.update_where(SnapshotRow, those, recheck_at=None, files_removed=True)
    discards.add(db, *{ref for row in rows for ref in (row.archive_ref, row.tree_ref)})
