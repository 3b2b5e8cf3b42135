"""Changing Interfaces and Bindings, and resolving what a change affects."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, PreconditionFailed
from takosumi.ledger import access, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.interfaces import bindings, declarations, status
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.workflows.interfaces import resolve
from takosumi.workflows.services import Services


def apply_patch(
    db: Session, s: Services, before: InterfaceRow, patch: wire.InterfacePatch, actor: str | None
) -> InterfaceRow:
    after = declarations.update(db, before, patch, actor)
    return after if after.generation == before.generation else resolve.refresh(db, s, after)


def reconcile_binding(
    db: Session,
    s: Services,
    interface: InterfaceRow,
    wanted: wire.BindingCreate,
    origin: wire.MaterializedFrom,
    consumer_capsule_id: str | None = None,
) -> None:
    """A Binding that automation asks for. What a person made or revoked stays as they left it."""
    last = bindings.newest(db, interface.id, wanted.subject_ref)
    if last and last.revoked_by:
        return
    if last and last.phase != "Revoked":
        asked = codec.canonical([wanted.permissions, wanted.delivery])
        if not last.materialized_from or asked == codec.canonical(
            [last.permissions, last.delivery]
        ):
            return
        bindings.revoke(db, last, "A Binding with other permissions or delivery replaces it.")
    binding = bindings.create(db, interface, wanted, None, origin, consumer_capsule_id)
    resolve.refresh_binding(db, s, interface, binding)


def _require_writer(db: Session, caller: Caller, workspace_id: str) -> None:
    if caller.oauth:
        raise Forbidden("An app's OAuth token cannot change Interfaces or Bindings.")
    access.require(db, caller, Action.WRITE, workspace_id)
    interfaces.lock(db, workspace_id)


def lock(db: Session, caller: Caller, id: str) -> InterfaceRow:
    _require_writer(
        db, caller, access.load(db, caller, Action.WRITE, InterfaceRow, id).workspace_id
    )
    return db.get(InterfaceRow, id)


def lock_live(db: Session, caller: Caller, id: str) -> InterfaceRow:
    interface = lock(db, caller, id)
    if interface.phase == "Retired":
        raise Conflict(f"Interface {id} is retired. Declare a new one.", code="conflict")
    return interface


def _require_match(interface: InterfaceRow, etag: str | None) -> None:
    if (etag or "").strip() != interfaces.view(interface).etag:
        raise PreconditionFailed("Read the Interface again, and send its ETag as If-Match.")


def create(db: Session, caller: Caller, s: Services, request: wire.InterfaceCreate) -> InterfaceRow:
    _require_writer(db, caller, request.workspace_id)
    return resolve.refresh(db, s, declarations.create(db, request, caller.account_id))


def update(
    db: Session, caller: Caller, s: Services, id: str, etag: str | None, patch: wire.InterfacePatch
) -> InterfaceRow:
    interface = lock_live(db, caller, id)
    _require_match(interface, etag)
    return apply_patch(db, s, interface, patch, caller.account_id)


def retire(db: Session, caller: Caller, s: Services, id: str, etag: str | None) -> InterfaceRow:
    interface = lock(db, caller, id)
    _require_match(interface, etag)
    return (
        interface
        if interface.phase == "Retired"
        else resolve.retire(db, s, interface, caller.account_id)
    )


def report_status(db: Session, caller: Caller, id: str, request: wire.StatusReport) -> InterfaceRow:
    return status.report(db, lock_live(db, caller, id), request.conditions)
