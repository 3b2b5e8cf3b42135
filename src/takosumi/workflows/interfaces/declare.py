"""Declaring, changing and retiring Interfaces, and binding subjects to them."""

from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden, Invalid, PreconditionFailed
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import BindingProposal
from takosumi.secrecy.credentials import find_credential, leaves
from takosumi.workflows.interfaces import resolve
from takosumi.workflows.services import Services

_LARGEST_SPEC, _DEEPEST, _MOST_REPORTED = 256 * 1024, 32, 16


def refuse_secrets(**parts: Any) -> None:
    if place := find_credential(parts, by_name=True):
        raise Invalid(f"{place} looks like a secret, and an Interface publishes what it holds.")


def check_spec(spec: wire.InterfaceSpec, labels: dict[str, str] | None) -> None:
    inputs, text = (spec.inputs or {}).items(), codec.dumps(spec)
    if len(text) > _LARGEST_SPEC or any(len(p) > _DEEPEST for p, _ in leaves(codec.loads(text))):
        raise Invalid(f"spec is larger than 256 KiB or nested more than {_DEEPEST} deep.")
    literals = {name: item.value for name, item in inputs if isinstance(item, wire.LiteralInput)}
    refuse_secrets(spec={"document": spec.document, "inputs": literals}, labels=labels)
    if find_credential({"schema": spec.document_schema}):
        raise Invalid("spec.documentSchema holds what looks like a credential.")


def check_binding(wanted: wire.BindingCreate | BindingProposal) -> None:
    subject, delivery = wanted.subject_ref, wanted.delivery
    refuse_secrets(
        subjectRef=subject and subject.id,
        permissions=wanted.permissions,
        delivery={"options": delivery.options, "ref": delivery.credential_ref},
    )


def _spec_columns(
    db: Session, workspace_id: str, owner_id: str, spec: wire.InterfaceSpec
) -> dict[str, Any]:
    followed = {owner_id} - {workspace_id}
    for name, source in (spec.inputs or {}).items():
        if isinstance(source, wire.OutputInput):
            if source.capsule_id is None and owner_id == workspace_id:
                raise Invalid(f"spec.inputs.{name} needs a capsuleId, since no Capsule owns it.")
            followed.add(_capsule(db, workspace_id, source.capsule_id or owner_id).id)
    return {
        "spec": spec,
        "type": spec.type,
        "version": spec.version,
        "capsule_ids": " ".join(sorted(followed)),
    }


def _capsule(db: Session, workspace_id: str, capsule_id: str) -> CapsuleRow:
    return access.load_within(db, workspace_id, CapsuleRow, capsule_id)


def _require_free_name(db: Session, owner_id: str, name: str) -> None:
    for other in interfaces.live(db, InterfaceRow.owner_id == owner_id, InterfaceRow.name == name):
        message = f'Its owner already has an Interface "{name}" ({other.id}). Rename or retire one.'
        raise Conflict(message, code="already_exists")


def insert(
    db: Session,
    s: Services,
    request: wire.InterfaceCreate,
    actor: str | None,
    key: str | None = None,
) -> InterfaceRow:
    owner, workspace_id = request.owner_ref, request.workspace_id
    check_spec(request.spec, request.labels)
    if owner.kind == "Workspace" and owner.id != workspace_id:
        raise Invalid("ownerRef.id must be the Interface's own Workspace.")
    if owner.kind == "Capsule" and _capsule(db, workspace_id, owner.id).status == "destroyed":
        raise Conflict("The owner is destroyed.", code="conflict")
    _require_free_name(db, owner.id, request.name)
    interface = db.insert(
        InterfaceRow,
        id=new_id("if"),
        workspace_id=workspace_id,
        name=request.name,
        owner_kind=owner.kind,
        owner_id=owner.id,
        generation=1,
        labels=request.labels,
        blueprint_key=key,
        **_spec_columns(db, workspace_id, owner.id, request.spec),
    )
    activity.record(db, actor, "interface.created", interface, name=interface.name)
    return resolve.refresh(db, s, interface)


def change(
    db: Session, s: Services, before: InterfaceRow, patch: wire.InterfacePatch, actor: str | None
) -> InterfaceRow:
    name, spec = patch.name or before.name, patch.spec or interfaces.spec_of(before)
    labels = before.labels if patch.labels is None else patch.labels or None
    if codec.canonical([name, labels, spec]) == codec.canonical(
        [before.name, before.labels, before.spec]
    ):
        return before
    check_spec(spec, labels)
    if name != before.name:
        _require_free_name(db, before.owner_id, name)
    columns = _spec_columns(db, before.workspace_id, before.owner_id, spec)
    after = db.update(
        InterfaceRow,
        before.id,
        name=name,
        labels=labels,
        generation=before.generation + 1,
        **columns,
    )
    if (after.type, after.version) != (before.type, before.version) or not is_offered(after):
        matched = BindingRow.interface_id == after.id, BindingRow.consumer_capsule_id.is_not(None)
        for binding in interfaces.live_bindings(db, *matched):
            resolve.revoke(db, binding, "The Interface is no longer what the Capsule asked for.")
    activity.record(db, actor, "interface.updated", after, generation=after.generation)
    return resolve.refresh(db, s, after)


