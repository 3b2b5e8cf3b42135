"""The idempotent record of an install, revision or configuration plan."""

from datetime import datetime
from typing import TypeVar

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound, Refusal
from takosumi.base.ids import new_id, now
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow, InstallOperation, InstallPlanRow
from takosumi.ledger.tables.documents import Empty, RevisionTarget
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow
from takosumi.schemas.installs import InstallDiagnostic, InstallPhase, InstallRequest

Request = TypeVar("Request", InstallRequest, RevisionTarget)
ENDED = ("reviewable", "failed")


def _checked_key(key: str | None) -> str:
    if not key:
        message = "Send an Idempotency-Key header, so that a retry cannot do the work twice."
        raise Refusal(message, code="idempotency_key_required")
    if len(key) > 256 or key != key.strip() or any(c < " " or c == "\x7f" for c in key):
        raise Refusal("Idempotency-Key: at most 256 bytes, without control characters.")
    return key


def find_replay(
    db: Session, caller: Caller, workspace_id: str, scope: str, key: str | None, request_digest: str
) -> InstallPlanRow | None:
    query = sa.select(InstallPlanRow).filter_by(
        workspace_id=workspace_id,
        created_by=caller.account_id,
        scope=scope,
        idempotency_key=_checked_key(key),
    )
    plan = db.first(query)
    if plan and plan.request_digest != request_digest:
        raise Conflict(
            "This Idempotency-Key was used for another request. Use a new key.",
            code="idempotency_conflict",
        )
    return plan


def begin(
    db: Session,
    caller: Caller,
    workspace_id: str,
    scope: str,
    key: str | None,
    operation: InstallOperation,
    request: InstallRequest | RevisionTarget | Empty,
    request_digest: str,
    capsule: CapsuleRow | None = None,
) -> tuple[InstallPlanRow, bool]:
    """The record for this key, and whether this call made it."""
    made = db.insert_new(
        InstallPlanRow,
        id=new_id({"install": "gip", "revision": "grp"}.get(operation, "cfp")),
        workspace_id=workspace_id,
        created_by=caller.account_id,
        scope=scope,
        idempotency_key=_checked_key(key),
        operation=operation,
        phase="syncing_source",
        request=request,
        request_digest=request_digest,
        capsule_id=capsule.id if capsule else None,
        install_config_id=capsule.install_config_id if capsule else None,
    )
    plan = made or find_replay(db, caller, workspace_id, scope, key, request_digest)
    if plan is None:
        raise LookupError("The install plan that took this key is missing")
    return plan, made is not None


def load(
    db: Session, caller: Caller, action: Action, operation: InstallOperation, id: str
) -> InstallPlanRow:
    plan = access.load(db, caller, action, InstallPlanRow, id)
    if plan.operation != operation:
        raise NotFound(f"There is no {operation} plan {id}.")
    return plan


def hold_variables(
    db: Session, vault: Vault, plan: InstallPlanRow, variables: object
) -> InstallPlanRow:
    """Until the Capsule has them, or the plan ends."""
    return db.update(InstallPlanRow, plan.id, sealed_variables=vault.seal(variables, plan.id))


def attach_sync(db: Session, plan: InstallPlanRow, run: RunRow) -> InstallPlanRow:
    """Again when the sync has ended, for its snapshot."""
    return db.update(
        InstallPlanRow,
        plan.id,
        source_id=run.source_id,
        source_sync_run_id=run.id,
        source_snapshot_id=run.source_snapshot_id,
    )


def attach_report(db: Session, plan: InstallPlanRow, report: ReportRow) -> InstallPlanRow:
    return db.update(
        InstallPlanRow,
        plan.id,
        source_id=report.source_id,
        source_snapshot_id=report.source_snapshot_id,
        install_module_path=report.module_path,
        compatibility_report_id=report.id,
        compatibility_check_run_id=report.run_id,
    )


def attach_plan(db: Session, plan: InstallPlanRow, run: RunRow) -> InstallPlanRow:
    return db.update(
        InstallPlanRow,
        plan.id,
        phase="planning",
        sealed_variables=None,
        capsule_id=run.capsule_id,
        install_config_id=run.install_config_id,
        plan_run_id=run.id,
    )


def set_phase(db: Session, plan: InstallPlanRow, phase: InstallPhase) -> InstallPlanRow:
    if phase not in ENDED:
        return db.update(InstallPlanRow, plan.id, phase=phase)
    return db.update(
        InstallPlanRow, plan.id, phase=phase, completed_at=now(), sealed_variables=None
    )


def fail(db: Session, plan: InstallPlanRow, code: str, message: str) -> InstallPlanRow:
    db.update(InstallPlanRow, plan.id, diagnostic=InstallDiagnostic(code=code, message=message))
    return set_phase(db, plan, "failed")


def bump_generation(db: Session, plan: InstallPlanRow) -> InstallPlanRow:
    db.publish(plan.workspace_id)
    return db.update(InstallPlanRow, plan.id, generation=plan.generation + 1)


def expire_unfinished(db: Session, before: datetime) -> None:
    """An install that nobody carries on must not hold its variables for ever."""
    left = InstallPlanRow.sealed_variables.is_not(None), InstallPlanRow.updated_at < before
    for plan in db.all(sa.select(InstallPlanRow).where(*left).with_for_update(key_share=True)):
        bump_generation(
            db, fail(db, plan, "install_plan_expired", "It was left unfinished too long.")
        )


def request_of(plan: InstallPlanRow, model: type[Request]) -> Request:
    if not isinstance(plan.request, model):
        raise TypeError(f"Plan {plan.id} is for {plan.operation}, and has no {model.__name__}")
    return plan.request
