"""The job that fetches a pull request's commit, and starts a Run for each Capsule it touches."""

import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Refusal
from takosumi.base.retry import safe_summary
from takosumi.integrations.forges import FORGES
from takosumi.ledger import capsules, pull_requests, runs
from takosumi.ledger.runs import results
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import SyncOptions
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.runner.git.mirror import Changes, Mirror
from takosumi.schemas.manifest import MANIFEST
from takosumi.schemas.runs import PullRequestRef
from takosumi.workflows.affected import is_affected
from takosumi.workflows.pull_requests import lifecycle, links
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader
from takosumi.workflows.updates import sync

log = structlog.get_logger()
_FETCHES = 5


def fetch_and_plan(s: Services, id: str) -> None:
    with s.database.read() as db:
        row = db.get(PullRequestRow, id)
        if row.stage != "preparing":
            return None
        ref = FORGES[links.require(db, row.source_id).forge].head_ref.format(row.number)
        source = db.get(SourceRow, row.source_id)
        remote = sync.remote_of(db, s, source)
        tracking = lifecycle.tracking_capsules(
            db, source.id, row.base_ref or "", row.is_base_default
        )
        configs = {row.id: db.get(ConfigRow, row.install_config_id) for row in tracking}
    # A mirror of its own: no sync waits for it, or can be handed a stranger's commit from it.
    mirror, commit = sync.mirror_named(s, f"{source.id}-pulls"), row.head_commit or ""
    try:
        with mirror.locked():
            changes = mirror.changes(remote, ref, commit, row.base_ref or "")
    except Failure as failure:
        return _fetch_failed(s, row, failure)
    touched, errors = dict[str, SnapshotRow](), []
    for path in sorted({capsule.lane_path for capsule in tracking}):
        lane = {c.id: configs[c.id] for c in tracking if c.lane_path == path}
        try:
            touched |= _touched(s, mirror, row, source, ref, path, lane, changes)
        except Failure as failure:  # the Capsules of other paths can still be planned
            errors.append(str(failure))
    with s.database.write() as db:
        if _is_current(db, row):
            run_ids, error = _start(db, s, row, touched), "\n".join(errors) or None
            pull_requests.mark_started(db, row, run_ids, is_behind=changes.is_behind, error=error)
            lifecycle.enqueue_publish(db, s, row)
    return None


def _is_current(db: Session, seen: PullRequestRow) -> bool:
    row = db.get(PullRequestRow, seen.id, lock=True)
    return (row.stage, row.round) == ("preparing", seen.round)


def _touched(
    s: Services,
    mirror: Mirror,
    row: PullRequestRow,
    source: SourceRow,
    ref: str,
    path: str,
    lane: dict[str, ConfigRow],
    changes: Changes,
) -> dict[str, SnapshotRow]:
    """The snapshot to plan, for those of one path's Capsules that the change can affect."""
    prefix, commit = "" if path == "." else f"{path}/", row.head_commit or ""
    changed = [name.removeprefix(prefix) for name in changes.paths if name.startswith(prefix)]
    has_manifest = MANIFEST in changes.paths
    # The path has become a link, or the rules for checking it out have changed.
    above = {name.removesuffix(".gitattributes").rstrip("/") for name in changes.paths}
    is_moved = bool(prefix) and any(prefix.startswith(f"{name}/".lstrip("/")) for name in above)
    if not (changed or has_manifest or is_moved):
        return {}
    with mirror.locked():
        content = sync.content_of(s, mirror, source, commit, path)
    with s.database.write() as db:
        options = SyncOptions(path=path, intent="manual_plan")
        run = runs.create(
            db,
            "source_sync",
            source.workspace_id,
            runs.SYSTEM,
            options,
            source_id=source.id,
            ref=ref,
        )
        snapshot = snapshots.add(db, source, run, content, pull_request_id=row.id)
        results.finish_sync(db, runs.move(db, run, Stage.RUNNING), snapshot)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        return {
            id: snapshot
            for id, config in lane.items()
            if is_moved or is_affected(s, reader, config, changed, manifest=has_manifest)
        }


def _start(
    db: Session, s: Services, row: PullRequestRow, touched: dict[str, SnapshotRow]
) -> list[str]:
    """What would refuse a plan fails its Run instead, so that the pull request shows it."""
    about, actor = PullRequestRef.of(row), row.go_ahead_by or runs.SYSTEM
    started = []
    for found in capsules.live(db, CapsuleRow.id.in_(touched)):
        capsule, snapshot = db.get(CapsuleRow, found.id, lock=True), touched[found.id]
        run = plan.enqueue(
            db, s, capsule, actor, snapshot, kind="pull_request_plan", pull_request=about
        )
        started.append(run.id)
    return started


def _fetch_failed(s: Services, seen: PullRequestRow, failure: Failure) -> None:
    """A forge moves the pull request's ref a moment after it tells of the push."""
    with s.database.write() as db:
        if not _is_current(db, seen):
            return
        if failure.code == "source_sync_failed" and (tries := seen.failed_fetches + 1) < _FETCHES:
            row = pull_requests.recheck(db, seen, failed_fetches=tries)
            lifecycle.enqueue_refresh(db, s, row, 3**tries / 3)
        else:
            pull_requests.mark_failed(db, seen, str(failure))
            lifecycle.enqueue_publish(db, s, seen)


def give_up(s: Services, id: str, error: Exception) -> None:
    message = str(error)
    if not isinstance(error, Refusal | Failure):
        log.exception("A job failed", pull_request=id)
        message = f"The server failed ({safe_summary(error)}). Its log has more on {id}."
    with s.database.write() as db:
        if (row := db.get(PullRequestRow, id, lock=True)).stage == "preparing":
            pull_requests.mark_failed(db, row, message)
            lifecycle.enqueue_publish(db, s, row)
