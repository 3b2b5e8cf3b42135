"""What applying an open plan would change beyond its own resources."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access, dependencies, interfaces, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import IntentRow, InterfaceRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas import codec
from takosumi.schemas.diff import ValueChange, first_step
from takosumi.schemas.interfaces import OutputInput


@dataclass(frozen=True)
class Effect:
    kind: Literal["declared", "redeclared", "retired", "resolved", "consumer"]
    name: str
    id: str | None = None  # of the Interface, or of the consuming Capsule
    outputs: tuple[str, ...] = ()


def _of_blueprints(db: Session, run: RunRow, owned: list[InterfaceRow]) -> Iterator[Effect]:
    settings = configs.settings_of(db, run)
    made = {row.blueprint_key: row for row in owned if row.blueprint_key}
    intents = db.all(sa.select(IntentRow).filter_by(capsule_id=run.capsule_id))
    applied = {codec.canonical(row.blueprint) for row in intents if row.code is None}
    for blueprint in settings.interface_blueprints or []:
        row = made.pop(blueprint.key, None)
        if codec.canonical(blueprint) not in applied:
            name = blueprint.name
            yield Effect("redeclared", name, row.id) if row else Effect("declared", name)
    yield from (Effect("retired", row.name, row.id) for row in made.values())


def _of_interfaces(db: Session, run: RunRow, changed: set[str]) -> list[Effect]:
    options = runs.plan_options(run)
    following = InterfaceRow.capsule_ids.contains(run.capsule_id, autoescape=True)
    rows = interfaces.live(db, InterfaceRow.workspace_id == run.workspace_id, following)
    owned, found = [row for row in rows if row.owner_id == run.capsule_id], []
    if options.mode == "plan":
        found = list(_of_blueprints(db, run, owned))
    elif options.mode == "destroy" and not options.target:
        found = [Effect("retired", row.name, row.id) for row in owned]
    named = {effect.id for effect in found}
    for row in rows:
        read = changed & {
            source.output_name
            for source in (row.spec.inputs or {}).values()
            if isinstance(source, OutputInput)
            and (source.capsule_id or row.owner_id) == run.capsule_id
        }
        if read and row.id not in named:
            found.append(Effect("resolved", row.name, row.id, tuple(sorted(read))))
    return found


def _of_consumers(db: Session, run: RunRow, changed: set[str]) -> Iterator[Effect]:
    """Those of other Workspaces are not the reader's to see."""
    for edge in dependencies.of_producer(db, run.capsule_id or ""):
        taken = {mapping.output for mapping in edge.outputs.values()}
        if edge.workspace_id == run.workspace_id and (read := changed & (taken or changed)):
            consumer = db.get(CapsuleRow, edge.consumer_capsule_id)
            yield Effect("consumer", consumer.name, consumer.id, tuple(sorted(read)))


def read(db: Session, caller: Caller, run_id: str, outputs: list[ValueChange]) -> list[Effect]:
    run = access.load(db, caller, Action.READ, RunRow, run_id)
    changed = {first_step(change.path) for change in outputs}
    return [*_of_interfaces(db, run, changed), *_of_consumers(db, run, changed)]
