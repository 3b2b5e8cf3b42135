"""Ending a Capsule without destroying anything."""

from typing import Literal

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import activity, capsules, dependencies, runs
from takosumi.ledger.capsules import following, status
from takosumi.ledger.dependencies import former_states
from takosumi.ledger.runs import alerts
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.workflows import resource_index
from takosumi.workflows.interfaces import blueprints, consumers, resolve
from takosumi.workflows.services import Services


def require_acknowledged(db: Session, capsule: CapsuleRow) -> None:
    if earlier := runs.unacknowledged(db, capsule.id):
        raise Conflict(
            f"Run {earlier.id} was interrupted, and resources may exist that the state lacks. "
            f"Check them, then run `takosumi acknowledge {earlier.id}`.",
            reason="acknowledgement_required",
            runId=earlier.id,
        )


def end(
    db: Session, s: Services, capsule: CapsuleRow, actor: str, how: Literal["abandoned", "released"]
) -> CapsuleRow:
    capsules.require_idle(capsule)
    require_acknowledged(db, capsule)
    for run in runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE, trials=True):
        runs.stop(db, run, actor)
    alerts.clear(db, capsule.id)
    activity.record(db, actor, f"capsule.{how}", capsule)
    for edge in dependencies.of_producer(db, capsule.id) if capsule.applied_run_id else []:
        if edge.former_state:  # it reads the old backend again, whose state is behind
            following.pause(db, edge.consumer_capsule_id)
    capsules.give_up_place(db, capsule)
    ended = status.apply_event(db, capsule.id, "removed")
    resource_index.update(db, s, capsule.id)
    resolve.follow_capsule(db, s, capsule.id)
    if capsule.applied_run_id:
        blueprints.materialize(db, s, ended, [])
        consumers.withdraw_outdated(db, ended)
    if capsule.former_state:
        former_states.link(db, capsule.id, capsule.former_state)
    return ended
