"""Working out an Interface's inputs, and from them whether each of its Bindings is Ready.

It runs in the transaction that changed something, so a status is never behind what it derives from.
"""

from dataclasses import dataclass, field
from typing import Any

from jsonpointer import EndOfList, JsonPointer, JsonPointerException

from takosumi.base.database import Session
from takosumi.ledger import activity, interfaces
from takosumi.ledger.interfaces import hosts
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow, InterfaceTokenRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.schemas import codec
from takosumi.schemas.interfaces import Condition, Delivery, InterfaceSpec, OutputInput, Provenance
from takosumi.schemas.profiles import PROFILES, resource_uri
from takosumi.secrecy.credentials import find_credential
from takosumi.workflows.services import Services

MCP_PATH = "/mcp/operator-control/v1"
OWN_CONDITIONS = ("Ready", "FitsProfile")


class _NotReady(Exception):
    def __init__(self, reason: str, message: str, phase: str = "NotReady") -> None:
        self.reason, self.message, self.phase = reason, message, phase

    def condition(self, generation: int) -> Condition:
        status = "unknown" if self.phase == "Unknown" else "false"
        return Condition(
            type="Ready",
            status=status,
            reason=self.reason,
            message=self.message,
            observed_generation=generation,
        )


@dataclass
class _Resolution:
    values: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Provenance] = field(default_factory=dict)
    uri: str | None = None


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
    subject = f'The Output "{name}" of "{capsule.name}"'
    if row is None or found is None or name not in found.workspace_outputs:
        why = found.withheld_reasons.get(name) if found else None
        raise _NotReady("OutputUnavailable", f"{subject} {why.message if why else 'is missing'}.")
    try:
        value = _follow(found.workspace_outputs[name], source.pointer or "")
    except (JsonPointerException, ValueError):
        raise _NotReady(
            "OutputUnavailable", f"{subject} has nothing at {source.pointer}."
        ) from None
    last_key = [name, *JsonPointer(source.pointer or "").parts][-1]
    if find_credential({last_key: value}, by_name=True):
        raise _NotReady("OutputUnavailable", f"{subject} looks like it holds a credential.")
    return value, Provenance(
        source="capsule_output",
        output_id=row.id,
        output_digest=row.output_digest,
        output_name=name,
        pointer=source.pointer,
        run_id=db.get(StateVersionRow, row.state_version_id).created_by_run_id,
        state_version_id=row.state_version_id,
    )


def _resolve(db: Session, s: Services, interface: InterfaceRow, spec: InterfaceSpec) -> _Resolution:
    owner, found = db.find(CapsuleRow, interface.owner_id), _Resolution()
    if owner and owner.status == "error":
        raise _NotReady("RunFailed", f'The last apply of "{owner.name}" failed.', "Unknown")
    if owner and owner.status not in ("active", "stale"):
        raise _NotReady("OwnerNotReady", f'"{owner.name}" is {owner.status}. Apply it first.')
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


def _status(db: Session, s: Services, interface: InterfaceRow) -> dict[str, Any]:
    spec, generation = interfaces.spec_of(interface), interface.generation
    try:
        found = _resolve(db, s, interface, spec)
    except _NotReady as problem:
        kept = [item for item in interface.conditions if item["type"] != "FitsProfile"]
        return dict.fromkeys(("resolved_inputs", "provenance", "resource_uri")) | {
            "phase": problem.phase,
            "fits_profile": False,
            "conditions": interfaces.with_condition(kept, problem.condition(generation)),
        }
    ready = Condition(
        type="Ready", status="true", reason="Resolved", observed_generation=generation
    )
    profile = PROFILES.get((spec.type, spec.version))
    problems = profile.problems(spec, found.values) if profile else []
    kept = [item for item in interface.conditions if problems or item["type"] != "FitsProfile"]
    conditions = interfaces.with_condition(kept, ready)
    if problems:
        said = {"status": "false", "reason": "InvalidProfile", "message": "; ".join(problems)}
        conditions = interfaces.with_condition(
            [*conditions], ready.model_copy(update=said | {"type": "FitsProfile"})
        )
    before = interface.phase, interface.observed_generation, interface.resolved_inputs
    is_same = codec.canonical(before) == codec.canonical(("Resolved", generation, found.values))
    return {
        "phase": "Resolved",
        "resolved_revision": interface.resolved_revision + (not is_same),
        "resolved_inputs": found.values,
        "provenance": found.provenance,
        "resource_uri": found.uri,
        "fits_profile": bool(profile and not problems),
        "conditions": conditions,
    }


