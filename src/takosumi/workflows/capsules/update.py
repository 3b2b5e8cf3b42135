"""Changing a Capsule's own fields. `configure` changes what it is planned with."""

from takosumi.base.database import Session
from takosumi.ledger import activity, capsules, sources
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import status
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.capsules import Capsule, CapsulePatch
from takosumi.workflows import reconciler
from takosumi.workflows.interfaces import resolve
from takosumi.workflows.services import Services


def turn_on_auto_update(db: Session, capsule: CapsuleRow, account_id: str) -> CapsuleRow:
    """With the Source's schedule, without which no commit would be noticed."""
    sources.turn_on_auto_sync(db, account_id, capsule.source_id)
    return capsules.set_auto_update(db, capsule, account_id)


def patch(
    db: Session, caller: Caller, s: Services, capsule_id: str, changes: CapsulePatch
) -> Capsule:
    capsule = capsules.lock(db, caller, capsule_id)
    capsules.require_live(capsule)
    if changes.status or changes.auto_update is not None:
        activity.record(db, caller.account_id, "capsule.updated", capsule, changes=changes)
    if changes.auto_update:
        turn_on_auto_update(db, capsule, caller.account_id)
    elif changes.auto_update is not None:
        capsules.set_auto_update(db, capsule, None)
    if changes.status:
        status.set_by_hand(db, capsule, changes.status)
    reconciler.run(db, s)
    resolve.follow_capsule(db, s, capsule_id)
    return capsules.view(db.get(CapsuleRow, capsule_id))
