"""A Capsule is stale while its lane, or a Dependency, offers something that it has not applied."""

from takosumi.base.database import Session
from takosumi.ledger import activity
from takosumi.ledger.capsules import status
from takosumi.ledger.dependencies import pins
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow


def _content(snapshot: SnapshotRow) -> tuple[str, object]:
    """The manifest lies at the repository's top, which may be outside the archive."""
    return snapshot.archive_digest, snapshot.repository_manifest.digest


def is_behind_lane(db: Session, capsule: CapsuleRow) -> bool:
    """By content: a commit that changes only other folders changes nothing for it."""
    revision = capsule.adopted_source_revision
    adopted = db.get(SnapshotRow, revision.source_snapshot_id) if revision else None
    latest = snapshots.latest(db, capsule.source_id, capsule.lane_ref, capsule.lane_path)
    return bool(adopted and latest and _content(adopted) != _content(latest))


def refresh(db: Session, capsule_id: str, run_id: str | None = None) -> CapsuleRow:
    capsule = db.get(CapsuleRow, capsule_id, lock=True)
    if capsule.status not in status.DEPLOYED:
        return capsule
    applied = db.find(RunRow, capsule.applied_run_id)
    behind = is_behind_lane(db, capsule)
    is_stale = behind or (applied and pins.why_outdated(db, applied))
    after = status.apply_event(db, capsule.id, "fell_behind" if is_stale else "caught_up")
    if after.status != capsule.status:
        cause = "source" if behind else "dependency" if is_stale else None
        activity.record(db, None, f"capsule.{after.status}", capsule, run_id, cause=cause)
    return after
