"""Declaring, changing and retiring an Interface."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity, consumed, interfaces
from takosumi.ledger.interfaces import bindings
from takosumi.ledger.interfaces.conditions import NotReady, with_condition
from takosumi.ledger.interfaces.validation import check_spec
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import InterfaceType


def _followed_capsules(
    db: Session, workspace_id: str, owner_id: str, spec: wire.InterfaceSpec
) -> str:
    followed = {owner_id} - {workspace_id}
    for name, source in (spec.inputs or {}).items():
        if isinstance(source, wire.OutputInput):
            if source.capsule_id is None and owner_id == workspace_id:
                raise Invalid(f"spec.inputs.{name} needs a capsuleId, since no Capsule owns it.")
            followed.add(_capsule(db, workspace_id, source.capsule_id or owner_id).id)
    return " ".join(sorted(followed))


def _capsule(db: Session, workspace_id: str, capsule_id: str) -> CapsuleRow:
    return access.load_within(db, workspace_id, CapsuleRow, capsule_id)


def _require_free_name(db: Session, owner_id: str, name: str) -> None:
    if interfaces.live(db, InterfaceRow.owner_id == owner_id, InterfaceRow.name == name):
        message = f'Its owner already has an Interface "{name}". Rename or retire one.'
        raise Conflict(message, code="already_exists")


def _tell_consumers(db: Session, interface: InterfaceRow) -> None:
    db.changed.update(capsule.id for capsule in consumed.consumers_of(db, interface))


def create(
    db: Session, request: wire.InterfaceCreate, actor: str | None, blueprint_key: str | None = None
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
        blueprint_key=blueprint_key,
        spec=request.spec,
        type=request.spec.type,
        version=request.spec.version,
        capsule_ids=_followed_capsules(db, workspace_id, owner.id, request.spec),
    )
    activity.record(db, actor, "interface.created", interface, name=interface.name)
    return interface


def update(
    db: Session, before: InterfaceRow, patch: wire.InterfacePatch, actor: str | None
) -> InterfaceRow:
    """A patch that changes nothing keeps the generation."""
    name, spec = patch.name or before.name, patch.spec or before.spec
    labels = before.labels if patch.labels is None else patch.labels or None
    if codec.canonical([name, labels, spec]) == codec.canonical(
        [before.name, before.labels, before.spec]
    ):
        return before
    check_spec(spec, labels)
    if name != before.name:
        _require_free_name(db, before.owner_id, name)
    after = db.update(
        InterfaceRow,
        before.id,
        name=name,
        labels=labels,
        generation=before.generation + 1,
        spec=spec,
        type=spec.type,
        version=spec.version,
        capsule_ids=_followed_capsules(db, before.workspace_id, before.owner_id, spec),
    )
    if not consumed.fits(after, InterfaceType.of(before)):
        matched = BindingRow.interface_id == after.id, BindingRow.consumer_capsule_id.is_not(None)
        for binding in interfaces.live_bindings(db, *matched):
            bindings.revoke(db, binding, "The Interface is no longer what the Capsule asked for.")
    _tell_consumers(db, after)
    activity.record(db, actor, "interface.updated", after, generation=after.generation)
    return after


def retire(db: Session, before: InterfaceRow, actor: str | None) -> InterfaceRow:
    generation = before.generation + 1
    ended = NotReady("Retired", "The Interface is retired.")
    for binding in interfaces.live_bindings(db, BindingRow.interface_id == before.id):
        bindings.revoke(db, binding, ended.message)
    interface = db.update(
        InterfaceRow,
        before.id,
        phase="Retired",
        generation=generation,
        observed_generation=generation,
        resolved_inputs=None,
        provenance=None,
        resource_uri=None,
        fits_profile=False,
        conditions=with_condition([], ended.condition(generation)),
    )
    _tell_consumers(db, interface)
    activity.record(db, actor, "interface.retired", interface)
    return interface
