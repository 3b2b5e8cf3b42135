"""Creating and revoking Bindings, and recording whether they are Ready."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity
from takosumi.ledger.interfaces import conditions, held_by, validation
from takosumi.ledger.interfaces.conditions import NotReady, with_condition
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow, InterfaceTokenRow
from takosumi.schemas import codec
from takosumi.schemas.interfaces import BindingCreate, BindingPhase, MaterializedFrom, SubjectRef


def newest(db: Session, interface_id: str, subject: SubjectRef) -> BindingRow | None:
    query = sa.select(BindingRow).filter_by(
        interface_id=interface_id, subject_kind=subject.kind, subject_id=subject.id
    )
    return db.first(query.order_by(BindingRow.number.desc()))


def may_reach(db: Session, interface_id: str, account_id: str, permissions: list[str]) -> bool:
    """Once a person has been revoked, their apps get no more than they are granted afterwards."""
    person = SubjectRef(kind="Principal", id=account_id)
    revoked = sa.select(BindingRow).filter_by(interface_id=interface_id)
    if not db.first(revoked.where(held_by(account_id), BindingRow.revoked_by.is_not(None))):
        return True
    own = newest(db, interface_id, person)
    return bool(own and own.phase != "Revoked" and set(permissions) <= set(own.permissions))


def lift_revocations(db: Session, own: BindingRow, theirs: sa.ColumnElement[bool]) -> None:
    """Lets sign-ins make again those Bindings of a person's apps that `own` now covers."""
    query = sa.select(BindingRow).filter_by(interface_id=own.interface_id).where(theirs)
    for old in db.all(query.where(BindingRow.revoked_by.is_not(None))):
        if old.subject_id != own.subject_id and set(old.permissions) <= set(own.permissions):
            db.update(BindingRow, old.id, revoked_by=None)


def insert(
    db: Session,
    interface: InterfaceRow,
    request: BindingCreate,
    origin: MaterializedFrom | None = None,
    consumer_capsule_id: str | None = None,
) -> BindingRow:
    subject = request.subject_ref
    validation.check_binding(request)
    if subject.kind == "Capsule":
        access.load_within(db, interface.workspace_id, CapsuleRow, subject.id)
    last = newest(db, interface.id, subject)
    binding = db.insert_new(
        BindingRow,
        id=new_id("ifb"),
        workspace_id=interface.workspace_id,
        interface_id=interface.id,
        subject_kind=subject.kind,
        subject_id=subject.id,
        number=last.number + 1 if last else 1,
        permissions=request.permissions,
        delivery=request.delivery,
        materialized_from=origin,
        consumer_capsule_id=consumer_capsule_id,
    )
    if binding is None:
        raise Conflict(
            f"{subject.id} already has a Binding here. Revoke it first.", code="already_exists"
        )
    return binding


def create(
    db: Session,
    interface: InterfaceRow,
    request: BindingCreate,
    actor: str | None,
    origin: MaterializedFrom | None = None,
    consumer_capsule_id: str | None = None,
) -> BindingRow:
    binding = insert(db, interface, request, origin, consumer_capsule_id)
    activity.record(db, actor, "interface_binding.created", binding, interfaceId=interface.id)
    return binding


def _end_tokens(db: Session, binding: BindingRow) -> None:
    """Whatever changes in a Binding, the tokens that were minted before it are over."""
    db.delete(InterfaceTokenRow, InterfaceTokenRow.binding_id == binding.id)


def record_readiness(
    db: Session, binding: BindingRow, revision: int, problem: NotReady | None
) -> BindingRow:
    """For that revision of its Interface. Recording the same again writes nothing."""
    phase: BindingPhase = "NotReady" if problem else "Ready"
    new = problem.condition(binding.generation) if problem else conditions.ready(binding.generation)
    merged = with_condition(binding.conditions, new)
    before = binding.phase, binding.observed_interface_revision, binding.conditions
    if codec.canonical(before) == codec.canonical((phase, revision, merged)):
        return binding
    _end_tokens(db, binding)
    return db.update(
        BindingRow, binding.id, phase=phase, observed_interface_revision=revision, conditions=merged
    )


def revoke(db: Session, binding: BindingRow, why: str, actor: str | None = None) -> BindingRow:
    generation = binding.generation + 1
    activity.record(
        db, actor, "interface_binding.revoked", binding, interfaceId=binding.interface_id
    )
    _end_tokens(db, binding)
    condition = NotReady("Revoked", why).condition(generation)
    return db.update(
        BindingRow,
        binding.id,
        phase="Revoked",
        generation=generation,
        revoked_by=actor,
        conditions=with_condition(binding.conditions, condition),
    )
