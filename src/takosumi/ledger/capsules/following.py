"""What is kept of how a Capsule follows its lane. `workflows.reconciler` reads and decides it."""

from datetime import datetime
from typing import cast

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger.tables.capsules import TO_RECHECK, CapsuleRow, HeadOrigin, Hold
from takosumi.schemas.conditions import CapsuleCondition

_UNLESS_LOCKED = (
    sa.select(CapsuleRow)
    .filter_by(id=sa.bindparam("id"))
    .with_for_update(key_share=True, skip_locked=True)
)


def try_lock(db: Session, capsule_id: str) -> CapsuleRow | None:
    """None if another transaction has it. Never waiting, it may be taken in any order."""
    return next(iter(db.all(_UNLESS_LOCKED, id=capsule_id)), None)


def record_sync(db: Session, ids: list[str], origin: HeadOrigin, same_code: list[str]) -> None:
    """The caller marks those that the reconciler must look at."""
    db.update_where(
        CapsuleRow,
        CapsuleRow.id.in_(ids),
        head_origin=origin,
        same_code=same_code,
        failed_sync_run_id=None,
        updated_at=cast(datetime, CapsuleRow.updated_at),
    )


def record_failed_sync(db: Session, capsule: CapsuleRow, run_id: str) -> None:
    """The first of a row of failures stands for them all."""
    db.changed.add(capsule.id)
    first = capsule.failed_sync_run_id or run_id
    db.update(CapsuleRow, capsule.id, failed_sync_run_id=first, updated_at=capsule.updated_at)


def pause(db: Session, capsule_id: str) -> None:
    capsule = db.get(CapsuleRow, capsule_id, lock=True)
    db.changed.add(capsule.id)
    db.update(CapsuleRow, capsule.id, is_paused=capsule.auto_update_by is not None)


def record_rollback(db: Session, capsule: CapsuleRow) -> None:
    """Going back on purpose does not make it stale. The next sync does."""
    db.update(
        CapsuleRow,
        capsule.id,
        is_paused=capsule.auto_update_by is not None,
        head_origin="passed_over" if capsule.status == "active" else capsule.head_origin,
        same_code=[],
        run_group_id=None,
    )


def set_group(db: Session, capsule: CapsuleRow, group_id: str | None) -> CapsuleRow:
    db.changed.add(capsule.id)
    return db.update(CapsuleRow, capsule.id, run_group_id=group_id, updated_at=capsule.updated_at)


def conclude(
    db: Session,
    capsule: CapsuleRow,
    condition: CapsuleCondition | None,
    *,
    needs_person: bool = False,
    is_announced: bool = False,
    hold: Hold | None = None,
    recheck_at: datetime | None = None,
) -> None:
    old = capsule.needs_person, capsule.is_announced, capsule.hold, capsule.recheck_at
    if (capsule.condition, *old) == (condition, needs_person, is_announced, hold, recheck_at):
        return
    db.update(
        CapsuleRow,
        capsule.id,
        condition=condition,
        needs_person=needs_person,
        is_announced=is_announced,
        hold=hold,
        recheck_at=recheck_at,
        updated_at=capsule.updated_at,
    )
    db.publish(capsule.workspace_id)


def recheck_all(db: Session, *where: sa.ColumnElement[bool]) -> None:
    """For changes that were made where no reconciler runs."""
    for capsule in db.all(sa.select(CapsuleRow).where(CapsuleRow.status != "destroyed", *where)):
        db.update(CapsuleRow, capsule.id, recheck_at=now(), updated_at=capsule.updated_at)


def due(db: Session) -> list[str]:
    query = sa.select(CapsuleRow.id).where(TO_RECHECK, CapsuleRow.recheck_at <= now())
    return list(db.execute(query.order_by(CapsuleRow.recheck_at)).scalars())
