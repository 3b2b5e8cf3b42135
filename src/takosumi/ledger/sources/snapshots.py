"""SourceSnapshots, and the compatibility reports made from them."""

from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.base.ids import digest, new_id
from takosumi.base.paging import Window, page
from takosumi.ledger import access, discards
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import HOLDS_FILES, ReportRow, ScanRow, SnapshotRow, SourceRow
from takosumi.schemas.capsules import SourceRevision
from takosumi.schemas.common import Wire
from takosumi.schemas.modules import CompatibilityFacts, CompatibilityReport
from takosumi.schemas.proposals import ManifestStatus
from takosumi.schemas.sources import SnapshotPage, SourceSnapshot

ADOPTABLE = ~SnapshotRow.is_trial


class Content(Wire):
    """One folder of one commit, in blob storage."""

    path: str
    resolved_commit: str
    commit_subject: str
    archive_ref: str
    archive_digest: str
    archive_size_bytes: int
    tree_ref: str
    repository_manifest: ManifestStatus
    shared_refs: list[str] = []  # those of its blobs that an earlier snapshot stored


def add(
    db: Session,
    source: SourceRow,
    run: RunRow,
    content: Content,
    *,
    is_trial: bool = False,
) -> SnapshotRow:
    """A Source's syncs run one at a time, so a lane's numbers never tie."""
    for ref in content.shared_refs:
        discards.require_kept(db, ref)
    last = sa.select(sa.func.max(SnapshotRow.number)).filter_by(source_id=source.id)
    return db.insert(
        SnapshotRow,
        id=new_id("snap"),
        workspace_id=source.workspace_id,
        source_id=source.id,
        number=(db.execute(last).scalar() or 0) + 1,
        url=source.url,
        ref=run.ref or "",
        path=content.path,
        resolved_commit=content.resolved_commit,
        commit_subject=content.commit_subject,
        archive_ref=content.archive_ref,
        archive_digest=content.archive_digest,
        archive_size_bytes=content.archive_size_bytes,
        tree_ref=content.tree_ref,
        repository_manifest=content.repository_manifest,
        is_private=source.auth_connection_id is not None,
        fetched_by_run_id=run.id,
        is_trial=is_trial,
    )


def with_archive(db: Session, source: SourceRow, archive_digest: str) -> SnapshotRow | None:
    """Never another Workspace's: an archive's ref is on show, and would tell what it stores."""
    query = sa.select(SnapshotRow).where(HOLDS_FILES)
    query = query.filter_by(workspace_id=source.workspace_id, archive_digest=archive_digest)
    newest = query.order_by(SnapshotRow.created_at.desc())
    return db.first(newest.filter_by(source_id=source.id)) or db.first(newest)


def adoptable(snapshot: SnapshotRow) -> SnapshotRow:
    if snapshot.is_trial:
        raise Conflict(
            f"SourceSnapshot {snapshot.id} is for a trial, and cannot be deployed. "
            "Merge the change, and sync the Source.",
            reason="pull_request_snapshot",
        )
    return snapshot


_LATEST = (
    sa.select(SnapshotRow)
    .filter_by(source_id=sa.bindparam("source"), ref=sa.bindparam("ref"), path=sa.bindparam("path"))
    .where(ADOPTABLE)
    .order_by(SnapshotRow.number.desc())
    .limit(1)
)


def latest(
    db: Session, source_id: str, ref: str, path: str, *where: sa.ColumnElement[bool]
) -> SnapshotRow | None:
    """The newest snapshot on one lane."""
    query = _LATEST.where(*where) if where else _LATEST
    return next(iter(db.all(query, source=source_id, ref=ref, path=path)), None)


def head(db: Session, capsule: CapsuleRow) -> SnapshotRow | None:
    return latest(db, capsule.source_id, capsule.lane_ref, capsule.lane_path)


def adopted(db: Session, capsule: CapsuleRow) -> SnapshotRow | None:
    taken = capsule.adopted_source_revision
    return db.get(SnapshotRow, taken.source_snapshot_id) if taken else None


def content_id(snapshot: SnapshotRow | Content) -> str:
    """The manifest lies at the repository's top, which may be outside the archive."""
    return digest(f"{snapshot.archive_digest} {snapshot.repository_manifest.digest}".encode())[7:39]


def are_alike(capsule: CapsuleRow, one: SnapshotRow, other: SnapshotRow) -> bool:
    """Whether they are known to differ in nothing that can affect this Capsule."""
    ids = {content_id(one), content_id(other)}
    return len(ids) == 1 or ids.issubset(capsule.same_code)


def of_source(db: Session, source: SourceRow, snapshot_id: str) -> SnapshotRow:
    snapshot = db.find(SnapshotRow, snapshot_id)
    if snapshot is None or snapshot.source_id != source.id:
        raise NotFound(f"Source {source.id} has no SourceSnapshot {snapshot_id}.")
    return adoptable(snapshot)


def revision(snapshot: SnapshotRow) -> SourceRevision:
    return SourceRevision.of(snapshot, source_snapshot_id=snapshot.id)


def view(row: SnapshotRow) -> SourceSnapshot:
    return SourceSnapshot.of(
        row, fetched_at=row.created_at, files_removed=row.files_removed or None
    )


def list_snapshots(db: Session, caller: Caller, source_id: str, window: Window) -> SnapshotPage:
    access.load(db, caller, Action.READ, SourceRow, source_id)
    its = SnapshotRow.source_id == source_id
    rows, cursor = page(db, SnapshotRow, window, its, ADOPTABLE, by=SnapshotRow.number)
    return SnapshotPage(snapshots=list(map(view, rows)), next_cursor=cursor)


def cache_scan(db: Session, workspace_id: str, inputs_digest: str, result: dict[str, Any]) -> None:
    db.insert_new(
        ScanRow,
        id=new_id("scan"),
        workspace_id=workspace_id,
        inputs_digest=inputs_digest,
        result=result,
    )


def add_report(
    db: Session, run: RunRow, module_path: str, facts: CompatibilityFacts, capsule_id: str | None
) -> ReportRow:
    """The report that its Run names."""
    snapshot = db.get(SnapshotRow, run.source_snapshot_id)
    return db.insert(
        ReportRow,
        id=run.compatibility_report_id or "",
        workspace_id=snapshot.workspace_id,
        source_id=snapshot.source_id,
        source_snapshot_id=snapshot.id,
        capsule_id=capsule_id,
        run_id=run.id,
        module_path=module_path,
        facts=facts,
    )


def report_view(report: ReportRow) -> CompatibilityReport:
    return CompatibilityReport.of(report, **dict(report.facts))


def get_report(db: Session, caller: Caller, report_id: str) -> CompatibilityReport:
    return report_view(access.load(db, caller, Action.READ, ReportRow, report_id))
