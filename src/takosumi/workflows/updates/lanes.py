"""What a sync means for the Capsules that follow its lane."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from takosumi.base.database import Session
from takosumi.ledger import capsules, pull_requests, runs
from takosumi.ledger.capsules import following
from takosumi.ledger.runs import kinds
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
_UNENDED = RunRow.stage.in_(WORKING | REVIEWABLE)


@dataclass(frozen=True)
class Compared:
    config_id: str  # what it was worked out for
    same_code: list[str]


def _on_lane(run: RunRow) -> sa.ColumnElement[bool]:
    return sa.and_(
        CapsuleRow.source_id == run.source_id,
        CapsuleRow.lane_ref == run.ref,
        CapsuleRow.lane_path == runs.options_of(run, SyncOptions).path,
        CapsuleRow.status != "destroyed",
    )


def _snapshots(db: Session, ids: Iterable[str | None]) -> dict[str, SnapshotRow]:
    query = sa.select(SnapshotRow).where(SnapshotRow.id.in_(set(ids)))
    return {row.id: row for row in db.all(query)}


def _in_use(db: Session, run: RunRow) -> dict[str, set[str]]:
    """By follower, the contents that the reconciler may yet ask about."""
    plan = aliased(RunRow)
    recent = sa.select(plan.number).where(
        plan.capsule_id == CapsuleRow.id, plan.kind.in_(kinds.DEPLOYING)
    )
    oldest = recent.order_by(plan.number.desc()).offset(_RECENT_RUNS - 1).limit(1)
    is_recent = RunRow.number >= sa.func.coalesce(oldest.scalar_subquery(), 0)
    its = sa.select(CapsuleRow.id, RunRow.source_snapshot_id).where(
        _on_lane(run), RunRow.capsule_id == CapsuleRow.id, RunRow.source_snapshot_id.is_not(None)
    )
    pairs = [
        *db.execute(its.where(_UNENDED, RunRow.kind.not_in(kinds.TRIALS))),
        *db.execute(its.where(is_recent, RunRow.kind.in_(kinds.DEPLOYING))),
    ]
    rows, found = _snapshots(db, (id for _, id in pairs)), defaultdict[str, set[str]](set)
    for capsule_id, snapshot_id in pairs:
        found[capsule_id].add(content_id(rows[snapshot_id]))
    return found


def scan_ahead(s: Services, run: RunRow, new: Content) -> None:
    """If the module of one follower is new, its plan is about to be asked for."""
    followed = sa.select(CapsuleRow.install_config_id).where(_on_lane(run))
    with s.database.read() as db:
        configs = db.all(sa.select(ConfigRow).where(ConfigRow.id.in_(followed)))
    with SnapshotReader(s, new, run.workspace_id) as reader:
        unknown = reader.recall(config.settings.module_path for config in configs)
        if len(unknown) == 1:
            reader.graph(*unknown.values())


def compare(s: Services, run: RunRow, new: Content) -> dict[str, Compared]:
    """For each follower, the contents that are alike to the new one. It reads files, so is slow.

    A lane may have hundreds of followers, so no query is made for each.
    """
    with s.database.read() as db:
        new_id = content_id(new)
        followers = [row for row in capsules.live(db, _on_lane(run)) if new_id not in row.same_code]
        if not followers:
            return {}
        previous = snapshots.latest(db, run.source_id or "", run.ref or "", new.path)
        chosen = ConfigRow.id.in_([row.install_config_id for row in followers])
        configs = {row.id: row for row in db.all(sa.select(ConfigRow).where(chosen))}
        taken = {
            row.id: row.adopted_source_revision.source_snapshot_id
            for row in followers
            if row.adopted_source_revision
        }
        adopted, in_use = _snapshots(db, taken.values()), _in_use(db, run)
    with SnapshotReader(s, new, run.workspace_id) as reader:
        reader.recall(config.settings.module_path for config in configs.values())
        comparison = Comparison(s, reader)
        return {
            row.id: _compare_for(
                row,
                configs[row.install_config_id],
                adopted.get(taken.get(row.id, "")),
                in_use[row.id],
                comparison,
                previous,
                new,
            )
            for row in followers
        }


def _compare_for(
    capsule: CapsuleRow,
    config: ConfigRow,
    adopted: SnapshotRow | None,
    in_use: set[str],
    comparison: Comparison,
    previous: SnapshotRow | None,
    new: Content,
) -> Compared:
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


def record_head(db: Session, run: RunRow, new: Content, compared: dict[str, Compared]) -> None:
    """Before the snapshot is added."""
    previous = snapshots.latest(db, run.source_id or "", run.ref or "", new.path)
    is_observed = runs.options_of(run, SyncOptions).intent == "observe"
    new_id, both = content_id(new), {content_id(new), content_id(previous or new)}
    query = sa.select(CapsuleRow).where(_on_lane(run)).order_by(CapsuleRow.id)
    followers = db.all(query.with_for_update(key_share=True))
    at_rest = _at_rest(db, run, followers)
    found_alike = defaultdict[tuple[HeadOrigin, tuple[str, ...]], list[str]](list)
    for capsule in followers:
        same_code = capsule.same_code
        if (found := compared.get(capsule.id)) and _holds(db, found, capsule):
            same_code = found.same_code
        is_news = len(both) > 1 and not both.issubset(same_code)
        origin = "observed" if is_observed else _origin_by_hand(db, capsule, is_news)
        found_alike[origin, tuple(same_code)].append(capsule.id)
        applied = at_rest.get(capsule.id)
        if is_news or not (applied == new_id or {applied, new_id}.issubset(same_code)):
            db.changed.add(capsule.id)
    for (origin, alike), ids in found_alike.items():
        following.record_sync(db, ids, origin, list(alike))


def _at_rest(db: Session, run: RunRow, followers: list[CapsuleRow]) -> dict[str, str]:
    """The applied content of those for which nothing follows from a head that is alike to it."""
    ids = {
        row.id
        for row in followers
        if row.status == "active"
        and not (row.condition or row.run_group_id or row.failed_sync_run_id)
    }
    for pull in pull_requests.reporting(db, run.source_id or ""):
        ids -= {*pull.followed}  # once it is merged, its comment tells when they have the merge
    is_busy = sa.exists().where(RunRow.capsule_id == CapsuleRow.id, _UNENDED)
    last = aliased(RunRow)
    query = sa.select(CapsuleRow.id, last.source_snapshot_id).where(
        CapsuleRow.id.in_(ids), last.id == CapsuleRow.applied_run_id, ~is_busy
    )
    pairs = db.execute(query).all()
    rows = _snapshots(db, (id for _, id in pairs))
    return {capsule_id: content_id(rows[id]) for capsule_id, id in pairs}


def _holds(db: Session, found: Compared, capsule: CapsuleRow) -> bool:
    """The configuration may have changed while the files were read."""
    if found.config_id == capsule.install_config_id:
        return True
    then, now = (db.get(ConfigRow, id) for id in (found.config_id, capsule.install_config_id))
    return then.settings.reads == now.settings.reads


def _origin_by_hand(db: Session, capsule: CapsuleRow, is_news: bool) -> HeadOrigin:
    """Such a sync starts no auto-update. One that is already owed goes on, to the newer commit."""
    if capsule.head_origin != "observed":
        return "fetched"
    is_owed = (
        is_news and auto_update.is_on(capsule) and auto_update.is_owed(standing.read(db, capsule))
    )
    return "observed" if is_owed or not is_news else "fetched"


def record_failure(db: Session, run: RunRow) -> None:
    is_trial = runs.options_of(run, SyncOptions).trial
    for follower in [] if is_trial else capsules.live(db, _on_lane(run)):
        following.record_failed_sync(db, db.get(CapsuleRow, follower.id, lock=True), run.id)
