"""Dependencies between Capsules. They never form a cycle."""

from graphlib import TopologicalSorter

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import shares
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.dependencies import DependencyRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.dependencies import (
    Dependencies,
    Dependency,
    DependencyCreate,
    Graph,
    GraphEdge,
    GraphNode,
)
from takosumi.schemas.selection import full_name


def _edges(where: sa.ColumnElement[bool]) -> sa.Select[DependencyRow]:
    """A destroyed consumer needs nothing any more."""
    consumer = CapsuleRow.id == DependencyRow.consumer_capsule_id
    query = sa.select(DependencyRow).join(CapsuleRow, consumer)
    return query.where(where, CapsuleRow.status != "destroyed").order_by(DependencyRow.id)


_OF_CONSUMER = _edges(DependencyRow.consumer_capsule_id == sa.bindparam("capsule"))
_OF_PRODUCERS = _edges(DependencyRow.producer_capsule_id.in_(sa.bindparam("ids", expanding=True)))


def of_consumer(db: Session, capsule_id: str) -> list[DependencyRow]:
    return db.all(_OF_CONSUMER, capsule=capsule_id)


def of_producer(db: Session, capsule_id: str) -> list[DependencyRow]:
    return db.all(_OF_PRODUCERS, ids=[capsule_id])


def of_workspace(db: Session, workspace_id: str) -> list[DependencyRow]:
    return db.all(_edges(DependencyRow.workspace_id == workspace_id))


def name_for(workspace_id: str, producer: CapsuleRow) -> str:
    """For messages."""
    elsewhere = "" if producer.workspace_id == workspace_id else " of another Workspace"
    return f'"{full_name(producer)}"{elsewhere}'


def state_variable(producer: CapsuleRow, dependency: object = None) -> str:
    """The variable that is given the path of a remote_state producer's Outputs."""
    by_name = f"{producer.name.replace('-', '_')}_state".lstrip("0123456789")
    return getattr(dependency, "state_variable", None) or by_name


def keep_state_variables(db: Session, producer: CapsuleRow) -> None:
    """Before it is renamed."""
    for edge in of_producer(db, producer.id):
        db.changed.add(edge.consumer_capsule_id)
        db.update(DependencyRow, edge.id, state_variable=state_variable(producer, edge))


def supplied(db: Session, dependency: DependencyRow | DependencyCreate) -> list[str]:
    """The consumer's variables that it sets."""
    names = [item.to for item in dependency.outputs.values()]
    producer = db.find(CapsuleRow, dependency.producer_capsule_id)
    is_named = dependency.sensitive or getattr(dependency, "former_state", None)
    is_state = dependency.mode == "remote_state" and not is_named
    return [*names, state_variable(producer, dependency)] if producer and is_state else names


def with_consumers(db: Session, workspace_id: str, capsule_ids: set[str]) -> set[str]:
    edges, found = of_workspace(db, workspace_id), set(capsule_ids)
    while more := {e.consumer_capsule_id for e in edges if e.producer_capsule_id in found} - found:
        found |= more
    return found


def downstream(db: Session, capsule_ids: set[str]) -> dict[str, set[str]]:
    """These Capsules and all that consume them, in any Workspace, each with its consumers."""
    found: dict[str, set[str]] = {}
    while level := capsule_ids - found.keys():
        found |= {id: set() for id in level}
        for edge in db.all(_OF_PRODUCERS, ids=[*level]):
            found[edge.producer_capsule_id].add(edge.consumer_capsule_id)
            capsule_ids = capsule_ids | {edge.consumer_capsule_id}
    return found


def upstream(db: Session, capsule: CapsuleRow) -> list[CapsuleRow]:
    """Its producers and theirs, nearest first. What happens in another Workspace is private."""
    found: dict[str, CapsuleRow] = {}
    level = {capsule.id}
    while level:
        theirs = sa.select(DependencyRow.producer_capsule_id).where(
            DependencyRow.consumer_capsule_id.in_(level)
        )
        rows = db.all(
            sa.select(CapsuleRow).where(CapsuleRow.id.in_(theirs)).order_by(CapsuleRow.id)
        )
        new = {
            r.id: r for r in rows if r.workspace_id == capsule.workspace_id and r.id not in found
        }
        found, level = found | new, set(new)
    return list(found.values())


def layers(db: Session, workspace_id: str, capsule_ids: set[str]) -> list[list[str]]:
    """Producers first."""
    sorter = TopologicalSorter[str](dict.fromkeys(capsule_ids, ()))
    for edge in of_workspace(db, workspace_id):
        if {edge.producer_capsule_id, edge.consumer_capsule_id} <= capsule_ids:
            sorter.add(edge.consumer_capsule_id, edge.producer_capsule_id)
    sorter.prepare()
    found = []
    while ready := sorted(sorter.get_ready()):
        found.append(ready)
        sorter.done(*ready)
    return found


