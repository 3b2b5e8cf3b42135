"""From a Capsule's blueprints to its Interfaces.

An apply commits an intent for each blueprint and carries it out at once. One that fails stays on
record for a retry, and never keeps the apply's state from being committed.
"""

import structlog

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid, Refusal
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import access, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.interfaces import bindings, declarations, intents, validation
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, IntentRow, InterfaceRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas import interfaces as wire
from takosumi.schemas.blueprints import Blueprint, Retry
from takosumi.workflows.interfaces import declare, resolve
from takosumi.workflows.services import Services

log = structlog.get_logger()


def check(blueprints: list[Blueprint], graph: ModuleGraph) -> None:
    declared = {output.name for output in graph.root.outputs}
    for number, blueprint in enumerate(blueprints):
        try:
            validation.check_spec(blueprint.spec, blueprint.labels)
            for proposal in blueprint.bindings or []:
                validation.check_binding(proposal)
        except Invalid as refusal:
            raise Invalid(f"interfaceBlueprints.{number}.{refusal.message}") from None
        for name, source in (blueprint.spec.inputs or {}).items():
            if isinstance(source, wire.OutputInput) and (
                source.capsule_id or source.output_name not in declared
            ):
                raise Invalid(
                    f"interfaceBlueprints.{number}.spec.inputs.{name} must name one of this "
                    f"module's Outputs, without capsuleId: {', '.join(sorted(declared)) or 'none'}."
                )


def _make(db: Session, s: Services, capsule: CapsuleRow, blueprint: Blueprint) -> None:
    found = interfaces.live(
        db, InterfaceRow.owner_id == capsule.id, InterfaceRow.blueprint_key == blueprint.key
    )
    if found:
        patch = wire.InterfacePatch(
            name=blueprint.name, labels=blueprint.labels or {}, spec=blueprint.spec
        )
        interface = declare.apply_patch(db, s, found[0], patch, None)
    else:
        request = wire.InterfaceCreate(
            workspace_id=capsule.workspace_id,
            owner_ref=wire.OwnerRef(kind="Capsule", id=capsule.id),
            name=blueprint.name,
            labels=blueprint.labels,
            spec=blueprint.spec,
        )
        interface = resolve.refresh(db, s, declarations.create(db, request, None, blueprint.key))
    installer = wire.SubjectRef(kind="Principal", id=capsule.created_by)
    proposals = [(item, item.subject_ref or installer) for item in blueprint.bindings or []]
    subjects = {(subject.kind, subject.id) for _, subject in proposals}
    proposed = BindingRow.materialized_from.is_not(None), BindingRow.consumer_capsule_id.is_(None)
    for binding in interfaces.live_bindings(db, BindingRow.interface_id == interface.id, *proposed):
        if (binding.subject_kind, binding.subject_id) not in subjects:
            bindings.revoke(db, binding, "The blueprint no longer asks for it.")
    for item, subject in proposals:
        wanted = wire.BindingCreate(
            subject_ref=subject, permissions=item.permissions, delivery=item.delivery
        )
        origin = wire.MaterializedFrom(source="capsule_blueprint", key=item.key)
        declare.reconcile_binding(db, s, interface, wanted, origin)


def _attempt(db: Session, s: Services, intent: IntentRow) -> None:
    try:
        with db.connection.begin_nested():
            _make(db, s, db.get(CapsuleRow, intent.capsule_id), intent.blueprint)
    except Refusal as refusal:
        intents.mark_failed(db, intent, refusal.code, refusal.message)
    except TRANSIENT:
        raise
    except Exception:
        log.exception("A blueprint could not be materialized", intent=intent.id)
        intents.mark_failed(db, intent, "internal_error", "The server failed. Its log has more.")
    else:
        intents.mark_materialized(db, intent)


def materialize(db: Session, s: Services, capsule: CapsuleRow, blueprints: list[Blueprint]) -> None:
    """A blueprint that has not changed leaves its Interface as people have left it."""
    interfaces.lock(db, capsule.workspace_id)
    keys = [blueprint.key for blueprint in blueprints]
    dropped = InterfaceRow.blueprint_key.is_not(None), InterfaceRow.blueprint_key.not_in(keys)
    for interface in interfaces.live(db, InterfaceRow.owner_id == capsule.id, *dropped):
        resolve.retire(db, s, interface, None)
    for intent in intents.replace(db, capsule, blueprints):
        if intent.code or not intent.attempts:
            _attempt(db, s, intent)


def retry(db: Session, caller: Caller, s: Services, workspace_id: str, intent_id: str) -> Retry:
    access.require(db, caller, Action.WRITE, workspace_id)
    db.get(
        CapsuleRow, access.load_within(db, workspace_id, IntentRow, intent_id).capsule_id, lock=True
    )
    interfaces.lock(db, workspace_id)
    intent = access.load_within(db, workspace_id, IntentRow, intent_id)
    if intent.code is None:
        raise Conflict("It has been materialized, so there is nothing to retry.")
    _attempt(db, s, intent)
    return Retry(intent_id=intent.id)