def is_offered(interface: InterfaceRow) -> bool:
    """Whether a consumer mapping may match it."""
    return (
        interface.owner_kind == "Workspace" or interface.spec["access"]["visibility"] != "private"
    )


def bind(
    db: Session,
    s: Services,
    interface: InterfaceRow,
    request: wire.BindingCreate,
    actor: str | None,
    **origin: Any,
) -> BindingRow:
    subject = request.subject_ref
    check_binding(request)
    if subject.kind == "Capsule":
        _capsule(db, interface.workspace_id, subject.id)
    binding = db.insert_new(
        BindingRow,
        id=new_id("ifb"),
        workspace_id=interface.workspace_id,
        interface_id=interface.id,
        subject_kind=subject.kind,
        subject_id=subject.id,
        permissions=request.permissions,
        delivery=request.delivery,
        **origin,
    )
    if binding is None:
        raise Conflict(
            f"{subject.id} already has a Binding here. Revoke it first.", code="already_exists"
        )
    activity.record(db, actor, "interface_binding.created", binding, interfaceId=interface.id)
    return resolve.refresh_binding(db, s, interface, binding)


def converge(
    db: Session, s: Services, interface: InterfaceRow, wanted: wire.BindingCreate, **origin: Any
) -> None:
    """A Binding that automation asks for. What a person made or revoked stays as they left it."""
    subject = wanted.subject_ref
    query = sa.select(BindingRow).filter_by(
        interface_id=interface.id, subject_kind=subject.kind, subject_id=subject.id
    )
    last = db.first(query.order_by(BindingRow.id.desc()))
    if last and last.revoked_by:
        return
    if last and last.phase != "Revoked":
        asked = codec.canonical([wanted.permissions, wanted.delivery])
        if not last.materialized_from or asked == codec.canonical(
            [last.permissions, last.delivery]
        ):
            return
        resolve.revoke(db, last, "A Binding with other permissions or delivery replaces it.")
    bind(db, s, interface, wanted, None, **origin)


def _require_writer(db: Session, caller: Caller, workspace_id: str) -> None:
    if caller.oauth:
        raise Forbidden("An app's OAuth token cannot change Interfaces or Bindings.")
    access.require(db, caller, Action.DECLARE, workspace_id)
    interfaces.lock(db, workspace_id)


def lock(db: Session, caller: Caller, id: str) -> InterfaceRow:
    _require_writer(
        db, caller, access.load(db, caller, Action.DECLARE, InterfaceRow, id).workspace_id
    )
    return db.get(InterfaceRow, id)


def _lock_live(db: Session, caller: Caller, id: str) -> InterfaceRow:
    interface = lock(db, caller, id)
    if interface.phase == "Retired":
        raise Conflict(f"Interface {id} is retired. Declare a new one.", code="conflict")
    return interface


def _require_match(interface: InterfaceRow, etag: str | None) -> None:
    if (etag or "").strip() != interfaces.view(interface).etag:
        raise PreconditionFailed("Read the Interface again, and send its ETag as If-Match.")


def create(db: Session, caller: Caller, s: Services, request: wire.InterfaceCreate) -> InterfaceRow:
    _require_writer(db, caller, request.workspace_id)
    return insert(db, s, request, caller.account_id)


def update(
    db: Session, caller: Caller, s: Services, id: str, etag: str | None, patch: wire.InterfacePatch
) -> InterfaceRow:
    interface = _lock_live(db, caller, id)
    _require_match(interface, etag)
    return change(db, s, interface, patch, caller.account_id)


def retire(db: Session, caller: Caller, s: Services, id: str, etag: str | None) -> InterfaceRow:
    interface = lock(db, caller, id)
    _require_match(interface, etag)
    return (
        interface
        if interface.phase == "Retired"
        else resolve.retire(db, s, interface, caller.account_id)
    )


def report(db: Session, caller: Caller, id: str, request: wire.StatusReport) -> InterfaceRow:
    """What a deployment says of itself. It decides nothing."""
    interface = _lock_live(db, caller, id)
    conditions, seen = interface.conditions, {"observed_generation": interface.generation}
    for condition in request.conditions:
        if condition.type in resolve.OWN_CONDITIONS:
            raise Invalid(f"conditions: {condition.type} is set by this server. Use another type.")
        refuse_secrets(conditions=[condition.reason, condition.message])
        conditions = interfaces.with_condition(conditions, condition.model_copy(update=seen))
    if sum(item.type not in resolve.OWN_CONDITIONS for item in conditions) > _MOST_REPORTED:
        raise Invalid(f"conditions: an Interface keeps at most {_MOST_REPORTED} types.")
    return db.update(InterfaceRow, id, conditions=conditions)


def create_binding(
    db: Session, caller: Caller, s: Services, id: str, request: wire.BindingCreate
) -> BindingRow:
    return bind(db, s, _lock_live(db, caller, id), request, caller.account_id)


def revoke_binding(db: Session, caller: Caller, id: str, binding_id: str) -> BindingRow:
    lock(db, caller, id)
    binding = interfaces.load_binding(db, caller, id, binding_id)
    if binding.phase == "Revoked":
        return binding
    return resolve.revoke(db, binding, "A member revoked it.", caller.account_id)
