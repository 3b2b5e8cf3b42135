"""A state that was uploaded for an install. It can be used once, within a day."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.base.ids import new_id, now
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.state import StateImportRow
from takosumi.schemas.state import StateImport

_LIFE = timedelta(days=1)


def create(db: Session, caller: Caller, workspace_id: str, stored: StoredState) -> StateImport:
    access.require(db, caller, Action.OWN, workspace_id)
    row = db.insert(
        StateImportRow,
        id=new_id("simp"),
        workspace_id=workspace_id,
        created_by=caller.account_id,
        document=stored,
        expires_at=now() + _LIFE,
    )
    activity.record(db, caller.account_id, "state_import.created", row, digest=stored.digest)
    return StateImport.of(row, resource_count=stored.resource_count)


def find(db: Session, workspace_id: str, import_id: str) -> StoredState:
    row = db.find(StateImportRow, import_id, lock=True)
    if row is None or row.workspace_id != workspace_id or row.expires_at <= now():
        raise NotFound(f"State import {import_id} is unknown, used or too old. Upload it again.")
    return row.document


def take(db: Session, workspace_id: str, import_id: str) -> StoredState:
    stored = find(db, workspace_id, import_id)
    db.delete(StateImportRow, StateImportRow.id == import_id)
    return stored


def delete_expired(db: Session) -> list[str]:
    """Returns their blobs, to be deleted once this has committed."""
    old = sa.delete(StateImportRow).where(StateImportRow.expires_at <= now())
    return [item.blob_ref for item in db.execute(old.returning(StateImportRow.document)).scalars()]
