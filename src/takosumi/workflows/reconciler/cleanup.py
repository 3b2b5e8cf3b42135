"""Ending what has lost its purpose: plans that no longer fit, and a re-adoption without a plan."""

from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.runs import kinds, logs
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.common import Diagnostic
from takosumi.workflows.reconciler.standing import Standing
from takosumi.workflows.run_requests import configurations, pending_state_edits, plan
from takosumi.workflows.run_requests.outdated_plans import why_outdated
from takosumi.workflows.services import Services

_WITHDRAWN = "The re-adoption is withdrawn, and the Capsule has its earlier configuration again."


def end_outdated(db: Session, s: Services, now: Standing) -> None:
    for run in now.open:
        moved = why_outdated(db, run, now.capsule) if kinds.of(run).deploys else None
        # A plan cannot be applied while an Output is missing, but it fits again if that comes back.
        if moved and not (now.missing_inputs and moved[0] == "dependency_snapshot_stale"):
            runs.expire(db, run, *moved)
    for run in now.open:
        if orphaned := pending_state_edits.why_orphaned(db, run):
            runs.expire(db, run, *orphaned)
    if not now.unended and (now.has_new_configuration or not now.applied):
        _withdraw_readoption(db, s, now)


def _withdraw_readoption(db: Session, s: Services, now: Standing) -> None:
    capsule = now.capsule
    earlier = configurations.fallback(db, capsule)
    its = RunRow.install_config_id == capsule.install_config_id
    for run in runs.latest_plans(db, capsule.id, 1, its) if earlier else []:
        is_discarded = run.stage == Stage.CANCELLED and run.error_code is None
        has_failed = run.stage == Stage.FAILED and _brings_other_code(db, now)
        if earlier and runs.plan_options(run).mode == "plan" and (is_discarded or has_failed):
            configurations.restore(db, capsule, earlier, None, run.id)
            logs.add_diagnostics(
                db, s.vault, run, [Diagnostic(severity="warning", message=_WITHDRAWN)]
            )


def _brings_other_code(db: Session, now: Standing) -> bool:
    """With the deployed code, or none deployed yet, failed values are kept to be corrected."""
    if now.applied is None:
        return False
    deployed = db.get(SnapshotRow, now.applied.source_snapshot_id)
    return not snapshots.are_alike(now.capsule, deployed, plan.deployed_snapshot(db, now.capsule))
