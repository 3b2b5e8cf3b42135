"""Working out an Interface's inputs, and from them whether each of its Bindings is Ready.

It runs in the transaction that changed something, so a status is never behind what it derives from.
"""

from typing import Any

from jsonpointer import EndOfList, JsonPointer, JsonPointerException

from takosumi.base.database import Session
from takosumi.ledger import interfaces
from takosumi.ledger.interfaces import bindings, declarations, hosts, status
from takosumi.ledger.interfaces.conditions import NotReady
from takosumi.ledger.interfaces.status import Resolution
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas.interfaces import OutputInput, Provenance
from takosumi.schemas.profiles import resource_uri, why_no_tokens
from takosumi.schemas.selection import full_name
from takosumi.secrecy.credentials import find_credential
from takosumi.workflows.services import Services

MCP_PATH = "/mcp/operator-control/v1"


def _follow(value: Any, pointer: str) -> Any:
    parsed = JsonPointer(pointer)
    for part in parsed.parts:
        if not isinstance(value, dict | list):
            raise JsonPointerException(part)
        value = parsed.walk(value, part)
        if isinstance(value, EndOfList):
            raise JsonPointerException(part)
    return value


def _output(db: Session, s: Services, owner_id: str, source: OutputInput) -> tuple[Any, Provenance]:
    capsule, name = db.get(CapsuleRow, source.capsule_id or owner_id), source.output_name
    row = db.find(OutputRow, capsule.output_id) if capsule.status != "destroyed" else None
    found = outputs.view(s.vault, row) if row else None
    subject = f'The Output "{name}" of "{full_name(capsule)}"'
    if row is None or found is None or name not in found.workspace_outputs:
        why = found.withheld_reasons.get(name) if found else None
        raise NotReady("OutputUnavailable", f"{subject} {why.message if why else 'is missing'}.")
    try:
        value = _follow(found.workspace_outputs[name], source.pointer or "")
    except (JsonPointerException, ValueError):
        raise NotReady("OutputUnavailable", f"{subject} has nothing at {source.pointer}.") from None
    if not outputs.still_holds(row, name, source.pointer or ""):
        message = f"{subject} was changed by an apply that did not finish."
        raise NotReady("RunFailed", message, "Unknown")
    last_key = [name, *JsonPointer(source.pointer or "").parts][-1]
    if find_credential({last_key: value}, by_name=True):
        raise NotReady("OutputUnavailable", f"{subject} looks like it holds a credential.")
    return value, Provenance(
        source="capsule_output",
        output_id=row.id,
        output_digest=row.output_digest,
        output_name=name,
        pointer=source.pointer,
        run_id=db.get(StateVersionRow, row.state_version_id).created_by_run_id,
        state_version_id=row.state_version_id,
    )


def _resolve(db: Session, s: Services, interface: InterfaceRow) -> Resolution:
    spec, owner, found = interface.spec, db.find(CapsuleRow, interface.owner_id), Resolution()
    if owner and owner.status == "error" and owner.applied_run_id is None:
        raise NotReady("RunFailed", f'The first apply of "{full_name(owner)}" failed.', "Unknown")
    if owner and owner.status not in ("active", "stale", "error"):
        raise NotReady("OwnerNotReady", f'"{full_name(owner)}" is {owner.status}. Apply it first.')
    for name, source in (spec.inputs or {}).items():
        if isinstance(source, OutputInput):
            found.values[name], found.provenance[name] = _output(db, s, interface.owner_id, source)
        else:
            found.values[name] = source.value
            found.provenance[name] = Provenance(
                source="literal", spec_generation=interface.generation
            )
    if audience := spec.access.resource_uri_input:
        found.uri = resource_uri(found.values[audience])
    return found


def _require_audience(db: Session, s: Services, interface: InterfaceRow) -> None:
    if interface.resource_uri is None:
        message = "access.resourceUriInput must give an HTTPS URL without credentials."
        raise NotReady("InvalidResourceUri", message)
    if not hosts.is_proved(proof := hosts.ensure_proof(db, interface)):
        raise NotReady("OAuthResourceUnauthorized", hosts.instructions(s.vault, proof))
    if not hosts.claim_audience(
        db, interface, shared=interface.resource_uri == resource_uri(s.public_url + MCP_PATH)
    ):
        message = f"Another Interface is the audience {interface.resource_uri}. Retire it first."
        raise NotReady("OAuthResourceUnauthorized", message)


def _require_deliverable(
    db: Session, s: Services, interface: InterfaceRow, binding: BindingRow
) -> None:
    delivery = binding.delivery
    if interface.phase != "Resolved":
        raise NotReady("InterfaceNotReady", f"The Interface is {interface.phase}.")
    if delivery.type not in ("none", "oauth2") or delivery.credential_ref or delivery.options:
        message = "This server delivers none and oauth2, without credentialRef or options."
        raise NotReady("UnsupportedDelivery", message)
    if delivery.type == "oauth2":
        if binding.subject_kind != "Principal":
            raise NotReady("UnsupportedDelivery", "oauth2 is delivered only to a Principal.")
        if why := why_no_tokens(interface.spec):
            raise NotReady("UnsupportedDelivery", why)
        _require_audience(db, s, interface)


def refresh_binding(
    db: Session, s: Services, interface: InterfaceRow, binding: BindingRow
) -> BindingRow:
    try:
        _require_deliverable(db, s, interface, binding)
    except NotReady as problem:
        return bindings.record_readiness(db, binding, interface.resolved_revision, problem)
    return bindings.record_readiness(db, binding, interface.resolved_revision, None)


def _pass_on_audience(db: Session, s: Services, before: InterfaceRow) -> None:
    hosts.release_audience(db, before.id)
    same = (
        InterfaceRow.workspace_id == before.workspace_id,
        InterfaceRow.resource_uri == before.resource_uri,
    )
    for waiting in interfaces.live(db, *same, InterfaceRow.id != before.id):
        refresh(db, s, waiting)


def refresh(db: Session, s: Services, before: InterfaceRow) -> InterfaceRow:
    try:
        interface = status.mark_resolved(db, before, _resolve(db, s, before))
    except NotReady as problem:
        interface = status.mark_unresolved(db, before, problem)
    if before.resource_uri not in (None, interface.resource_uri):
        _pass_on_audience(db, s, before)
    for binding in interfaces.live_bindings(db, BindingRow.interface_id == interface.id):
        refresh_binding(db, s, interface, binding)
    return interface


def retire(db: Session, s: Services, before: InterfaceRow, actor: str | None) -> InterfaceRow:
    interface = declarations.retire(db, before, actor)
    if before.resource_uri:
        _pass_on_audience(db, s, before)
    return interface


def follow_capsule(db: Session, s: Services, capsule_id: str) -> None:
    """After anything that changes a Capsule's status or Outputs."""
    capsule = db.get(CapsuleRow, capsule_id)
    interfaces.lock(db, capsule.workspace_id)
    reading = InterfaceRow.capsule_ids.contains(capsule.id, autoescape=True)
    for found in interfaces.live(db, InterfaceRow.workspace_id == capsule.workspace_id, reading):
        if found.owner_id == capsule.id and capsule.status == "destroyed":
            retire(db, s, db.get(InterfaceRow, found.id), None)
        else:
            refresh(db, s, db.get(InterfaceRow, found.id))