def _changes(row: InterfaceRow | BindingRow, values: dict[str, Any]) -> dict[str, Any]:
    return {
        k: v for k, v in values.items() if codec.canonical(v) != codec.canonical(getattr(row, k))
    }


def _require_audience(db: Session, s: Services, interface: InterfaceRow) -> None:
    if interface.resource_uri is None:
        message = "access.resourceUriInput must give an HTTPS URL without credentials."
        raise _NotReady("InvalidResourceUri", message)
    if not hosts.holds(proof := hosts.proof_for(db, interface)):
        raise _NotReady("OAuthResourceUnauthorized", hosts.instructions(s.vault, proof))
    if not hosts.claim(
        db, interface, shared=interface.resource_uri == resource_uri(s.public_url + MCP_PATH)
    ):
        message = f"Another Interface is the audience {interface.resource_uri}. Retire it first."
        raise _NotReady("OAuthResourceUnauthorized", message)


def _require_deliverable(
    db: Session, s: Services, interface: InterfaceRow, binding: BindingRow
) -> None:
    delivery = Delivery.model_validate(binding.delivery)
    if interface.phase != "Resolved":
        raise _NotReady("InterfaceNotReady", f"The Interface is {interface.phase}.")
    if delivery.type not in ("none", "oauth2") or delivery.credential_ref or delivery.options:
        message = "This server delivers none and oauth2, without credentialRef or options."
        raise _NotReady("UnsupportedDelivery", message)
    if delivery.type == "oauth2":
        if binding.subject_kind != "Principal":
            raise _NotReady("UnsupportedDelivery", "oauth2 is delivered only to a Principal.")
        _require_audience(db, s, interface)


def _update_binding(
    db: Session, binding: BindingRow, condition: Condition, **values: Any
) -> BindingRow:
    changes = _changes(
        binding, values | {"conditions": interfaces.with_condition(binding.conditions, condition)}
    )
    if not changes:
        return binding
    # Whatever changed, the tokens that were minted before it are over.
    db.delete(InterfaceTokenRow, InterfaceTokenRow.binding_id == binding.id)
    return db.update(BindingRow, binding.id, **changes)


def refresh_binding(
    db: Session, s: Services, interface: InterfaceRow, binding: BindingRow
) -> BindingRow:
    try:
        _require_deliverable(db, s, interface, binding)
        phase = "Ready"
        condition = Condition(
            type="Ready", status="true", reason="Resolved", observed_generation=binding.generation
        )
    except _NotReady as problem:
        phase, condition = "NotReady", problem.condition(binding.generation)
    return _update_binding(
        db, binding, condition, phase=phase, observed_interface_revision=interface.resolved_revision
    )


def revoke(db: Session, binding: BindingRow, why: str, actor: str | None = None) -> BindingRow:
    generation = binding.generation + 1
    condition = _NotReady("Revoked", why).condition(generation)
    activity.record(
        db, actor, "interface_binding.revoked", binding, interfaceId=binding.interface_id
    )
    return _update_binding(
        db, binding, condition, phase="Revoked", generation=generation, revoked_by=actor
    )


def _pass_on_audience(db: Session, s: Services, before: InterfaceRow) -> None:
    hosts.release(db, before.id)
    same = (
        InterfaceRow.workspace_id == before.workspace_id,
        InterfaceRow.resource_uri == before.resource_uri,
    )
    for waiting in interfaces.live(db, *same, InterfaceRow.id != before.id):
        refresh(db, s, waiting)


def refresh(db: Session, s: Services, before: InterfaceRow) -> InterfaceRow:
    changes = _changes(before, _status(db, s, before) | {"observed_generation": before.generation})
    interface = db.update(InterfaceRow, before.id, **changes) if changes else before
    if before.resource_uri and "resource_uri" in changes:
        _pass_on_audience(db, s, before)
    for binding in interfaces.live_bindings(db, BindingRow.interface_id == interface.id):
        refresh_binding(db, s, interface, binding)
    return interface


def retire(db: Session, s: Services, before: InterfaceRow, actor: str | None) -> InterfaceRow:
    generation = before.generation + 1
    ended = _NotReady("Retired", "The Interface is retired.")
    for binding in interfaces.live_bindings(db, BindingRow.interface_id == before.id):
        revoke(db, binding, ended.message)
    interface = db.update(
        InterfaceRow,
        before.id,
        phase="Retired",
        generation=generation,
        observed_generation=generation,
        fits_profile=False,
        conditions=interfaces.with_condition([], ended.condition(generation)),
        **dict.fromkeys(("resolved_inputs", "provenance", "resource_uri")),
    )
    if before.resource_uri:
        _pass_on_audience(db, s, before)
    activity.record(db, actor, "interface.retired", interface)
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
