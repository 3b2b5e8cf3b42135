"""Which of a Capsule's variables its Dependencies set, and from where."""

from dataclasses import dataclass

from takosumi.base.database import Session
from takosumi.ledger import dependencies
from takosumi.ledger.tables.capsules import CapsuleRow


@dataclass(frozen=True)
class Supply:
    producer: CapsuleRow | None  # None if it is another Workspace's
    is_optional: bool  # the Capsule's own value holds while there is no such Output


def of_capsule(db: Session, capsule: CapsuleRow) -> dict[str, Supply]:
    found: dict[str, Supply] = {}
    for edge in dependencies.of_consumer(db, capsule.id):
        producer = db.find(CapsuleRow, edge.producer_capsule_id)
        own = producer if producer and producer.workspace_id == capsule.workspace_id else None
        optional = {item.to for item in edge.outputs.values() if not item.required}
        found |= {name: Supply(own, name in optional) for name in dependencies.supplied(db, edge)}
    return found
