"""Resolving a ref to a commit, and storing that commit's files as a SourceSnapshot."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

import sqlalchemy as sa

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.git_url import GitUrl
from takosumi.base.ids import file_digest
from takosumi.base.jobs import fair_queue
from takosumi.ledger import access, activity, capsules, connections, runs, sources
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import results, views
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.documents import SyncOptions
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import HOLDS_FILES, SnapshotRow, SourceRow
from takosumi.runner.git.command import HttpsToken, Remote, SshKey
from takosumi.runner.git.mirror import Mirror
from takosumi.runner.git.snapshot import take_snapshot
from takosumi.runner.tree import Tree
from takosumi.schemas import codec
from takosumi.schemas.runs import SourceSyncRun
from takosumi.schemas.selection import full_name
from takosumi.schemas.sources import SyncIntent, SyncRequest
from takosumi.workflows import run_lifecycle
from takosumi.workflows.run_requests import dispatch
from takosumi.workflows.services import Services
from takosumi.workflows.updates import lanes


def request_sync(
    db: Session, caller: Caller, s: Services, source_id: str, request: SyncRequest
) -> SourceSyncRun:
    action = (
        Action.WRITE
        if request.ref or request.trial
        else access.action_to_plan(db, request.capsule_id)
    )
    source = access.load(db, caller, action, SourceRow, source_id)
    ref, path = source.default_ref, source.default_path
    if request.capsule_id:
        capsule = access.load_within(db, source.workspace_id, CapsuleRow, request.capsule_id)
        if capsule.source_id != source.id:
            raise Invalid(
                f'"{full_name(capsule)}" is not deployed from the Source "{source.name}".'
            )
        ref, path = capsule.lane_ref, capsule.lane_path
    ref = request.ref or ref
    if request.expected_ref not in (None, ref):
        raise Conflict(f'The ref is now "{ref}". Read it again.', reason="source_ref_changed")
    if request.ref or request.capsule_id or request.trial:
        run = start(
            db, s, source, ref, path, request.intent, caller.account_id, trial=request.trial
        )
    else:
        run = start_all(db, s, source, request.intent, caller.account_id)[0]
    return views.sync_view(db, run)


def start_all(
    db: Session, s: Services, source: SourceRow, intent: SyncIntent, actor: str
) -> list[RunRow]:
    """The default lane's Run is the first in the list, and the last to end."""
    default = source.default_ref, source.default_path
    followers = capsules.live(db, CapsuleRow.source_id == source.id)
    others = sorted({(capsule.lane_ref, capsule.lane_path) for capsule in followers} - {default})
    started = [start(db, s, source, *lane, intent, actor) for lane in others]
    return [start(db, s, source, *default, intent, actor, last=bool(others)), *started]


def start(
    db: Session,
    s: Services,
    source: SourceRow,
    ref: str,
    path: str,
    intent: SyncIntent,
    actor: str,
    *,
    last: bool = False,
    trial: Literal[True] | None = None,
) -> RunRow:
    """A sync that has not begun is shared. One that has may already have missed a push."""
    sources.require_enabled(db.get(SourceRow, source.id, lock=True))
    options = SyncOptions(path=path, intent=intent, trial=trial)
    waiting = sa.select(RunRow).filter_by(
        source_id=source.id, stage=Stage.QUEUED, kind="source_sync"
    )
    for run in db.all(
        waiting.filter_by(id=fair_queue.last_subject(db, source.id)) if last else waiting
    ):
        if (run.ref, run.options) == (ref, options):
            return run
    run = runs.create(
        db, "source_sync", source.workspace_id, actor, options, source_id=source.id, ref=ref
    )
    dispatch.enqueue(db, s.jobs, s.settings, run)
    return run


def git_credential(connection: ConnectionRow, secrets: connections.Secrets) -> HttpsToken | SshKey:
    (secret,) = secrets.values.values()
    settings = connections.hints_of(connection).provider_settings or {}
    if connection.kind == "source_git_ssh_key":
        return SshKey(secret, settings["knownHostsEntry"])
    return HttpsToken(settings.get("username", "x-access-token"), secret.strip())


def remote_of(db: Session, s: Services, source: SourceRow) -> Remote:
    credential = None
    if source.auth_connection_id:
        connection = connections.usable(db, source.workspace_id, source.auth_connection_id)
        credential = git_credential(connection, connections.secrets_of(s.vault, connection))
    guard = sources.guard_for(s.settings, source.by_operator)
    return Remote(GitUrl.parse(source.url), guard, credential)


def mirror_named(s: Services, name: str) -> Mirror:
    return Mirror(s.settings.cache_dir / "git" / name, s.settings.scratch_dir, s.settings.limits)


