"""A Run on the wire. `type` and `status` are derived from its stage."""

from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access, consumed, nodes, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import kinds, reviews
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING, stage_of
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import PendingEdit, SyncOptions
from takosumi.ledger.tables.runs import ApprovalRow, PlanRow, RunEventRow, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.rules import Review
from takosumi.schemas.runs import Approval, AuditEvent, Run, RunPage, SourceSyncRun

_STATUS = {
    Stage.AWAITING_APPROVAL: "waiting_approval",
    Stage.PLANNED: "succeeded",
    Stage.APPLY_QUEUED: "queued",
    Stage.APPLYING: "running",
}


def _derived(run: RunRow) -> dict[str, Any]:
    stage, kind = stage_of(run), kinds.of(run)
    facts: dict[str, Any] = {
        "type": runs.type_of(run),
        "operation": "plan" if kind.plans else None,
        "status": _STATUS.get(stage, stage.value),
        "requires_approval": True if run.review else None,
        "needs_acknowledgement": run.needs_acknowledgement or None,
        "trial": kind.is_trial or None,
        "diff_removed": runs.has_lost_diff(run) or None,
    }
    if run.timings and run.apply_started_at and run.finished_at:
        took = round((run.finished_at - run.apply_started_at).total_seconds(), 3)
        facts["timings"] = run.timings.model_copy(update={"apply": took})
    if stage is Stage.EXPIRED:
        facts["error_code"], facts["error"] = runs.why_expired(run)
    if isinstance(run.options, PendingEdit):
        facts["release"] = run.options.releases or None
        facts["counterpart"] = run.options.counterpart
    if kind.deploys:
        mode = runs.plan_options(run).mode
        facts["operation"] = runs.phase_of(run) if mode == "plan" else mode
        facts["plan_run_id"] = run.id
        facts["rollback"] = runs.plan_options(run).rollback or None
        if run.applied_by:
            facts["started_at"] = run.apply_started_at
    return facts


def brief(run: RunRow) -> Run:
    """From the row alone: without the plan's resources and evidence."""
    return Run.of(run, **_derived(run))


def _reviewed(db: Session, run: RunRow) -> dict[str, Any]:
    """By today's rules and members, which change without the Run being moved."""
    review = reviews.current(db, run)
    facts: dict[str, Any] = {"review": review, "requires_approval": True} if review else {}
    if (stage := reviews.stage_under(review, run)) in REVIEWABLE:
        facts["status"] = _STATUS[stage]
    return facts


def for_list(db: Session, run: RunRow) -> Run:
    """For lists: brief, but with the status that reading the Run would give."""
    return Run.of(run, **_derived(run) | _reviewed(db, run))


def _waiting(db: Session, run: RunRow) -> dict[str, Any]:
    return {"waiting_for_pool": nodes.missing_pool(db, run.id)} if run.stage in WORKING else {}


def for_stream(db: Session, run: RunRow) -> Run:
    """For streams: brief, but it says what holds the Run up."""
    return Run.of(run, **_derived(run) | _waiting(db, run))


def _previous_ref(db: Session, run: RunRow) -> str | None:
    base = db.find(StateVersionRow, run.base_state_version_id)
    followed = base.adopted_source_revision if base else None
    adopts = runs.plan_options(run).mode == "plan"
    return followed.ref if adopts and followed and followed.ref != run.ref else None


def _other_deployed_commit(db: Session, run: RunRow) -> str | None:
    """If no apply has succeeded yet, that of the one which left the state."""
    base = db.find(StateVersionRow, run.base_state_version_id)
    deployed = base and (
        base.adopted_source_revision or db.find(SnapshotRow, base.source_snapshot_id)
    )
    commit = deployed.resolved_commit if deployed else None
    return None if commit == run.resolved_commit else commit


