"""Asking for an apply, and acknowledging one that was interrupted."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Refusal
from takosumi.ledger import activity, capsules, connections, nodes, runs
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import configs, freezes
from takosumi.ledger.runs import kinds, results, reviews, views
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.workspaces import policy
from takosumi.schemas.capsules import ApplyEnvelope
from takosumi.schemas.runs import ApplyRequest, ApproveRequest, Remark, Run
from takosumi.workflows.configuration import oidc_client, runners
from takosumi.workflows.run_requests import dispatch, ending, holds, pending_state_edits
from takosumi.workflows.run_requests.outdated_plans import CONNECTION_CHANGED, why_outdated
from takosumi.workflows.services import Services


def require_applicable(db: Session, run: RunRow, *, once_approved: bool = False) -> None:
    """Checked when the apply is asked for, and again when a worker claims it."""
    capsule = db.get(CapsuleRow, run.capsule_id)
    if moved := why_outdated(db, run, capsule):
        raise Conflict(f"{moved[1]} The plan is out of date: plan again.", reason=moved[0])
    ending.require_acknowledged(db, capsule)
    capsules.require_idle(capsule)
    freezes.require_none(capsule)
    holds.require_not_held(db, run, capsule)
    plan = db.get(PlanRow, run.id)
    policy.require_judged(db, run.workspace_id, capsule.environment, plan.judged_by)
    if not once_approved:
        reviews.require_approved(db, run)
    policy.require(db, run.workspace_id, plan.policy_facts)
    settings = configs.settings_of(db, run)
    for connection_id in sorted(settings.connection_ids):
        try:
            connections.usable(db, run.workspace_id, connection_id)
        except Conflict as refusal:
            raise Conflict(refusal.message, reason=CONNECTION_CHANGED) from None


def approve(
    db: Session, caller: Caller, s: Services, run_id: str, request: ApproveRequest
) -> RunRow:
    """Of a move between Capsules, each half that needs it."""
    asked, *others = pending_state_edits.together(db, runs.lock_for(db, caller, run_id))
    others = [other for other in others if reviews.is_waiting(db, other)]
    if others and reviews.current(db, asked) is None:
        runs.require_reviewable(asked, "approved", request.plan_digest)
        run = asked
    else:
        run = runs.approve(db, caller, run_id, request)
    for other in others:
        if run is asked or reviews.awaits_approval_by(db, other, caller):
            runs.approve(db, caller, other.id, ApproveRequest(reason=request.reason))
    if run.pull_request:
        dispatch.enqueue_publish(db, s.jobs, db.get(PullRequestRow, run.pull_request.id))
    return run


def request_apply(
    db: Session, caller: Caller, s: Services, run_id: str, request: ApplyRequest
) -> ApplyEnvelope:
    """Asking again returns the Run as it is."""
    run = runs.lock_for(db, caller, run_id)
    if run.applied_by is None or request.plan_digest not in (None, run.plan_digest):
        runs.require_reviewable(run, "applied", request.plan_digest)
        if run.stage == Stage.AWAITING_APPROVAL and not reviews.is_waiting(db, run):
            run = runs.move(
                db, run, Stage.PLANNED, event="approved"
            )  # in 0.1.0, an approver came back
        if kinds.of(run).deploys:
            run = start(db, s, run, caller.account_id)
        else:
            run = pending_state_edits.apply(db, caller, s, run)
    capsule = capsules.view(db.get(CapsuleRow, run.capsule_id))
    return ApplyEnvelope(run=views.view(db, run), capsule=capsule)


def _require_startable(db: Session, s: Services, run: RunRow, *, once_approved: bool) -> None:
    require_applicable(db, run, once_approved=once_approved)
    oidc_client.pinned(db, s, run)
    runners.require_usable(db, s, run.workspace_id, runs.plan_options(run).runner_id)


def why_not_applicable(db: Session, s: Services, run: RunRow) -> Refusal | None:
    """What would refuse this open plan's apply right now, even with every approval."""
    try:
        if kinds.of(run).deploys:
            _require_startable(db, s, run, once_approved=True)
        else:
            pending_state_edits.require_applicable(db, run)
    except Refusal as refusal:
        return refusal
    return None


def start(db: Session, s: Services, run: RunRow, actor: str) -> RunRow:
    _require_startable(db, s, run, once_approved=False)
    run = runs.queue_apply(db, run, actor, reviews.current(db, run))
    activity.record(db, actor, "run.apply_requested", run, planDigest=run.plan_digest)
    dispatch.enqueue(db, s.jobs, s.settings, run)
    return run


def acknowledge(db: Session, caller: Caller, run_id: str, remark: Remark) -> Run:
    """A person says that they have dealt with what the state may lack."""
    run = runs.lock_for(db, caller, run_id)
    if run.needs_acknowledgement and not run.collected and nodes.is_live(db, run.node_id):
        raise Conflict(
            f"Node {run.node_id} is back, and is stopping the OpenTofu of Run {run.id}. Wait until "
            "it has reported what was made.",
            reason="apply_still_running",
        )
    run = results.acknowledge(db, run, caller.account_id, remark.reason)
    capsules.release_write_lock(db, run)
    return views.view(db, run)
