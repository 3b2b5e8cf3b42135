"""State edits where approval rules hold. The edit waits as a Run, and is reviewed like a plan."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import activity, capsules, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import results, reviews
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit, StoredState
from takosumi.ledger.tables.runs import Kind, RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.rules import Review
from takosumi.schemas.state import StateOrigin
from takosumi.workflows.run_requests import ending
from takosumi.workflows.run_requests.plan import deployed_snapshot
from takosumi.workflows.services import Services


def required_review(db: Session, capsule: CapsuleRow) -> Review | None:
    """None where the owner who edits could give the only approval unasked."""
    review = reviews.required(db, capsule.workspace_id, capsule.environment, ["state_edit"])
    is_held = review and (
        review.required > 1 or review.not_by_requester or "environment" in review.reasons
    )
    return review if is_held else None


def begin(db: Session, capsule: CapsuleRow, actor: str, edit: PendingEdit | None = None) -> RunRow:
    kind: Kind = "state_edit" if edit else "restore"
    run = runs.create(db, kind, capsule.workspace_id, actor, edit, capsule=capsule)
    results.pin_code(db, results.pin_state(db, run, capsule), deployed_snapshot(db, capsule))
    return runs.move(db, run, Stage.RUNNING)


def make_current(
    db: Session, run: RunRow, actor: str, stored: StoredState, origin: StateOrigin
) -> StateVersionRow:
    capsule = db.get(CapsuleRow, run.capsule_id)
    current = state.current(db, capsule)
    version = state.add(db, run, stored, origin, partial=bool(current and current.partial))
    runs.move(db, results.save_state(db, run, version.id), Stage.SUCCEEDED)
    why = f"The state was replaced by hand, in generation {version.generation}."
    runs.expire_plans(db, capsule.id, "state_generation_mismatch", why)
    activity.record(db, actor, "state_version.created", version, run.id, origin=origin)
    return version


def require_applicable(db: Session, run: RunRow) -> None:
    capsule = db.get(CapsuleRow, run.capsule_id)
    capsules.require_live(capsule)
    capsules.require_idle(capsule)
    if capsule.current_state_version_id != run.base_state_version_id:
        message = "The state has changed since this edit was made. Make it again."
        raise Conflict(message, reason="state_generation_mismatch")


def apply(db: Session, caller: Caller, s: Services, run: RunRow) -> RunRow:
    capsules.lock(db, caller, run.capsule_id or "", Action.OWN)
    require_applicable(db, run)
    review, actor = reviews.require_approved(db, run), caller.account_id
    run = runs.queue_apply(db, run, actor, review)
    edit = runs.options_of(run, PendingEdit)
    run = runs.move(db, run, Stage.APPLYING)
    if edit.releases:
        runs.move(db, run, Stage.SUCCEEDED)
        ending.end(db, s, db.get(CapsuleRow, run.capsule_id), actor, "released")
    else:
        make_current(db, run, actor, edit.stored, edit.origin)
    return db.get(RunRow, run.id)
