"""Consumer mappings: the Bindings that an app's Principals get for the Interfaces it requires."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.ledger import access, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.interfaces import bindings, declarations
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import Materialization, Materializations, RequiredInterface
from takosumi.schemas.selection import full_name
from takosumi.workflows.interfaces import declare
from takosumi.workflows.services import Services


def _required(db: Session, capsule: CapsuleRow) -> list[RequiredInterface]:
    """As last applied: a configuration that nobody has applied grants nothing."""
    run = db.find(RunRow, capsule.applied_run_id) if capsule.status != "destroyed" else None
    config = db.find(ConfigRow, run.install_config_id) if run else None
    return (config.settings.required_interfaces or []) if config else []


def _asks_for(required: RequiredInterface, interface: InterfaceRow) -> bool:
    return (required.interface.type, required.interface.version) == (
        interface.type,
        interface.version,
    )


def _match(db: Session, capsule: CapsuleRow, required: RequiredInterface) -> InterfaceRow:
    wanted = required.interface
    found = interfaces.live(
        db,
        InterfaceRow.workspace_id == capsule.workspace_id,
        InterfaceRow.phase == "Resolved",
        InterfaceRow.type == wanted.type,
        InterfaceRow.version == wanted.version,
    )
    offered = list(filter(declarations.is_offered, found))
    if len(offered) != 1:
        raise Conflict(
            f'"{full_name(capsule)}" needs exactly one Resolved Interface '
            f"{wanted.type} {wanted.version} "
            f'for "{required.key}", and its Workspace has {len(offered)}.'
        )
    return offered[0]


def _binding_for(entries: list[RequiredInterface], principal_id: str) -> wire.BindingCreate:
    """A subject has one Binding to an Interface, however many aliases lead to it."""
    deliveries = {entry.delivery.type for entry in entries}
    return wire.BindingCreate(
        subject_ref=wire.SubjectRef(kind="Principal", id=principal_id),
        permissions=[permission for entry in entries for permission in entry.permissions],
        delivery=wire.Delivery(type=min(deliveries - {"none"} or deliveries)),
    )


def grant(db: Session, s: Services, capsule_id: str, principal_id: str, account_id: str) -> None:
    """When a person signs in to a Capsule's app."""
    capsule = db.get(CapsuleRow, capsule_id)
    if not (required := _required(db, capsule)):
        return
    access.require(db, Caller(account_id), Action.READ, capsule.workspace_id)
    interfaces.lock(db, capsule.workspace_id)
    matched = {found.id: found for found in (_match(db, capsule, entry) for entry in required)}
    earlier = BindingRow.consumer_capsule_id == capsule.id, interfaces.held_by(principal_id)
    for binding in interfaces.live_bindings(db, *earlier, BindingRow.interface_id.not_in(matched)):
        bindings.revoke(db, binding, "Another Interface now meets the Capsule's requirement.")
    for interface in matched.values():
        entries = [entry for entry in required if _asks_for(entry, interface)]
        origin = wire.MaterializedFrom(source="capsule_required_interface", key=entries[0].key)
        wanted = _binding_for(entries, principal_id)
        if bindings.may_reach(db, interface.id, account_id, wanted.permissions):
            declare.reconcile_binding(db, s, interface, wanted, origin, capsule.id)


def withdraw_outdated(db: Session, capsule: CapsuleRow) -> None:
    """After an apply: what the Capsule no longer asks for in exactly this form is over."""
    required = _required(db, capsule)
    for binding in interfaces.live_bindings(db, BindingRow.consumer_capsule_id == capsule.id):
        interface = db.get(InterfaceRow, binding.interface_id)
        entries = [entry for entry in required if _asks_for(entry, interface)]
        wanted = _binding_for(entries, binding.subject_id) if entries else None
        if wanted is None or (wanted.permissions, wanted.delivery.type) != (
            binding.permissions,
            binding.delivery.type,
        ):
            bindings.revoke(db, binding, "The Capsule no longer asks for it. Sign in again.")


def materializations(db: Session, caller: Caller, capsule_id: str) -> Materializations:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    if caller.oauth is None or caller.oauth.capsule_id != capsule.id:
        raise Forbidden("This takes an OAuth access token of that Capsule's own app.")
    mine = (
        BindingRow.workspace_id == capsule.workspace_id,
        interfaces.held_by(caller.oauth.principal_id),
    )
    ready = interfaces.live_bindings(db, *mine, BindingRow.phase == "Ready")
    held, found = [(binding, db.get(InterfaceRow, binding.interface_id)) for binding in ready], []
    for entry in _required(db, capsule):
        fitting = [
            Materialization(
                key=entry.key,
                interface_id=interface.id,
                binding_id=binding.id,
                revision=interface.resolved_revision,
                permissions=entry.permissions,
                resolved_inputs=interface.resolved_inputs or {},
            )
            for binding, interface in held
            if _asks_for(entry, interface) and set(entry.permissions) <= set(binding.permissions)
        ]
        found += fitting if len(fitting) == 1 else []
    return Materializations(materializations=found)
