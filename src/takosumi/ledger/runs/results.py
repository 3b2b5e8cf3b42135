"""What a Run's job records as it goes: what it began from, and what it made."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest, now
from takosumi.ledger import activity, consumed, runs
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.rules import Review, status_of
from takosumi.schemas.runs import (
    ChangeCounts,
    Counterpart,
    Preview,
    RefreshProgress,
    Timings,
    UnsettledResource,
)


def pin_state(db: Session, run: RunRow, capsule: CapsuleRow) -> RunRow:
    return db.update(
        RunRow,
        run.id,
        base_state_generation=capsule.current_state_generation,
        base_state_version_id=capsule.current_state_version_id,
    )


def pin_rotations(db: Session, run: RunRow, rotations: dict[str, int]) -> RunRow:
    return run if rotations == run.rotations else db.update(RunRow, run.id, rotations=rotations)


def pair(db: Session, giver: RunRow, receiver: RunRow) -> list[RunRow]:
    """The two state edits of a move between Capsules."""
    found = []
    for run, other in ((giver, receiver), (receiver, giver)):
        counterpart = Counterpart(
            run_id=other.id, capsule_id=other.capsule_id or "", receives=other is receiver
        )
        edit = runs.options_of(run, PendingEdit).model_copy(update={"counterpart": counterpart})
        found.append(db.update(RunRow, run.id, options=edit))
    return found


def pin_dependencies(db: Session, run: RunRow, snapshot_id: str | None) -> RunRow:
    return db.update(RunRow, run.id, dependency_snapshot_id=snapshot_id)


def save_generated_config(db: Session, run: RunRow, ref: str) -> None:
    db.update(RunRow, run.id, generated_config_ref=ref)


def save_preview(db: Session, run: RunRow, changes: ChangeCounts, ref: str) -> None:
    db.update(RunRow, run.id, preview=Preview(changes=changes), preview_ref=ref)
    db.publish(run.workspace_id)


def save_progress(db: Session, run: RunRow, progress: RefreshProgress) -> None:
    db.update(RunRow, run.id, refresh_progress=progress)
    db.publish(run.id)


def save_course(db: Session, run: RunRow, timings: Timings, preview: Preview | None) -> None:
    """Of a plan that has ended. `preview` says how the two compare."""
    db.update(RunRow, run.id, timings=timings, preview=preview)


def pin_code(db: Session, run: RunRow, snapshot: SnapshotRow) -> RunRow:
    return db.update(RunRow, run.id, source_snapshot_id=snapshot.id)


def finish_sync(db: Session, run: RunRow, snapshot: SnapshotRow) -> RunRow:
    run = db.update(
        RunRow, run.id, source_snapshot_id=snapshot.id, resolved_commit=snapshot.resolved_commit
    )
    return runs.move(db, run, Stage.SUCCEEDED)


def save_plan(
    db: Session,
    run: RunRow,
    plan: PlanRow,
    diff: PlanDiff,
    review: Review | None,
    report_id: str | None,
) -> RunRow:
    db.add(plan)
    rebinds = kinds.of(run).deploys and any(use.changed for use in consumed.of_plan(db, run))
    is_refresh = runs.plan_options(run).mode == "refresh"
    return db.update(
        RunRow,
        run.id,
        compatibility_report_id=report_id,
        planned_at=now(),
        plan_digest=plan.apply_expected.plan_digest,
        summary=diff.summary,
        changes=diff.changes,
        has_changes=bool(diff.changes.kinds or (is_refresh and diff.drift) or rebinds),
        policy_status=status_of(plan.findings),
        review=review,
    )


def save_drift_marks(db: Session, run: RunRow, marks: list[str]) -> None:
    db.update(PlanRow, run.id, drift_marks=marks)


def describe_edit(db: Session, run: RunRow) -> RunRow:
    """The digest binds an approval to both the edit and the state that it was made on."""
    edit = runs.options_of(run, PendingEdit)
    plan_digest = digest(f"{run.base_state_version_id} {edit.stored.digest}".encode())
    return db.update(
        RunRow, run.id, plan_digest=plan_digest, changes=edit.changes, has_changes=True
    )


def apply_at_once(db: Session, run: RunRow, actor: str) -> RunRow:
    """For an edit that needs no approval."""
    return db.update(RunRow, run.id, applied_by=actor, apply_started_at=now())


def submit_edit(db: Session, run: RunRow, review: Review | None) -> RunRow:
    run = db.update(
        RunRow,
        run.id,
        planned_at=now(),
        review=review,
    )
    run = runs.move(db, run, Stage.AWAITING_APPROVAL if review else Stage.PLANNED)
    activity.record(db, run.created_by, "run.state_edit_requested", run, capsuleId=run.capsule_id)
    return run


def save_checkpoint(db: Session, run_id: str, ref: str) -> str | None:
    """Returns the blob that is no longer needed."""
    run = db.get(RunRow, run_id, lock=True)
    if run.collected:
        return ref
    db.update(RunRow, run.id, checkpoint_ref=ref)
    return run.checkpoint_ref


def save_state(db: Session, run: RunRow, version_id: str, output_id: str | None = None) -> RunRow:
    return db.update(RunRow, run.id, state_version_id=version_id, output_id=output_id)


def drop_checkpoint(db: Session, run: RunRow) -> None:
    db.update(RunRow, run.id, checkpoint_ref=None)


def revise_interruption(
    db: Session,
    run: RunRow,
    unsettled: list[UnsettledResource],
    error: str,
    *,
    acknowledge_again: bool,
) -> RunRow:
    needed = run.needs_acknowledgement or acknowledge_again
    run = db.update(
        RunRow, run.id, unsettled_resources=unsettled, error=error, needs_acknowledgement=needed
    )
    runs.audit(db, run, "reported_late")
    return run


def mark_collected(db: Session, run: RunRow) -> None:
    db.update(RunRow, run.id, collected=True, checkpoint_ref=None)


def mark_interrupted(db: Session, run: RunRow, unsettled: list[UnsettledResource]) -> None:
    db.update(RunRow, run.id, unsettled_resources=unsettled, needs_acknowledgement=True)


def ask_acknowledgement(db: Session, run: RunRow) -> None:
    db.update(RunRow, run.id, needs_acknowledgement=True)
    db.changed.add(run.capsule_id or "")


def acknowledge(db: Session, run: RunRow, actor: str, reason: str | None) -> RunRow:
    if run.unsettled_resources is None:
        raise Conflict(f"Run {run.id} was not interrupted, so there is nothing to acknowledge.")
    if run.needs_acknowledgement:
        run = db.update(RunRow, run.id, needs_acknowledgement=False)
        runs.audit(db, run, "acknowledged", actor, reason=reason)
        activity.record(db, actor, "run.acknowledged", run, capsuleId=run.capsule_id)
    return run
