"""A Capsule's status. Others say what has happened, and only this module says what follows."""

from typing import Literal

from takosumi.base.database import Session
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.capsules import CapsuleStatus

Event = Literal["applied", "left_half_done", "apply_failed", "removed", "fell_behind", "caught_up"]
INITIAL: CapsuleStatus = "pending"
# Its last apply ended well. Only then does it matter whether something newer is on offer.
DEPLOYED: tuple[CapsuleStatus, ...] = ("active", "stale")

_AFTER: dict[Event, CapsuleStatus] = {
    "applied": "active",
    "left_half_done": "error",
    "apply_failed": "error",
    "removed": "destroyed",
    "fell_behind": "stale",
    "caught_up": "active",
}


def apply_event(db: Session, capsule_id: str, event: Event) -> CapsuleRow:
    capsule = db.get(CapsuleRow, capsule_id, lock=True)
    is_news = capsule.status in DEPLOYED and capsule.status != _AFTER[event]
    if event in ("fell_behind", "caught_up") and not is_news:
        return capsule
    db.changed.add(capsule.id)
    return db.update(CapsuleRow, capsule.id, status=_AFTER[event])


def set_by_hand(
    db: Session, capsule: CapsuleRow, status: Literal["active", "stale", "error"]
) -> CapsuleRow:
    """`error` holds until an apply. The others hold until something is next reconciled."""
    if "error" in (status, capsule.status):
        db.changed.add(capsule.id)
    return db.update(CapsuleRow, capsule.id, status=status)


def disable(db: Session, capsule: CapsuleRow) -> CapsuleRow:
    db.changed.add(capsule.id)
    return db.update(CapsuleRow, capsule.id, status="disabled", status_when_disabled=capsule.status)


def enable(db: Session, capsule: CapsuleRow) -> CapsuleRow:
    db.changed.add(capsule.id)
    before = capsule.status_when_disabled or INITIAL
    return db.update(CapsuleRow, capsule.id, status=before, status_when_disabled=None)
