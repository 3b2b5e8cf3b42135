"""Deployments that someone has begun to describe in the dashboard. Only they see theirs."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.base.ids import now
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import DraftRow
from takosumi.ledger.tables.sources import SourceRow

RETENTION = timedelta(days=30)


def create(db: Session, caller: Caller, id: str, source: SourceRow, sync_run_id: str) -> None:
    db.insert(
        DraftRow,
        id=id,
        workspace_id=source.workspace_id,
        created_by=caller.account_id,
        source_id=source.id,
        sync_run_id=sync_run_id,
    )


def load(db: Session, caller: Caller, id: str, *, lock: bool = False) -> DraftRow:
    row = db.find(DraftRow, id, lock=lock)
    if row is None or row.created_by != caller.account_id:
        raise NotFound("You have no such unfinished deployment. It may have been discarded.")
    access.require(db, caller, Action.WRITE, row.workspace_id)
    return row


def list_unfinished(db: Session, caller: Caller, workspace_id: str) -> list[DraftRow]:
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(DraftRow).filter_by(
        workspace_id=workspace_id, created_by=caller.account_id, plan_run_id=None
    )
    return db.all(query.order_by(DraftRow.updated_at.desc()).limit(10))


def answers_of(vault: Vault, row: DraftRow) -> dict[str, str]:
    return dict(vault.open(row.sealed_answers, row.id)) if row.sealed_answers else {}


def save_answers(
    db: Session, caller: Caller, vault: Vault, id: str, answers: dict[str, str | None]
) -> None:
    """None forgets an answer. No secret belongs here."""
    row = load(db, caller, id, lock=True)
    if row.plan_run_id is None:
        merged = {k: v for k, v in (answers_of(vault, row) | answers).items() if v is not None}
        db.update(DraftRow, row.id, sealed_answers=vault.seal(merged, row.id))


def attach_state(db: Session, caller: Caller, id: str, import_id: str | None) -> None:
    db.update(DraftRow, load(db, caller, id, lock=True).id, state_import_id=import_id)


def record_sync(db: Session, row: DraftRow, source_id: str, sync_run_id: str) -> None:
    db.update(DraftRow, row.id, source_id=source_id, sync_run_id=sync_run_id)


def mark_submitted(db: Session, row: DraftRow, install_plan_id: str) -> None:
    db.update(DraftRow, row.id, install_plan_id=install_plan_id)


def reopen(db: Session, row: DraftRow) -> None:
    db.update(DraftRow, row.id, install_plan_id=None)


def mark_installed(db: Session, row: DraftRow, plan_run_id: str) -> None:
    """The Capsule has the answers now."""
    db.update(DraftRow, row.id, plan_run_id=plan_run_id, sealed_answers=None)


def discard(db: Session, row: DraftRow) -> None:
    db.delete(DraftRow, DraftRow.id == row.id)


def expired() -> sa.Select[DraftRow]:
    """Newest first, so that the one that made a Source is the last to hold it."""
    query = sa.select(DraftRow).where(DraftRow.updated_at < now() - RETENTION)
    return query.order_by(DraftRow.created_at.desc())
