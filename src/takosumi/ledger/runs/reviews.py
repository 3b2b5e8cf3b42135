"""How many approvals a Run needs, and which count. Every door to an apply asks here."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import now
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs.stages import PLAN_LIFE, REVIEWABLE, stage_of
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import ApprovalRow, RunRow, Stage
from takosumi.schemas.rules import Review

_BECAUSE = {
    "destructive": "it destroys, replaces or forgets something",
    "environment": "its environment always does",
    "rule": "a policy rule asks for it",
    "state_edit": "it edits the state",
}


def required(db: Session, workspace_id: str, environment: str, reasons: list[str]) -> Review | None:
    """The strictest of the rules that cover the environment."""
    rules = access.policy_of(db, workspace_id).approval_rules_for(environment)
    if any(rule.always_require for rule in rules):
        reasons = [*reasons, "environment"]
    review = Review(
        required=max((rule.approvals for rule in rules), default=1),
        given=0,
        not_by_requester=any(rule.not_by_requester for rule in rules),
        reasons=list(dict.fromkeys(reasons)),
    )
    return review if reasons else None


def approvals(db: Session, run: RunRow) -> list[ApprovalRow]:
    """Only those given for the plan that the Run holds."""
    query = sa.select(ApprovalRow).where(
        ApprovalRow.run_id == run.id, ApprovalRow.plan_digest == run.plan_digest
    )
    return db.all(query.order_by(ApprovalRow.id))


def is_undecided(run: RunRow) -> bool:
    """Until its apply begins, rules can only get stricter for a Run, and approvers can leave."""
    is_of_pull_request = run.pull_request is not None and run.stage == Stage.SUCCEEDED
    return is_of_pull_request or run.stage in (*REVIEWABLE, Stage.APPLY_QUEUED)


def current(db: Session, run: RunRow) -> Review | None:
    pinned = run.review
    if not is_undecided(run):
        return pinned
    review = required(
        db, run.workspace_id, run.environment or "", [*(pinned.reasons if pinned else [])]
    )
    if review is None:
        return None
    if pinned:
        review.required = max(review.required, pinned.required)
        review.not_by_requester |= pinned.not_by_requester
    review.given = sum(counts(db, review, run, item) for item in approvals(db, run))
    return review


def counts(db: Session, review: Review | None, run: RunRow, approval: ApprovalRow) -> bool:
    if review and review.not_by_requester and approval.account_id == run.created_by:
        return False
    return access.role_of(db, approval.account_id, run.workspace_id) in Action.WRITE.roles


def lacks_approvals(review: Review | None) -> bool:
    return review is not None and review.given < review.required


def stage_under(review: Review | None, run: RunRow) -> Stage:
    """Rules tighten, and approvers leave, without the Run being moved."""
    stage = stage_of(run)
    if review is None or stage not in REVIEWABLE:
        return stage
    return Stage.AWAITING_APPROVAL if lacks_approvals(review) else Stage.PLANNED


def stage_now(db: Session, run: RunRow) -> Stage:
    return stage_under(current(db, run), run)


def is_waiting(db: Session, run: RunRow) -> bool:
    return stage_now(db, run) is Stage.AWAITING_APPROVAL


def waiting_among(
    db: Session, workspace_id: str, scope: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """`is_waiting` in SQL, for the open Runs in `scope`. Only the approved are read one by one."""
    is_open = scope, RunRow.stage.in_(REVIEWABLE), RunRow.planned_at > now() - PLAN_LIFE
    is_approved = sa.exists().where(ApprovalRow.run_id == RunRow.id)
    approved = db.all(sa.select(RunRow).where(*is_open, is_approved))
    names = db.execute(sa.select(RunRow.environment).where(*is_open).distinct()).scalars().all()
    strict = [name for name in names if required(db, workspace_id, name or "", [])]
    needs_one = RunRow.review.is_not(None) | RunRow.environment.in_(strict)
    lacking = [run.id for run in approved if is_waiting(db, run)]
    return RunRow.id.in_(lacking) | (needs_one & ~is_approved)


def is_carried(db: Session, run: RunRow) -> bool:
    """It has all the approvals that it needs, and they were all given on its pull request."""
    given = approvals(db, run)
    return bool(given) and all(it.carried_from for it in given) and not is_waiting(db, run)


def is_open_pull_request(db: Session, run: RunRow) -> bool:
    """Whether it is a finished plan of what an open pull request now holds."""
    pull = db.find(PullRequestRow, run.pull_request.id) if run.pull_request else None
    is_current = pull is not None and pull.stage == "started" and run.id in pull.run_ids
    return is_current and run.stage == Stage.SUCCEEDED


def require_open_pull_request(db: Session, run: RunRow, plan_digest: str | None) -> None:
    if not is_open_pull_request(db, run):
        raise Conflict(
            f"Run {run.id} cannot be approved: it has no finished plan, or its pull request has "
            "moved on or is closed. See `takosumi pr show`.",
            reason="policy_denied" if run.policy_status == "deny" else "plan_not_ready",
        )
    if plan_digest not in (None, run.plan_digest):
        message = f"That is not the plan of Run {run.id}. Review it again."
        raise Conflict(message, reason="plan_digest_mismatch")


def excludes(review: Review | None, run: RunRow, caller: Caller) -> bool:
    return review is not None and review.not_by_requester and run.created_by == caller.account_id


def awaits_approval_by(db: Session, run: RunRow, caller: Caller) -> bool:
    """Whether an approval by the caller would add one."""
    has_approved = any(item.account_id == caller.account_id for item in approvals(db, run))
    return is_waiting(db, run) and not (has_approved or excludes(current(db, run), run, caller))


def require_approved(db: Session, run: RunRow) -> Review | None:
    review = current(db, run)
    if review and lacks_approvals(review):
        wanted = "approval" if review.required == 1 else f"{review.required} approvals"
        wanted += " by someone other than its requester" * review.not_by_requester
        has = f" It has {review.given}." * (review.required > 1)
        raise Conflict(
            f"Run {run.id} needs {wanted} first, because {_BECAUSE[review.reasons[0]]}.{has} "
            f"To give one: `takosumi approve {run.id}`.",
            reason="approval_required",
        )
    return review
