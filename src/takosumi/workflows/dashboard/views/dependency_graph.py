"""What a person needs to read a Workspace's Dependencies, and to choose the ends of a new one."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access, dependencies
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import shares
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.dependencies import DependencyRow, ShareRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.ledger.tables.state import OutputRow
from takosumi.schemas.dependencies import Dependency, GraphNode
from takosumi.schemas.modules import CompatibilityReport

MOST_CHOICES = 200


@dataclass(frozen=True)
class DependencyGraph:
    edges: list[Dependency]
    nodes: dict[str, GraphNode]  # a producer in another Workspace is not among them
    next_cursor: str | None


@dataclass(frozen=True)
class DependencyEnds:
    outputs: dict[str, bool]  # whether each is sensitive
    variables: list[str]  # those that no Dependency sets yet
    state_variable: str | None  # None if the producer is in another Workspace


def _nodes(db: Session, query: sa.Select[CapsuleRow]) -> list[GraphNode]:
    return [GraphNode.of(row, capsule_id=row.id) for row in db.all(query)]


def _module(db: Session, capsule: CapsuleRow) -> CompatibilityReport:
    return snapshots.report_view(db.get(ReportRow, capsule.compatibility_report_id))


def read(
    db: Session, caller: Caller, workspace_id: str, window: Window, name: str = ""
) -> DependencyGraph:
    """With `name`, only the Dependencies with an end whose name contains it."""
    access.require(db, caller, Action.READ, workspace_id)
    ours = CapsuleRow.workspace_id == workspace_id
    ids = sa.select(CapsuleRow.id).where(ours)
    producer, consumer = DependencyRow.producer_capsule_id, DependencyRow.consumer_capsule_id
    where = [
        DependencyRow.workspace_id == workspace_id,
        ids.where(CapsuleRow.id == consumer, CapsuleRow.status != "destroyed").exists(),
    ]
    if name:
        named = ids.where(CapsuleRow.name.icontains(name, autoescape=True))
        where.append(producer.in_(named) | consumer.in_(named))
    rows, cursor = page(db, DependencyRow, window, *where)
    ends = {id for row in rows for id in (row.producer_capsule_id, row.consumer_capsule_id)}
    nodes = _nodes(db, sa.select(CapsuleRow).where(ours, CapsuleRow.id.in_(ends)))
    return DependencyGraph(list(map(Dependency.of, rows)), {n.capsule_id: n for n in nodes}, cursor)


def choices(db: Session, caller: Caller, workspace_id: str, name: str = "") -> list[GraphNode]:
    """Live Capsules whose name contains `name`."""
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(CapsuleRow).where(
        CapsuleRow.workspace_id == workspace_id,
        CapsuleRow.status != "destroyed",
        CapsuleRow.name.icontains(name, autoescape=True),
    )
    return _nodes(db, query.order_by(CapsuleRow.name, CapsuleRow.environment).limit(MOST_CHOICES))


def shared_producers(db: Session, caller: Caller, workspace_id: str) -> list[str]:
    """Capsules elsewhere whose Outputs this Workspace has accepted."""
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(ShareRow.producer_capsule_id).where(
        ShareRow.to_workspace_id == workspace_id,
        ShareRow.accepted_at.is_not(None),
        ShareRow.revoked_at.is_(None),
    )
    return list(db.execute(query.distinct().limit(MOST_CHOICES)).scalars())


def applied_outputs(
    db: Session, caller: Caller, workspace_id: str, capsule_id: str
) -> dict[str, bool]:
    """Whether each is sensitive."""
    access.require(db, caller, Action.READ, workspace_id)
    output = db.find(
        OutputRow, access.load_within(db, workspace_id, CapsuleRow, capsule_id).output_id
    )
    return {name: facts.sensitive for name, facts in output.facts.items()} if output else {}


def ends(
    db: Session, caller: Caller, workspace_id: str, producer_id: str, consumer_id: str
) -> DependencyEnds:
    access.require(db, caller, Action.READ, workspace_id)
    consumer = access.load_within(db, workspace_id, CapsuleRow, consumer_id)
    others = dependencies.of_consumer(db, consumer.id)
    taken = {name for other in others for name in dependencies.supplied(db, other)}
    free = [name for name in _module(db, consumer).root_module_variables if name not in taken]
    if shared := shares.shared_with(db, workspace_id, producer_id):
        return DependencyEnds({name: entry.sensitive for name, entry in shared.items()}, free, None)
    producer = access.load_within(db, workspace_id, CapsuleRow, producer_id)
    declared = {item.name: item.sensitive for item in _module(db, producer).root_module_outputs}
    outputs = declared | applied_outputs(db, caller, workspace_id, producer.id)
    return DependencyEnds(outputs, free, dependencies.state_variable(producer))