def _producer(db: Session, consumer: CapsuleRow, request: DependencyCreate) -> CapsuleRow:
    producer_id = request.producer_capsule_id
    if request.visibility == "workspace":
        return access.load_within(db, consumer.workspace_id, CapsuleRow, producer_id)
    shared = shares.shared_with(db, consumer.workspace_id, producer_id)
    for mapping in request.outputs.values():
        if mapping.output not in shared:
            raise Conflict(
                f'No active OutputShare gives this Workspace "{mapping.output}" of Capsule '
                f"{producer_id}. Its Workspace makes one, and this one approves it.",
                reason="output_share_revoked",
            )
    return db.get(CapsuleRow, producer_id)


def would_be_cycle(db: Session, consumer: CapsuleRow, producer: CapsuleRow) -> bool:
    seen, level = set[str](), {producer.id}
    while level and consumer.id not in level:
        seen |= level
        edges = db.all(_edges(DependencyRow.consumer_capsule_id.in_(level)))
        level = {edge.producer_capsule_id for edge in edges} - seen
    return bool(level)


def _make_way_for_consent(db: Session, consumer: CapsuleRow, producer: CapsuleRow) -> None:
    if producer.former_state is None:
        raise Conflict(
            f'"{full_name(producer)}" has no former state for a block to name. Map each sensitive '
            "Output to a variable instead."
        )
    for edge in of_consumer(db, consumer.id):
        if edge.former_state and edge.producer_capsule_id == producer.id:
            db.delete(DependencyRow, DependencyRow.id == edge.id)


def add(
    db: Session,
    actor: str | None,
    consumer: CapsuleRow,
    request: DependencyCreate,
    *,
    from_code: bool = False,
) -> DependencyRow:
    if request.producer_capsule_id == consumer.id:
        raise Invalid("A Capsule cannot depend on itself.")
    producer = _producer(db, consumer, request)
    if producer.status == "destroyed":
        name = name_for(consumer.workspace_id, producer)
        raise Conflict(f"{name} is destroyed, so it has no Outputs.")
    # Two edges that would close a cycle together must see each other.
    for workspace_id in sorted({consumer.workspace_id, producer.workspace_id}):
        db.get(WorkspaceRow, workspace_id, lock=True)
    if would_be_cycle(db, consumer, producer):
        name = name_for(consumer.workspace_id, producer)
        message = f'{name} already depends on "{full_name(consumer)}": that is a cycle.'
        raise Conflict(message, reason="dependency_cycle")
    if request.sensitive:
        _make_way_for_consent(db, consumer, producer)
    taken = [name for other in of_consumer(db, consumer.id) for name in supplied(db, other)]
    for name in [] if from_code else supplied(db, request):
        if name in taken:
            raise Conflict(f'A Dependency already sets the variable "{name}". Remove it first.')
        taken.append(name)
    dependency = db.insert(
        DependencyRow,
        id=new_id("dep"),
        workspace_id=consumer.workspace_id,
        consumer_capsule_id=consumer.id,
        producer_capsule_id=request.producer_capsule_id,
        mode=request.mode,
        outputs=request.outputs,
        visibility=request.visibility,
        former_state=producer.former_state if from_code or request.sensitive else None,
        sensitive=request.sensitive or None,
    )
    db.changed.add(consumer.id)
    activity.record(db, actor, "dependency.created", dependency, producerCapsuleId=producer.id)
    return dependency


def remove(db: Session, actor: str | None, dependency: DependencyRow) -> None:
    if db.delete(DependencyRow, DependencyRow.id == dependency.id):
        db.changed.add(dependency.consumer_capsule_id)
        activity.record(db, actor, "dependency.deleted", dependency)


def list_dependencies(db: Session, caller: Caller, capsule_id: str) -> Dependencies:
    """What another Workspace does with shared Outputs is its own business."""
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    used_by = [d for d in of_producer(db, capsule.id) if d.workspace_id == capsule.workspace_id]
    return Dependencies(
        as_producer=list(map(Dependency.of, used_by)),
        as_consumer=list(map(Dependency.of, of_consumer(db, capsule.id))),
    )


def graph(db: Session, caller: Caller, workspace_id: str) -> Graph:
    access.require(db, caller, Action.READ, workspace_id)
    edges = of_workspace(db, workspace_id)
    needed = CapsuleRow.id.in_({edge.producer_capsule_id for edge in edges})
    query = sa.select(CapsuleRow).where(
        CapsuleRow.workspace_id == workspace_id, (CapsuleRow.status != "destroyed") | needed
    )
    return Graph(
        nodes=[GraphNode.of(c, capsule_id=c.id) for c in db.all(query.order_by(CapsuleRow.id))],
        edges=list(map(GraphEdge.of, edges)),
    )
