"""Each reason for which a Capsule waits, in words, with the step that ends the wait."""

from takosumi.base.database import Session
from takosumi.base.errors import Refusal
from takosumi.ledger import connections, nodes, runs
from takosumi.ledger.connections.users import Use
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.schemas.conditions import CapsuleCondition, NextStep
from takosumi.schemas.consumed import ConsumedInterface
from takosumi.schemas.freezes import FreezeMark
from takosumi.schemas.selection import full_name


def _of(reason: str, step: NextStep, message: str, run: RunRow | None = None) -> CapsuleCondition:
    return CapsuleCondition(
        reason=reason, message=message, next_step=step, run_id=run.id if run else None
    )


def at_work(db: Session, run: RunRow) -> CapsuleCondition:
    if pool := nodes.missing_pool(db, run.id):
        return _of("no_worker", "mend", f'No worker serves the pool "{pool}".', run)
    if run.applied_by:
        return _of("applying", "wait", "A plan is being applied.", run)
    return _of("planning", "wait", "A plan is being made.", run)


def awaiting_review(run: RunRow) -> CapsuleCondition:
    """It is stored, so it does not say whether the plan is approved: an approval can lapse."""
    if run.stage == Stage.AWAITING_APPROVAL or run.has_changes:
        return _of("awaiting_review", "review", "A plan waits for review.", run)
    message = "Its plan changes nothing. Applying it records the commit as deployed."
    return _of("empty_plan", "review", message, run)


def plan_open(run: RunRow) -> CapsuleCondition:
    message = "Auto-update waits until an open Run is applied or cancelled."
    return _of("plan_open", "review", message, run)


def unacknowledged(run: RunRow) -> CapsuleCondition:
    message = "An apply was interrupted. Check its resources, then acknowledge it."
    return _of("acknowledgement_required", "acknowledge", message, run)


def failed(run: RunRow | None) -> CapsuleCondition:
    if run is None:
        return _of("marked_failed", "plan", "Someone marked it as failed.")
    if run.error_code == runs.ACTION_FAILED:
        message = "A lifecycle action did not finish, and may have done part of its work."
        return _of("action_unfinished", "plan", message, run)
    if run.apply_started_at:
        return _of("apply_failed", "plan", "The last apply did not finish.", run)
    if run.stage == Stage.CANCELLED:
        return _of("plan_cancelled", "plan", "Its plan was cancelled.", run)
    return _of("plan_failed", "plan", "Its plan failed.", run)


def sync_failed(run: RunRow) -> CapsuleCondition:
    return _of("sync_failed", "mend", "Its ref could not be fetched.", run)


def awaiting_producer(producer: CapsuleRow, *, has_failed: bool = False) -> CapsuleCondition:
    if producer.hold == "updating" and not has_failed:
        found = _of("producer_updating", "wait", f'"{full_name(producer)}" is updated first.')
    elif producer.hold == "behind" and not has_failed:
        found = _of(
            "producer_behind", "mend_producer", f'"{full_name(producer)}" is not up to date.'
        )
    else:
        message = f'It waits for "{full_name(producer)}", whose update needs a person.'
        found = _of("producer_blocked", "mend_producer", message)
    return found.model_copy(update={"producer_capsule_id": producer.id})


def refused(refusal: Refusal) -> CapsuleCondition:
    return _of(
        refusal.reason, "resume" if refusal.reason == "forbidden" else "mend", refusal.message
    )


def not_applied() -> CapsuleCondition:
    return _of("not_applied", "plan", "It has not been applied yet.")


def configuration_not_applied() -> CapsuleCondition:
    message = "Its configuration or Dependencies have changes that nobody has applied."
    return _of("configuration_not_applied", "plan", message)


def partly_applied(run: RunRow) -> CapsuleCondition:
    return _of("partly_applied", "plan", "The last apply was limited to some resources.", run)


def paused() -> CapsuleCondition:
    return _of(
        "auto_update_paused",
        "resume",
        "A rollback, a move of resources or a producer's release has paused auto-update.",
    )


def awaiting_sync() -> CapsuleCondition:
    message = (
        "A newer commit was fetched by hand. Auto-update takes it at the next webhook or check."
    )
    return _of("awaiting_sync", "plan", message)


def new_commit() -> CapsuleCondition:
    return _of("new_commit", "plan", "A newer commit waits to be planned.")


def new_inputs() -> CapsuleCondition:
    return _of("new_inputs", "plan", "A Dependency has new values that wait to be planned.")


def frozen(mark: FreezeMark) -> CapsuleCondition:
    return _of("frozen", "unfreeze", f"It is {mark}")


def lost_interface(use: ConsumedInterface) -> CapsuleCondition:
    if use.chosen:
        cause = f'The Interface {use.chosen.label}, which it calls as "{use.key}", is gone'
        found = _of("interface_gone", "mend", f"{cause} or no longer fits. Choose another.")
    else:
        found = _of("interface_not_chosen", "mend", f'No Interface is chosen for "{use.key}".')
    return found.model_copy(update={"interface_alias": use.key})


def unusable_connection(uses: list[Use]) -> CapsuleCondition | None:
    for use in uses:
        status = connections.status_of(use.connection) if use.connection else "revoked"
        if status != "verified":
            fields = " and ".join(map(str, use.fields))
            problem = {
                "revoked": f"was revoked. Choose another for {fields}",
                "expired": f"has expired. Rotate it, or choose another for {fields}",
            }.get(status, f"has failed its test. Rotate it, or choose another for {fields}")
            found = _of(f"connection_{status}", "mend", f'The Connection "{use.name}" {problem}.')
            about = {"connection_id": use.id, "connection_name": use.name, "fields": use.fields}
            return found.model_copy(update=about)
    return None
