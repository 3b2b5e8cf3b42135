"""Consumer mappings: the Bindings that an app's Principals get for the Interfaces it requires."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Forbidden
from takosumi.ledger import access, consumed, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.interfaces import bindings
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import Materialization, Materializations, RequiredInterface
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.selection import full_name
from takosumi.workflows.interfaces import declare
from takosumi.workflows.services import Services


def _leading_to(settings: CapsuleSettings, interface: InterfaceRow) -> list[RequiredInterface]:
    return [
        entry
        for entry in settings.required_interfaces or []
        if settings.interface_for(entry.key) == interface.id
        and consumed.fits(interface, entry.interface)
    ]


def _chosen(db: Session, capsule: CapsuleRow, settings: CapsuleSettings) -> list[InterfaceRow]:
    """One that is gone is never replaced by another that fits."""
    found = {}
    for use in consumed.of_settings(db, settings):
        about = f'"{full_name(capsule)}" calls an Interface as "{use.key}"'
        if not (use.chosen and use.available):
            cause = "that one is gone" if use.chosen else "none is chosen"
            raise Conflict(f"{about}, and {cause}. Ask an admin of its Workspace to choose one.")
        found[use.chosen.id] = interface = db.get(InterfaceRow, use.chosen.id)
        if interface.phase != "Resolved":
            raise Conflict(f"{about}, and {use.chosen.label} is not Resolved. Try again later.")
    return list(found.values())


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
    settings = consumed.applied_settings(db, capsule)
    if not settings.required_interfaces:
        return
    access.require(db, Caller(account_id), Action.READ, capsule.workspace_id)
    interfaces.lock(db, capsule.workspace_id)
    for interface in _chosen(db, capsule, settings):
        entries = _leading_to(settings, interface)
        origin = wire.MaterializedFrom(source="capsule_required_interface", key=entries[0].key)
        wanted = _binding_for(entries, principal_id)
        if bindings.may_reach(db, interface.id, account_id, wanted.permissions):
            declare.reconcile_binding(db, s, interface, wanted, origin, capsule.id)


def withdraw_outdated(db: Session, capsule: CapsuleRow) -> None:
    """After an apply: what the Capsule no longer asks for in exactly this form is over."""
    settings = consumed.applied_settings(db, capsule)
    for binding in interfaces.live_bindings(db, BindingRow.consumer_capsule_id == capsule.id):
        interface = db.get(InterfaceRow, binding.interface_id)
        entries = _leading_to(settings, interface)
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
    settings = consumed.applied_settings(db, capsule)
    for entry in settings.required_interfaces or []:
        found += [
            Materialization(
                key=entry.key,
                interface_id=interface.id,
                binding_id=binding.id,
                revision=interface.resolved_revision,
                permissions=entry.permissions,
                resolved_inputs=interface.resolved_inputs or {},
            )
            for binding, interface in held
            if entry in _leading_to(settings, interface)
            and set(entry.permissions) <= set(binding.permissions)
        ]
    return Materializations(materializations=found)