def _approvals(db: Session, run: RunRow, review: Review) -> list[Approval]:
    def has_lapsed(row: ApprovalRow) -> bool:
        return reviews.is_undecided(run) and not reviews.counts(db, review, run, row)

    return [Approval.of(row, lapsed=has_lapsed(row) or None) for row in reviews.approvals(db, run)]


def view(db: Session, run: RunRow) -> Run:
    facts = _derived(run) | _waiting(db, run) | _reviewed(db, run)
    if run.plan_digest and kinds.of(run).plans:
        plan = db.get(PlanRow, run.id)
        versions = {source: pin.version for source, pin in plan.provider_lock.items()}
        facts |= {
            "policy_findings": plan.findings or None,
            "earlier_review": plan.earlier_review,
            "plan_resources": plan.resources or None,
            "apply_expected": plan.apply_expected if kinds.of(run).deploys else None,
            "opentofu_version": plan.opentofu_version,
            "provider_lock_digest": plan.apply_expected.provider_lock_digest,
            "provider_versions": versions or None,
            "provider_resolutions": plan.provider_resolutions or None,
            "injected_env_names": plan.env_names or None,
            "lifecycle_actions": plan.lifecycle_actions or None,
        }
        if runs.is_destroy(run):
            facts["deployed_commit"] = _other_deployed_commit(db, run)
        elif kinds.of(run).deploys:
            facts["previous_ref"] = _previous_ref(db, run)
            facts["consumed_interfaces"] = consumed.of_plan(db, run) or None
            client = db.get(ConfigRow, run.install_config_id).settings.oidc_client
            facts["oidc_client"] = client and dict(client)  # only the fields of the wire's model
    if "review" in facts:
        facts["approvals"] = _approvals(db, run, facts["review"]) or None
    return Run.of(run, **facts)


def sync_view(db: Session, run: RunRow) -> SourceSyncRun:
    facts = _derived(run) | _waiting(db, run) | dict(runs.options_of(run, SyncOptions))
    if snapshot := db.find(SnapshotRow, run.source_snapshot_id):
        names = ("archive_ref", "archive_digest", "archive_size_bytes")
        facts |= {name: getattr(snapshot, name) for name in names} | {"snapshot_id": snapshot.id}
    return SourceSyncRun.of(run, url=db.get(SourceRow, run.source_id).url, **facts)


def of_row(db: Session, caller: Caller, run: RunRow) -> Run:
    """As a change left it, however far it has moved since."""
    access.require(db, caller, Action.READ, run.workspace_id)
    return view(db, run)


def get(db: Session, caller: Caller, run_id: str) -> Run:
    return view(db, access.load(db, caller, Action.READ, RunRow, run_id))


def list_runs(
    db: Session, caller: Caller, workspace_id: str, window: Window, capsule_id: str | None = None
) -> RunPage:
    access.require(db, caller, Action.READ, workspace_id)
    where = RunRow.workspace_id == workspace_id
    if capsule_id is not None:
        # Not both conditions in the query, so that the Capsule's own index is the one used.
        capsule = db.find(CapsuleRow, capsule_id)
        is_its_own = capsule and capsule.workspace_id == workspace_id
        where = RunRow.capsule_id == capsule_id if is_its_own else sa.false()
    by = None if capsule_id is None else RunRow.number
    rows, cursor = page(db, RunRow, window, where, by=by, descending=True)
    return RunPage(runs=[for_list(db, row) for row in rows], next_cursor=cursor)


def of_capsule(db: Session, caller: Caller, capsule_id: str, window: Window) -> RunPage:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    return list_runs(db, caller, capsule.workspace_id, window, capsule.id)


def audit_events(db: Session, caller: Caller, run_id: str) -> list[AuditEvent]:
    access.load(db, caller, Action.READ, RunRow, run_id)
    query = sa.select(RunEventRow).where(RunEventRow.run_id == run_id).order_by(RunEventRow.id)
    return [
        AuditEvent.of(row, at=round(row.created_at.timestamp() * 1000)) for row in db.all(query)
    ]
