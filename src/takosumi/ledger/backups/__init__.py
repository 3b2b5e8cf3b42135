"""The records of a Workspace's backups. Their content is in blob storage."""

from takosumi.base.database import Session
from takosumi.base.ids import new_id
from takosumi.base.paging import Window, page
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.backups import BackupRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.backups import Artifact, Backup, BackupPage


def record(db: Session, run: RunRow, records: Artifact, states: Artifact | None) -> Backup:
    """It covers what its Run does: the Workspace, or one Capsule."""
    backup = db.insert(
        BackupRow,
        id=new_id("bkp"),
        workspace_id=run.workspace_id,
        capsule_id=run.capsule_id,
        environment=run.environment,
        ref=records.ref,
        digest=records.digest,
        size_bytes=records.size_bytes,
        state_archive=states,
        created_by_run_id=run.id,
    )
    activity.record(db, run.created_by, "backup.created", backup, run.id)
    return Backup.of(backup)


def list_backups(db: Session, caller: Caller, workspace_id: str, window: Window) -> BackupPage:
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, BackupRow, window, BackupRow.workspace_id == workspace_id)
    return BackupPage(backups=list(map(Backup.of, rows)), next_cursor=cursor)
