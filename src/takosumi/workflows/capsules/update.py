"""Changing a Capsule's own fields. `configure` changes what it is planned with."""

from takosumi.base.database import Session
from takosumi.ledger import capsules, sources
from takosumi.ledger.access import Caller
from takosumi.schemas.capsules import Capsule, CapsulePatch
from takosumi.schemas.sources import SourcePatch
from takosumi.workflows.interfaces import resolve
from takosumi.workflows.services import Services


def patch(
    db: Session, caller: Caller, s: Services, capsule_id: str, changes: CapsulePatch
) -> Capsule:
    capsule = capsules.update(db, caller, capsule_id, changes)
    resolve.follow_capsule(db, s, capsule_id)
    return capsule


def switch_auto_update(db: Session, caller: Caller, capsule_id: str, on: bool) -> None:
    """With the Source's schedule, without which no commit would be noticed."""
    capsule = capsules.update(db, caller, capsule_id, CapsulePatch(auto_update=on))
    if on:
        sources.update(db, caller, capsule.source_id, SourcePatch(auto_sync=True))