def run_sync(s: Services, run_id: str) -> None:
    with s.database.write() as db:
        run = run_lifecycle.claim(s, db, run_id)
    if run is None:
        return
    with s.database.read() as db:
        source = db.get(SourceRow, run.source_id)
        remote = remote_of(db, s, source)
    mirror, options = mirror_named(s, source.id), runs.options_of(run, SyncOptions)
    with mirror.locked():
        commit = mirror.fetch(remote, run.ref or "HEAD", run_lifecycle.CancelWatch(s, run.id))
        content = content_of(s, mirror, source, commit, options.path)
    with ThreadPoolExecutor(1, "scan-ahead") as beside:
        is_for_a_plan = options.intent == "manual_plan" and not options.trial
        scan = beside.submit(lanes.scan_ahead, s, run, content) if is_for_a_plan else None
        _record(s, run, source, content, is_trial=bool(options.trial))
    if scan:
        with suppress(*run_lifecycle.EXPECTED):  # the plan will report it
            scan.result()


def _record(
    s: Services, run: RunRow, source: SourceRow, content: snapshots.Content, *, is_trial: bool
) -> None:
    compared, commit = {} if is_trial else lanes.compare(s, run, content), content.resolved_commit
    with s.database.write() as db:
        run = run_lifecycle.require_claimed(s, db, run.id)
        if not is_trial:
            lanes.record_head(db, run, content, compared)
        results.finish_sync(db, run, snapshots.add(db, source, run, content, is_trial=is_trial))
        dispatch.enqueue_base_checks(db, s.jobs, run, commit)
        activity.record(db, run.created_by, "source.synced", source, run.id, commit=commit)


def content_of(
    s: Services, mirror: Mirror, source: SourceRow, commit: str, path: str
) -> snapshots.Content:
    """The snapshot is whole in blob storage, so it outlives a force-push and the mirror."""
    same = sa.select(SnapshotRow).where(
        SnapshotRow.source_id == source.id,
        SnapshotRow.resolved_commit == commit,
        SnapshotRow.path == path,
        HOLDS_FILES,
    )
    with s.database.read() as db:
        earlier = db.first(same.order_by(SnapshotRow.number.desc()))
    if earlier and _is_whole(s, earlier):
        return snapshots.Content.of(earlier, shared_refs=[earlier.archive_ref, earlier.tree_ref])
    with files.scratch(s.settings.scratch_dir) as folder:
        archive = folder / "snapshot.tar"
        tree = take_snapshot(mirror, commit, path, archive)
        return store(s, source, archive, tree, commit, mirror.subject(commit))


def _is_whole(s: Services, snapshot: SnapshotRow) -> bool:
    """A database that was restored alone can name blobs that have been deleted since."""
    return s.blobs.has(snapshot.archive_ref) and s.blobs.has(snapshot.tree_ref)


def store(
    s: Services, source: SourceRow, archive: Path, tree: Tree, commit: str | None, subject: str
) -> snapshots.Content:
    """Only what the Workspace has not stored yet. Without a commit, the content names it."""
    archive_digest, index = file_digest(archive), codec.dumps(tree)
    with s.database.read() as db:
        equal = snapshots.with_archive(db, source, archive_digest)
    archive_ref = tree_ref = None
    if equal and _is_whole(s, equal):
        archive_ref = equal.archive_ref
        # The index also holds the path, and the manifest from outside it.
        tree_ref = equal.tree_ref if s.blobs.read(equal.tree_ref) == index else None
    return snapshots.Content(
        path=tree.root,
        resolved_commit=commit or archive_digest[7:47],
        commit_subject=subject,
        archive_ref=archive_ref or s.blobs.put("snapshots", archive),
        archive_digest=archive_digest,
        archive_size_bytes=archive.stat().st_size,
        tree_ref=tree_ref or s.blobs.put("snapshots", index),
        repository_manifest=tree.manifest.summary,
        shared_refs=[ref for ref in (archive_ref, tree_ref) if ref],
    )


def add_for_trial(
    db: Session, source: SourceRow, actor: str, ref: str, content: snapshots.Content
) -> SnapshotRow:
    """Files that were got some other way than by a sync's job."""
    options = SyncOptions(path=content.path, intent="manual_plan", trial=True)
    run = runs.create(
        db, "source_sync", source.workspace_id, actor, options, source_id=source.id, ref=ref
    )
    snapshot = snapshots.add(db, source, run, content, is_trial=True)
    results.finish_sync(db, runs.move(db, run, Stage.RUNNING), snapshot)
    return snapshot
