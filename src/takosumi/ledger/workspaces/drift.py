"""The timetable of drift checks. It follows from the policy, and is stored to be cheap to ask."""

import hashlib
from datetime import UTC, datetime, timedelta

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
_POSTPONEMENT = timedelta(minutes=5)


def next_check(capsule_id: str, hours: int, after: datetime) -> datetime:
    """Each Capsule has its own fixed place in the period, so checks are spread evenly."""
    period = timedelta(hours=hours)
    number = int.from_bytes(hashlib.sha256(capsule_id.encode()).digest()[:8])
    first = _EPOCH + timedelta(seconds=number % (hours * 3600))
    return first + ((after - first) // period + 1) * period


def _entry(workspace_id: str, capsule_id: str, hours: int) -> ScheduleRow:
    due_at = next_check(capsule_id, hours, now())
    return ScheduleRow(id=capsule_id, workspace_id=workspace_id, every_hours=hours, due_at=due_at)


def schedule(db: Session, capsule: CapsuleRow) -> None:
    """A new Capsule. The lock keeps a change of policy from missing it."""
    db.get(WorkspaceRow, capsule.workspace_id, lock=True)
    if hours := access.policy_of(db, capsule.workspace_id).drift_hours(capsule.environment):
        db.add(_entry(capsule.workspace_id, capsule.id, hours))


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
    db.add(*(_entry(workspace_id, id, hours) for id, hours in changed.items() if hours))


def unschedule(db: Session, entry: ScheduleRow) -> None:
    db.delete(ScheduleRow, ScheduleRow.id == entry.id)


def postpone(db: Session, entry: ScheduleRow) -> None:
    db.update(ScheduleRow, entry.id, due_at=now() + _POSTPONEMENT)


def advance(db: Session, entry: ScheduleRow) -> None:
    """Missed turns are not made up for, and a late check is not followed at once by the next."""
    rested = now() + timedelta(hours=entry.every_hours) / 2
    db.update(ScheduleRow, entry.id, due_at=next_check(entry.id, entry.every_hours, rested))


def mark_check_started(db: Session, entry: ScheduleRow, run_id: str, node_id: str) -> None:
    db.update(ScheduleRow, entry.id, run_id=run_id, watched_by=node_id)


def mark_check_ended(db: Session, capsule_id: str, node_id: str) -> None:
    """Unless another node has started the next one."""
    watched = (ScheduleRow.id == capsule_id) & (ScheduleRow.watched_by == node_id)
    db.update_where(ScheduleRow, watched, watched_by=None)


def list_schedule(db: Session, caller: Caller, workspace_id: str, window: Window) -> DriftSchedule:
    access.require(db, caller, Action.READ, workspace_id)
    if db.get(WorkspaceRow, workspace_id).archived_at:
        return DriftSchedule(checks=[])  # its turns pass without a check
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
