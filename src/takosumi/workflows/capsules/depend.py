"""Adding and removing a Dependency."""

from takosumi.base.database import Session
from takosumi.ledger import access, capsules, dependencies
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.dependencies import DependencyRow
from takosumi.schemas.dependencies import Dependency, DependencyCreate
from takosumi.workflows import staleness


def add(db: Session, caller: Caller, capsule_id: str, request: DependencyCreate) -> Dependency:
    consumer = capsules.lock(db, caller, capsule_id)
    capsules.require_live(consumer)
    capsules.require_idle(consumer)
    dependency = dependencies.add(db, caller.account_id, consumer, request)
    staleness.refresh(db, consumer.id)
    return Dependency.of(dependency)


def remove(db: Session, caller: Caller, dependency_id: str) -> None:
    dependency = access.load(db, caller, Action.WRITE, DependencyRow, dependency_id)
    capsules.require_idle(capsules.lock(db, caller, dependency.consumer_capsule_id))
    if dependencies.remove(db, caller.account_id, dependency):
        staleness.refresh(db, dependency.consumer_capsule_id)
