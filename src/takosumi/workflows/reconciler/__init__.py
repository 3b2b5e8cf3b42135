"""Compares what each Capsule should be with what is deployed, and takes the next step.

The ledger marks a Capsule whenever it, its Runs, its lane or its Dependencies change, and `run`
follows before that transaction commits. It looks only at how things stand, never at what has just
happened, so running it again is harmless. What no mark tells of, such as a member's return or a
plan's age, is found by `recheck_due`.
"""

from collections import defaultdict
from graphlib import TopologicalSorter

import structlog

from takosumi.base.database import Session
from takosumi.base.retry import is_transient, safe_summary
from takosumi.ledger import dependencies
from takosumi.ledger.capsules import following
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.workflows.reconciler import (
    auto_update,
    cleanup,
    conclusion,
    groups,
    pull_requests,
    standing,
)
from takosumi.workflows.services import Services

log = structlog.get_logger()


def attach(s: Services) -> Services:
    s.database.before_commit = lambda db: run(db, s)
    return s


def run(db: Session, s: Services) -> None:
    """A fault in here must not undo the transaction, which may hold an apply's state."""
    marked = set(db.changed)
    try:
        with db.connection.begin_nested():
            _in_order(db, s)
    except Exception as error:
        if is_transient(error):
            raise
        log.exception("Reconciling failed")
        db.changed.clear()
        for capsule_id in marked:
            _defer(db, s, capsule_id)


def reconcile(s: Services, capsule_id: str) -> None:
    """The job. Unlike `run`, it can wait for the Capsule's lock."""
    with s.database.write() as db:
        db.changed.add(db.get(CapsuleRow, capsule_id, lock=True).id)
        _in_order(db, s)


def give_up(s: Services, capsule_id: str, error: Exception) -> None:
    log.error("Reconciling failed", capsule_id=capsule_id, error=safe_summary(error))


def recheck_due(s: Services) -> None:
    with s.database.read() as db:
        due = following.due(db)
    for capsule_id in due:
        try:
            reconcile(s, capsule_id)
        except Exception as error:
            if is_transient(error):
                raise
            give_up(s, capsule_id, error)


def _defer(db: Session, s: Services, capsule_id: str) -> None:
    workspace_id, key = db.get(CapsuleRow, capsule_id).workspace_id, f"{capsule_id} reconcile"
    s.jobs.enqueue_ordered(
        db, "sources", "reconcile", capsule_id, key=key, workspace_id=workspace_id
    )


def _in_order(db: Session, s: Services) -> None:
    """Producers first, so that a consumer sees what they have just begun."""
    consumers = dependencies.downstream(db, set(db.changed))
    order = list(TopologicalSorter(consumers).static_order())[::-1]
    told: set[str] = set()  # a producer of theirs, at any distance, holds them in another way now
    seen = defaultdict[str, set[str]](set)  # by Source
    for capsule_id in order:
        if capsule_id in told:
            told |= consumers[capsule_id]
        elif capsule_id not in db.changed:
            continue
        if (capsule := following.try_lock(db, capsule_id)) is None:
            _defer(db, s, capsule_id)
            continue
        if _for_consumers(capsule) != _for_consumers(_reconcile(db, s, capsule)):
            told |= consumers[capsule_id]
        seen[capsule.source_id].add(capsule.id)
    for source_id, capsule_ids in seen.items():
        pull_requests.follow(db, s, source_id, capsule_ids)
    db.changed.clear()


def _for_consumers(capsule: CapsuleRow) -> tuple[object, ...]:
    return capsule.hold, capsule.run_group_id, capsule.status == "destroyed"


def _reconcile(db: Session, s: Services, capsule: CapsuleRow) -> CapsuleRow:
    if capsule.status in ("destroyed", "disabled"):
        following.conclude(db, capsule, None)
        return following.set_group(db, capsule, None)
    db.changed.discard(capsule.id)
    now = standing.read(db, capsule)

    def refreshed() -> standing.Standing:
        if capsule.id not in db.changed:
            return now
        db.changed.discard(capsule.id)
        return standing.read(db, db.get(CapsuleRow, capsule.id))

    cleanup.end_outdated(db, s, now)
    now = refreshed()
    obstacle = auto_update.advance(db, s, now)
    now = refreshed()
    groups.advance(db, s, now)
    now = refreshed()
    conclusion.record(db, s, now, obstacle)
    return db.get(CapsuleRow, capsule.id)
