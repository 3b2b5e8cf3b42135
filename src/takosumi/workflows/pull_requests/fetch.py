"""The job that merges a pull request's commit with its base, and finds what that touches."""

from dataclasses import dataclass, field
from posixpath import basename, dirname

import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Refusal
from takosumi.base.retry import safe_summary
from takosumi.integrations.forges import FORGES
from takosumi.ledger import pull_requests, runs
from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.runner.git.mirror import Merge, Mirror
from takosumi.runner.masking import Masker
from takosumi.runner.tree import is_configuration
from takosumi.schemas.common import Diagnostic
from takosumi.workflows.pull_requests import lifecycle, links, plans
from takosumi.workflows.pull_requests.change import Change
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader
from takosumi.workflows.updates import sync

log = structlog.get_logger()
_FETCHES, _MOST = 5, 100
_FIXTURES = {"fixtures", "testdata"}  # these may be invalid on purpose


def mirror_of(s: Services, source_id: str) -> Mirror:
    """A mirror of its own: no sync waits for it, or can be handed a stranger's commit from it."""
    return sync.mirror_named(s, f"{source_id}-pulls")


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
    if (entry := row.queue_entry) and entry.commit == row.queue_commit:
        ref = entry.ref
    mirror, commit = mirror_of(s, source.id), row.queue_commit or row.head_commit
    try:
        with mirror.locked():
            merge = mirror.merge(remote, ref, commit or "", row.base_ref or "")
    except Failure as failure:
        return _fetch_failed(s, row, failure)
    found, errors = _Found(), []
    paths = {source.default_path, *(capsule.lane_path for capsule in tracking)}
    for path in [] if merge.conflicts else sorted(paths):
        lane = {c.id: configs[c.id] for c in tracking if c.lane_path == path}
        try:
            _look(s, mirror, source, ref, path, lane, merge, found)
        except Failure as failure:  # the Capsules of other paths can still be planned
            errors += [str(failure)] if lane else []
    with s.database.write() as db:
        if _is_current(db, row):
            row = pull_requests.mark_started(
                db,
                row,
                plans.in_order(db, tracking, found.snapshots, found.touched),
                base_commit=merge.base,
                is_behind=merge.is_behind,
                conflicts=merge.conflicts[:_MOST],
                scan_errors=found.scan_errors[:_MOST],
                error="\n".join(errors) or None,
            )
            plans.advance(db, s, row)
            dispatch.enqueue_publish(db, s.jobs, row)
    return None


def _is_current(db: Session, seen: PullRequestRow) -> bool:
    row = db.get(PullRequestRow, seen.id, lock=True)
    return (row.stage, row.round) == ("preparing", seen.round)


@dataclass
class _Found:
    snapshots: dict[str, SnapshotRow] = field(default_factory=dict)  # by path
    touched: set[str] = field(default_factory=set)
    invalid: dict[str, list[Diagnostic]] = field(default_factory=dict)  # by folder, from the top
    planned: set[str] = field(default_factory=set)  # folders whose errors a plan will show

    @property
    def scan_errors(self) -> list[Diagnostic]:
        return [
            it for name in sorted(self.invalid.keys() - self.planned) for it in self.invalid[name]
        ]


def _look(
    s: Services,
    mirror: Mirror,
    source: SourceRow,
    ref: str,
    path: str,
    lane: dict[str, ConfigRow],
    merge: Merge,
    found: _Found,
) -> None:
    """Adds those of one path's Capsules that the change can affect, and its modules' errors."""
    change = Change(path, merge.paths)
    prefix, changed = change.prefix, change.files
    if change.is_empty:
        return
    with mirror.locked():
        content = sync.content_of(s, mirror, source, merge.commit, path)
    with s.database.write() as db:
        snapshot = found.snapshots[path] = sync.add_for_trial(db, source, runs.SYSTEM, ref, content)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        for id, config in lane.items():
            if change.affects(s, reader, config):
                found.touched.add(id)
                found.planned.add(prefix + config.settings.module_path)
        code = {dirname(name) or "." for name in changed if is_configuration(basename(name))}
        folders = sorted(
            f for f in code & reader.tree.modules.keys() if prefix + f not in found.planned
        )
        folders = [folder for folder in folders if _FIXTURES.isdisjoint(folder.split("/"))]
        for folder, scan in zip(folders, reader.scan(folders), strict=True):
            found.invalid[prefix + folder] = [
                Masker().diagnostic(it).model_copy(update={"path": prefix + (it.path or folder)})
                for it in scan.diagnostics
                if it.code == "opentofu_configuration_invalid"
            ]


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
            dispatch.enqueue_publish(db, s.jobs, seen)


def give_up(s: Services, id: str, error: Exception) -> None:
    message = str(error)
    if not isinstance(error, Refusal | Failure):
        log.exception("A job failed", pull_request=id)
        message = f"The server failed ({safe_summary(error)}). Its log has more on {id}."
    with s.database.write() as db:
        if (row := db.get(PullRequestRow, id, lock=True)).stage == "preparing":
            pull_requests.mark_failed(db, row, message)
            dispatch.enqueue_publish(db, s.jobs, row)
