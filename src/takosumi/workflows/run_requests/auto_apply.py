"""Applying an automatic plan in the name of the member who turned auto-update on."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Refusal
from takosumi.ledger import access, activity, capsules, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.services import Services


def record_refusal(
    db: Session, capsule: CapsuleRow, refusal: Refusal, run_id: str | None = None
) -> None:
    facts = {"reason": refusal.reason, "message": refusal.message}
    activity.record(db, None, "capsule.auto_update_failed", capsule, run_id, **facts)


def turn_off(db: Session, capsule: CapsuleRow, why: Refusal) -> None:
    record_refusal(db, capsules.set_auto_update(db, capsule, None), why)


def sponsor(db: Session, capsule: CapsuleRow) -> str:
    if capsule.auto_update_by is None:
        raise Conflict("Auto-update was turned off.", reason="auto_update_off")
    if db.get(WorkspaceRow, capsule.workspace_id).archived_at:
        raise Conflict("The Workspace is archived.", reason="workspace_archived")
    access.require(db, Caller(capsule.auto_update_by), Action.WRITE, capsule.workspace_id)
    return capsule.auto_update_by


def apply_if_harmless(db: Session, s: Services, run: RunRow) -> None:
    """A plan that needs approval waits for a person, like any other."""
    if runs.plan_options(run).automatic and run.stage == Stage.PLANNED and run.has_changes:
        capsule = db.get(CapsuleRow, run.capsule_id)
        try:
            applies.start(db, s, run, sponsor(db, capsule))
        except Refusal as refusal:
            record_refusal(db, capsule, refusal, run.id)
