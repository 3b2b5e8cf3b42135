"""Intents: each blueprint as it was last applied, and how materializing it went."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import new_id
from takosumi.base.paging import Window, page
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import IntentRow
from takosumi.schemas import codec
from takosumi.schemas.blueprints import Blueprint, FailurePage, MaterializationFailure


def _of_capsule(db: Session, capsule_id: str) -> list[IntentRow]:
    return db.all(sa.select(IntentRow).filter_by(capsule_id=capsule_id))


def _outdated(db: Session, capsule_id: str, blueprints: list[Blueprint]) -> list[IntentRow]:
    wanted = set(map(codec.canonical, blueprints))
    return [
        row for row in _of_capsule(db, capsule_id) if codec.canonical(row.blueprint) not in wanted
    ]


def withdraw_outdated_failures(db: Session, capsule_id: str, blueprints: list[Blueprint]) -> None:
    """With a change of configuration: no retry may make what is no longer asked for."""
    for intent in _outdated(db, capsule_id, blueprints):
        if intent.code:
            db.delete(IntentRow, IntentRow.id == intent.id)


def replace(db: Session, capsule: CapsuleRow, blueprints: list[Blueprint]) -> list[IntentRow]:
    """One for each blueprint. That of an unchanged blueprint is kept."""
    for intent in _outdated(db, capsule.id, blueprints):
        db.delete(IntentRow, IntentRow.id == intent.id)
    kept = {intent.blueprint_key: intent for intent in _of_capsule(db, capsule.id)}
    return [
        kept.get(blueprint.key)
        or db.insert(
            IntentRow,
            id=new_id("intent"),
            workspace_id=capsule.workspace_id,
            capsule_id=capsule.id,
            blueprint_key=blueprint.key,
            blueprint=blueprint,
        )
        for blueprint in blueprints
    ]


def mark_materialized(db: Session, intent: IntentRow) -> None:
    db.update(IntentRow, intent.id, attempts=intent.attempts + 1, code=None, message=None)


def mark_failed(db: Session, intent: IntentRow, code: str, message: str) -> None:
    db.update(IntentRow, intent.id, attempts=intent.attempts + 1, code=code, message=message)
    activity.record(db, None, "interface_intent.failed", intent, code=code)


def list_failures(
    db: Session, caller: Caller, workspace_id: str, window: Window, capsule_id: str | None = None
) -> FailurePage:
    access.require(db, caller, Action.READ, workspace_id)
    where = [IntentRow.workspace_id == workspace_id, IntentRow.code.is_not(None)]
    if capsule_id:
        where.append(IntentRow.capsule_id == capsule_id)
    rows, cursor = page(db, IntentRow, window, *where)
    return FailurePage(
        failures=[MaterializationFailure.of(row, intent_id=row.id) for row in rows],
        next_cursor=cursor,
    )
