"""Freezes. Each Capsule carries the marks of those that cover it, under its own lock."""

from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id, now
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import selecting
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow, FreezeRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.freezes import (
    Freeze,
    FreezeEnvelope,
    FreezeList,
    FreezeMark,
    FreezeRequest,
    Unfrozen,
)
from takosumi.schemas.selection import Selection, full_name

_NEVER = datetime.max.replace(tzinfo=UTC)


def of(capsule: CapsuleRow) -> FreezeMark | None:
    holding = [mark for mark in capsule.freezes if mark.holds]
    return max(holding, key=lambda mark: mark.until or _NEVER, default=None)


def require_none(capsule: CapsuleRow) -> None:
    if mark := of(capsule):
        raise Conflict(f'"{full_name(capsule)}" is {mark}', reason="capsule_frozen")


def _set(db: Session, capsule: CapsuleRow, marks: list[FreezeMark]) -> CapsuleRow:
    db.changed.add(capsule.id)
    holding = [mark for mark in marks if mark.holds]
    return db.update(CapsuleRow, capsule.id, freezes=holding, updated_at=capsule.updated_at)


def _in_force(db: Session, workspace_id: str) -> list[FreezeRow]:
    query = sa.select(FreezeRow).filter_by(workspace_id=workspace_id).order_by(FreezeRow.id)
    return [row for row in db.all(query) if row.mark.holds]


def _has(capsule: CapsuleRow, freeze_id: str) -> bool:
    return any(mark.id == freeze_id for mark in capsule.freezes)


def covering(db: Session, capsule: CapsuleRow) -> list[FreezeMark]:
    """The freezes whose selection has its name and environment."""
    db.get(WorkspaceRow, capsule.workspace_id, lock=True)
    rows = _in_force(db, capsule.workspace_id)
    return [row.mark for row in rows if row.selection.covers(capsule)]


def inherit(db: Session, capsule: CapsuleRow, let_out_of: Sequence[FreezeMark] = ()) -> CapsuleRow:
    """For a Capsule that is new, or has a new name."""
    marks = [mark for mark in covering(db, capsule) if mark not in let_out_of]
    return _set(db, capsule, marks) if marks else capsule


def _view(row: FreezeRow, found: list[CapsuleRow]) -> Freeze:
    covered = [capsule.id for capsule in found if _has(capsule, row.id)]
    return Freeze(
        **dict(row.mark),
        workspace_id=row.workspace_id,
        selection=row.selection,
        capsule_ids=covered,
    )


def _lock(db: Session, workspace_id: str, selection: Selection) -> list[CapsuleRow]:
    """The Workspace's lock keeps an install from being missed. It comes after the Capsules'."""
    selecting.lock(db, workspace_id, selection)
    db.get(WorkspaceRow, workspace_id, lock=True)
    return selecting.lock(db, workspace_id, selection)


def freeze(
    db: Session, caller: Caller, workspace_id: str, request: FreezeRequest
) -> FreezeEnvelope:
    access.require(db, caller, Action.WRITE, workspace_id)
    if request.until and request.until <= now():
        raise Invalid("The end of a freeze must lie in the future.", field="until")
    selection = Selection(capsules=request.capsules, environments=request.environments)
    found = _lock(db, workspace_id, selection)
    mark = FreezeMark(
        id=new_id("frz"),
        reason=request.reason,
        until=request.until and request.until.astimezone(UTC),
        created_by=caller.account_id,
        created_by_email=db.get(AccountRow, caller.account_id).email,
        created_at=now(),
    )
    kept = [row.id for row in _in_force(db, workspace_id)]
    db.delete(FreezeRow, FreezeRow.workspace_id == workspace_id, FreezeRow.id.not_in(kept))
    row = db.insert(
        FreezeRow, id=mark.id, workspace_id=workspace_id, selection=selection, mark=mark
    )
    found = [_set(db, capsule, [*capsule.freezes, mark]) for capsule in found]
    for capsule in found:
        facts = {"reason": mark.reason, "until": mark.until, "freezeId": mark.id}
        activity.record(db, caller.account_id, "capsule.frozen", capsule, None, **facts)
    applying = [capsule.applying_run_id for capsule in found if capsule.applying_run_id]
    return FreezeEnvelope(freeze=_view(row, found), applying_run_ids=applying)


def _release(db: Session, caller: Caller, found: list[CapsuleRow], ids: set[str]) -> list[str]:
    released = []
    for capsule in found:
        if lifted := [mark for mark in capsule.freezes if mark.id in ids and mark.holds]:
            _set(db, capsule, [mark for mark in capsule.freezes if mark.id not in ids])
            reasons = "; ".join(mark.reason for mark in lifted)
            activity.record(db, caller.account_id, "capsule.unfrozen", capsule, reason=reasons)
            released.append(capsule.id)
    return released


def unfreeze(db: Session, caller: Caller, workspace_id: str, selection: Selection) -> Unfrozen:
    """A freeze ends when it covers no Capsule any more."""
    access.require(db, caller, Action.WRITE, workspace_id)
    found, rows = _lock(db, workspace_id, selection), _in_force(db, workspace_id)
    ids = {row.id for row in rows if any(_has(capsule, row.id) for capsule in found)}
    if not ids:
        raise Conflict(f'Nothing that matches "{selection.text}" is frozen.', reason="not_frozen")
    released = _release(db, caller, found, ids)
    left = {
        mark.id for row in selecting.find(db, workspace_id, Selection()) for mark in row.freezes
    }
    db.delete(FreezeRow, FreezeRow.id.in_(ids - left))
    return Unfrozen(capsule_ids=released)


def lift(db: Session, caller: Caller, freeze_id: str) -> Unfrozen:
    """One freeze. Others that cover the same Capsules stay."""
    row = access.load(db, caller, Action.WRITE, FreezeRow, freeze_id)
    found = _lock(db, row.workspace_id, Selection())
    db.delete(FreezeRow, FreezeRow.id == row.id)
    return Unfrozen(capsule_ids=_release(db, caller, found, {row.id}))


def list_freezes(db: Session, caller: Caller, workspace_id: str) -> FreezeList:
    access.require(db, caller, Action.READ, workspace_id)
    rows = _in_force(db, workspace_id)
    found = selecting.find(db, workspace_id, Selection()) if rows else []
    return FreezeList(freezes=[_view(row, found) for row in rows])
