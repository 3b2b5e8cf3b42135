"""The live Capsules that a Selection names."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import LIVE, CapsuleRow
from takosumi.schemas.selection import Selection


def find(db: Session, workspace_id: str, selection: Selection) -> list[CapsuleRow]:
    """By id, which is the order in which they are locked."""
    query = sa.select(CapsuleRow).where(CapsuleRow.workspace_id == workspace_id, LIVE)
    every = db.all(query.order_by(CapsuleRow.id))
    if problem := selection.why_unmatched([*every]):
        raise NotFound(problem, reason="nothing_selected")
    return [capsule for capsule in every if selection.covers(capsule)]


def lock(db: Session, workspace_id: str, selection: Selection) -> list[CapsuleRow]:
    return [db.get(CapsuleRow, row.id, lock=True) for row in find(db, workspace_id, selection)]


def read(db: Session, caller: Caller, workspace_id: str, selection: Selection) -> list[CapsuleRow]:
    access.require(db, caller, Action.READ, workspace_id)
    return sorted(find(db, workspace_id, selection), key=lambda row: (row.name, row.environment))
