"""What a sync means for the Capsules that follow its lane."""

from dataclasses import dataclass

from takosumi.base.database import Session
from takosumi.ledger import capsules, runs
from takosumi.ledger.capsules import following
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.sources import snapshots
from takosumi.ledger.sources.snapshots import Content, content_id
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, HeadOrigin
from takosumi.ledger.tables.documents import SyncOptions
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.workflows.affected import Comparison
from takosumi.workflows.reconciler import auto_update, standing
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_RECENT_RUNS = 5


@dataclass(frozen=True)
class Compared:
    config_id: str  # what it was worked out for
    same_code: list[str]


def _followers(db: Session, run: RunRow) -> list[CapsuleRow]:
    path = runs.options_of(run, SyncOptions).path
    lane = CapsuleRow.lane_ref == run.ref, CapsuleRow.lane_path == path
    return capsules.live(db, CapsuleRow.source_id == run.source_id, *lane)


def _in_use(db: Session, capsule: CapsuleRow) -> set[str]:
    """The contents that the reconciler may yet ask about."""
    found = runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE)
    found += runs.latest_plans(db, capsule.id, _RECENT_RUNS)
    ids = {run.source_snapshot_id for run in found if run.source_snapshot_id}
    return {content_id(db.get(SnapshotRow, id)) for id in ids}


def compare(s: Services, run: RunRow, new: Content) -> dict[str, Compared]:
    """For each follower, the contents that are alike to the new one. It reads files, so is slow."""
    with s.database.read() as db:
        followers = [row for row in _followers(db, run) if content_id(new) not in row.same_code]
        previous = snapshots.latest(db, run.source_id or "", run.ref or "", new.path)
    if not followers:
        return {}
    with SnapshotReader(s, new, run.workspace_id) as reader:
        comparison = Comparison(s, reader)
        return {row.id: _compare_for(s, row, comparison, previous, new) for row in followers}


def _compare_for(
    s: Services,
    capsule: CapsuleRow,
    comparison: Comparison,
    previous: SnapshotRow | None,
    new: Content,
) -> Compared:
    with s.database.read() as db:
        config = db.get(ConfigRow, capsule.install_config_id)
        adopted, in_use = snapshots.adopted(db, capsule), _in_use(db, capsule)
    known = (
        {*capsule.same_code} if previous and content_id(previous) in capsule.same_code else set()
    )
    alike, is_unmoved = {content_id(new)}, False
    if previous and (is_unmoved := not comparison.affects(config, previous)):
        kept = {*in_use, *map(content_id, filter(None, [adopted]))}
        alike |= {content_id(previous)} | (known & kept)
    # If `known` and this commit are alike, what was unlike the one is unlike the other.
    is_settled = adopted and (content_id(adopted) in known | alike or (known and is_unmoved))
    if adopted and not is_settled and not comparison.affects(config, adopted):
        alike.add(content_id(adopted))  # a revert, or the first look since much has changed
    return Compared(config.id, sorted(alike))


def record_head(
    db: Session, run: RunRow, new: Content, compared: dict[str, Compared]
) -> list[CapsuleRow]:
    """Before the snapshot is added. Returns the followers that it affects."""
    previous = snapshots.latest(db, run.source_id or "", run.ref or "", new.path)
    is_observed = runs.options_of(run, SyncOptions).intent == "observe"
    affected = []
    for follower in _followers(db, run):
        capsule = db.get(CapsuleRow, follower.id, lock=True)
        same_code = capsule.same_code
        if (found := compared.get(capsule.id)) and _holds(db, found, capsule):
            same_code = found.same_code
        both = {content_id(new), content_id(previous or new)}
        is_news = len(both) > 1 and not both.issubset(same_code)
        origin = "observed" if is_observed else _origin_by_hand(db, capsule, is_news)
        following.record_sync(db, capsule, origin, same_code)
        affected += [capsule] if is_news else []
    return affected


def _holds(db: Session, found: Compared, capsule: CapsuleRow) -> bool:
    """The configuration may have changed while the files were read."""
    ids = {found.config_id, capsule.install_config_id}
    first, *rest = (db.get(ConfigRow, id).settings.reads for id in ids)
    return all(other == first for other in rest)


def _origin_by_hand(db: Session, capsule: CapsuleRow, is_news: bool) -> HeadOrigin:
    """Such a sync starts no auto-update. One that is already owed goes on, to the newer commit."""
    if capsule.head_origin != "observed":
        return "fetched"
    is_owed = (
        is_news and auto_update.is_on(capsule) and auto_update.is_owed(standing.read(db, capsule))
    )
    return "observed" if is_owed or not is_news else "fetched"


def record_failure(db: Session, run: RunRow) -> None:
    for follower in [] if runs.options_of(run, SyncOptions).trial else _followers(db, run):
        following.record_failed_sync(db, db.get(CapsuleRow, follower.id, lock=True), run.id)
