"""Deleting a Capsule: by a destroy plan, or at once if it never made anything."""

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import capsules, state
from takosumi.ledger.access import Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.capsules import Deletion, DestroyRequest
from takosumi.workflows.run_requests import ending, plan
from takosumi.workflows.services import Services


def needs_destroying(db: Session, capsule: CapsuleRow) -> bool:
    version = state.current(db, capsule)
    return bool(capsule.adopted_source_revision or (version and version.resource_count))


def delete(
    db: Session,
    caller: Caller,
    s: Services,
    capsule_id: str,
    typed_name: str | None = None,
    snapshot_id: str | None = None,
) -> Deletion:
    capsule = capsules.lock(db, caller, capsule_id)
    if typed_name not in (None, capsule.name):
        raise Invalid("That is not this Capsule's name. Nothing was changed.")
    if capsule.status == "destroyed":
        return Deletion(capsule=capsules.view(capsule), already_deleted=True)
    capsules.require_idle(capsule)
    if needs_destroying(db, capsule):
        request = DestroyRequest(source_snapshot_id=snapshot_id)
        return Deletion(run=plan.request_destroy(db, caller, s, capsule_id, request))
    capsule = ending.end(db, s, capsule, caller.account_id, "abandoned")
    return Deletion(capsule=capsules.view(capsule), abandoned=True)
