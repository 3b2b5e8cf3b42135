"""What a finished drift check means: whether it has found drift, and whether that is news."""

import hashlib

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import alerts, results
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.notifications import ChangedOutside
from takosumi.schemas.runs import PlanResource
from takosumi.workflows.notifications import events
from takosumi.workflows.services import Services

_LISTED = 20


def _marks(diff: PlanDiff) -> list[str]:
    """Where things differ, and not how: a value that keeps moving is one drift."""
    places = [["output", output.path] for output in diff.outputs]
    for item in (item for item in diff.resources if item.action != "read"):
        paths = [value.path for value in item.attributes] if item.action == "update" else []
        places += [[item.address, item.action, path] for path in paths or [""]]
    return [hashlib.sha256(codec.dumps(place)).hexdigest()[:16] for place in places]


def _explains(db: Session, applied: RunRow | None, check: RunRow) -> bool:
    """A check plans with today's configuration and Dependencies, applied or not."""
    return applied is not None and (
        applied.install_config_id != check.install_config_id or bool(pins.why_outdated(db, applied))
    )


def record(db: Session, s: Services, run: RunRow, diff: PlanDiff) -> None:
    """Drift appears when a check finds what the last one since the last deployment did not."""
    capsule = db.get(CapsuleRow, run.capsule_id)
    applied = db.find(RunRow, capsule.applied_run_id)
    if not diff.drift and _explains(db, applied, run):
        alerts.clear(db, capsule.id, RunRow.id == run.id)
        return
    is_overtaken = run.base_state_generation != capsule.current_state_generation
    if is_overtaken or capsule.applying_run_id or capsule.status == "destroyed":
        return
    marks = _marks(diff)
    results.save_drift_marks(db, run, marks)
    counted = sa.exists().where(PlanRow.id == RunRow.id, PlanRow.drift_marks.is_not(None))
    since = [
        RunRow.number > (applied.number if applied else 0),
        RunRow.base_state_generation > ((applied and applied.base_state_generation) or 0),
    ]
    last = events.previous_run(db, run, counted, *since)
    known = db.get(PlanRow, last.id).drift_marks if last else None
    if {*marks} - {*(known or [])}:
        listed = [
            PlanResource(address=item.address[:500], type=item.type, actions=item.actions)
            for item in diff.drift[:_LISTED]
        ]
        outside = ChangedOutside(count=len(diff.drift), resources=listed)
        events.notify(db, s, "drift.appeared", run, outside)
