"""The timetable of drift checks. It follows from the policy, and is stored to be cheap to ask."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.drift import ScheduleRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.drift import DriftSchedule, ScheduledCheck

_EPOCH = datetime.fromtimestamp(0, UTC)


def next_check(capsule_id: str, hours: int, after: datetime) -> datetime:
    """Each Capsule has its own fixed place in the period, so checks are spread evenly."""
    period = timedelta(hours=hours)
    number = int.from_bytes(hashlib.sha256(capsule_id.encode()).digest()[:8])
    first = _EPOCH + timedelta(seconds=number % (hours * 3600))
    return first + ((after - first) // period + 1) * period


def _entry(workspace_id: str, capsule_id: str, hours: int) -> dict[str, Any]:
    due_at = next_check(capsule_id, hours, now())
    return {"id": capsule_id, "workspace_id": workspace_id, "every_hours": hours, "due_at": due_at}


def schedule(db: Session, capsule: CapsuleRow) -> None:
    """A new Capsule. The lock keeps a change of policy from missing it."""
    db.get(WorkspaceRow, capsule.workspace_id, lock=True)
    if hours := access.policy_of(db, capsule.workspace_id).drift_hours(capsule.environment):
        db.insert(ScheduleRow, **_entry(capsule.workspace_id, capsule.id, hours))


def reschedule(db: Session, workspace_id: str) -> None:
    """After a change of policy. A Capsule whose period stays the same keeps its turn."""
    policy = access.policy_of(db, workspace_id)
    found = db.execute(
        sa.select(CapsuleRow.id, CapsuleRow.environment, ScheduleRow.every_hours)
        .outerjoin(ScheduleRow, ScheduleRow.id == CapsuleRow.id)
        .where(CapsuleRow.workspace_id == workspace_id, CapsuleRow.status != "destroyed")
    ).all()
    wanted = {name: policy.drift_hours(name) for name in {row.environment for row in found}}
    changed = {id: wanted[name] for id, name, hours in found if wanted[name] != hours}
    if changed:
        old = sa.delete(ScheduleRow).where(ScheduleRow.id == sa.bindparam("capsule"))
        db.connection.execute(old, [{"capsule": id} for id in changed])
    if new := [_entry(workspace_id, id, hours) for id, hours in changed.items() if hours]:
        db.connection.execute(sa.insert(ScheduleRow), new)


def list_schedule(db: Session, caller: Caller, workspace_id: str, window: Window) -> DriftSchedule:
    access.require(db, caller, Action.READ, workspace_id)
    live = sa.exists().where(CapsuleRow.id == ScheduleRow.id, CapsuleRow.status != "destroyed")
    mine = ScheduleRow.workspace_id == workspace_id
    rows, cursor = page(db, ScheduleRow, window, mine, live, by=ScheduleRow.due_at)
    found = db.all(sa.select(CapsuleRow).where(CapsuleRow.id.in_([row.id for row in rows])))
    about = {
        one.id: {"capsule_id": one.id, "capsule_name": one.name, "environment": one.environment}
        for one in found
    }
    checks = [ScheduledCheck.of(row, **about[row.id]) for row in rows]
    return DriftSchedule(checks=checks, next_cursor=cursor)
