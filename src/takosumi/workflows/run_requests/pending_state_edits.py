"""State edits where approval rules hold. The edit waits as a Run, and is reviewed like a plan."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest, now
from takosumi.ledger import activity, capsules, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import reviews
from takosumi.ledger.runs.stages import Stage
from takosumi.ledger.state import Origin, StoredState
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.common import Wire
from takosumi.schemas.rules import Review
from takosumi.schemas.runs import ChangeCounts
from takosumi.workflows.run_requests.plan import deployed_snapshot


class PendingEdit(Wire):
    stored: StoredState
    origin: Origin
    diff_ref: str
    changes: ChangeCounts | None = None


def required_review(db: Session, capsule: CapsuleRow) -> Review | None:
    """None where the owner who edits could give the only approval unasked."""
    review = reviews.required(db, capsule.workspace_id, capsule.environment, ["state_edit"])
    is_held = review and (
        review.required > 1 or review.not_by_requester or "environment" in review.reasons
    )
    return review if is_held else None


def begin(db: Session, capsule: CapsuleRow, actor: str, **values: object) -> RunRow:
    run = runs.create(
        db,
        "restore",
        capsule.workspace_id,
        actor,
        capsule_id=capsule.id,
        environment=capsule.environment,
        source_snapshot_id=deployed_snapshot(db, capsule).id,
        base_state_generation=capsule.current_state_generation,
        base_state_version_id=capsule.current_state_version_id,
        **values,
    )
    return runs.move(db, run, Stage.RUNNING)


def make_current(
    db: Session, run: RunRow, actor: str, stored: StoredState, origin: Origin
) -> StateVersionRow:
    capsule = db.get(CapsuleRow, run.capsule_id)
    current = state.current(db, capsule)
    version = state.add(db, run, stored, origin, partial=bool(current and current.partial))
    runs.move(db, run, Stage.SUCCEEDED, state_version_id=version.id)
    why = f"The state was replaced by hand, in generation {version.generation}."
    runs.expire_plans(db, capsule.id, "state_generation_mismatch", why)
    activity.record(db, actor, "state_version.created", version, run.id, origin=origin)
    return version


def submit_for_review(
    db: Session, capsule: CapsuleRow, actor: str, edit: PendingEdit, review: Review
) -> RunRow:
    run = runs.move(
        db,
        begin(db, capsule, actor, options=edit),
        Stage.AWAITING_APPROVAL,
        planned_at=now(),
        plan_digest=digest(f"{capsule.current_state_version_id} {edit.stored.digest}".encode()),
        changes=edit.changes,
        has_changes=True,
        review=review,
    )
    activity.record(db, actor, "run.state_edit_requested", run, capsuleId=capsule.id)
    return run


def require_applicable(db: Session, run: RunRow) -> None:
    capsule = db.get(CapsuleRow, run.capsule_id)
    capsules.require_live(capsule)
    capsules.require_idle(capsule)
    if capsule.current_state_version_id != run.base_state_version_id:
        message = "The state has changed since this edit was made. Make it again."
        raise Conflict(message, reason="state_generation_mismatch")


def apply(db: Session, caller: Caller, run: RunRow) -> RunRow:
    capsules.lock(db, caller, run.capsule_id or "", Action.OWN)
    require_applicable(db, run)
    review, actor = reviews.require_approved(db, run), caller.account_id
    run = runs.move(db, run, Stage.APPLY_QUEUED, actor, applied_by=actor, review=review)
    edit = PendingEdit.model_validate(run.options)
    make_current(db, runs.move(db, run, Stage.APPLYING), actor, edit.stored, edit.origin)
    return db.get(RunRow, run.id)
