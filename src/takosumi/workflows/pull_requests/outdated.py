"""The job that plans a pull request again if its base branch or its Capsules have moved on.

New plans have no approvals, so those that would come out the same are kept.
"""

from contextlib import ExitStack

import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Refusal
from takosumi.base.retry import safe_summary
from takosumi.integrations.forges import FORGES
from takosumi.ledger import pull_requests
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.runner.git.mirror import Merge
from takosumi.workflows.pull_requests import fetch, lifecycle, links
from takosumi.workflows.pull_requests.change import Change
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader
from takosumi.workflows.updates import sync

log = structlog.get_logger()


def check(s: Services, id: str) -> None:
    with s.database.read() as db:
        row = db.get(PullRequestRow, id)
        if row.stage != "started":
            return
        is_outdated = any(
            pull_requests.is_overtaken(db, run) for run in pull_requests.plans_of(db, row)
        )
    if not is_outdated and (row.queue_commit or not row.base_commit):
        return  # a merge queue follows the base branch itself
    merge = None if is_outdated else _merge_if_alike(s, row)
    with s.database.write() as db:
        now = db.get(PullRequestRow, id, lock=True)
        if merge and (now.stage, now.round) == ("started", row.round):
            pull_requests.keep_for_base(db, now, merge.base, is_behind=merge.is_behind)
        elif now.round == row.round:
            _plan_again(db, s, now)


def _plan_again(db: Session, s: Services, row: PullRequestRow) -> None:
    """The forge is asked first: what moved the base branch may be this very pull request."""
    if row.stage == "started":
        lifecycle.enqueue_refresh(db, s, pull_requests.mark_outdated(db, row))


def _merge_if_alike(s: Services, row: PullRequestRow) -> Merge | None:
    """The merge with the base branch as it is now, unless that may be planned differently."""
    with s.database.read() as db:
        ref = FORGES[links.require(db, row.source_id).forge].head_ref.format(row.number)
        remote = sync.remote_of(db, s, db.get(SourceRow, row.source_id))
    mirror, before = fetch.mirror_of(s, row.source_id), row.base_commit or ""
    with mirror.locked():
        merge = mirror.merge(remote, ref, row.head_commit or "", row.base_ref or "")
        if merge.base == before:
            return merge
        if row.error or row.scan_errors or not mirror.has(before):
            return None
        moved = mirror.changed(before, merge.base)
    if row.conflicts or merge.conflicts:
        return merge if merge.conflicts == row.conflicts else None
    return None if _affects_any(s, row, moved, merge) else merge


def _affects_any(s: Services, row: PullRequestRow, moved: set[str], merge: Merge) -> bool:
    """A Capsule that it planned may read what has moved, and any other may now read its files."""
    with s.database.read() as db:
        planned = {it.capsule_id: it.snapshot_id for it in row.pending} | {
            run.capsule_id or "": run.source_snapshot_id or ""
            for run in pull_requests.plans_of(db, row)
        }
        branch, questions = row.base_ref or "", []
        for it in lifecycle.tracking_capsules(db, row.source_id, branch, row.is_base_default):
            snapshot = db.find(SnapshotRow, planned.get(it.id)) or snapshots.head(db, it)
            names = moved if it.id in planned else merge.paths
            if snapshot and it.id not in planned and snapshot.resolved_commit != merge.base:
                names = names | moved  # its lane is not fetched yet, so it may read more by now
            config = db.get(ConfigRow, it.install_config_id)
            questions.append((snapshot, config, Change(it.lane_path, names)))
    with ExitStack() as stack:
        readers: dict[str, SnapshotReader] = {}
        for snapshot, config, change in questions:
            if snapshot is None:
                return True
            if snapshot.id not in readers:
                reader = SnapshotReader(s, snapshot, row.workspace_id)
                readers[snapshot.id] = stack.enter_context(reader)
            if change.affects(s, readers[snapshot.id], config):
                return True
    return False


def give_up(s: Services, id: str, error: Exception) -> None:
    """In doubt it is planned again, which also reports what is wrong."""
    if not isinstance(error, Refusal | Failure):
        log.error("A job failed", pull_request=id, error=safe_summary(error))
    with s.database.write() as db:
        _plan_again(db, s, db.get(PullRequestRow, id, lock=True))
