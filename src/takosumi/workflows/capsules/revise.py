"""The revision plan: a plan of another ref. Only applying it changes what the Capsule follows."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import now
from takosumi.ledger import activity, capsules
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import configs, install_plans
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, InstallPlanRow
from takosumi.ledger.tables.documents import RevisionTarget
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.changes import (
    Revision,
    RevisionBase,
    RevisionPlan,
    RevisionPlanEnvelope,
    RevisionRequest,
)
from takosumi.schemas.installs import InstallCapsule, InstallOptions, InstallPhase, InstallSource
from takosumi.schemas.sources import bare_url
from takosumi.workflows.capsules import coordinator
from takosumi.workflows.capsules.coordinator import Commit, Step
from takosumi.workflows.configuration import compatibility, validation
from takosumi.workflows.configuration.validation import READOPT
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module
from takosumi.workflows.updates import sync

# Nothing moves a plan but its client, so one that is left alone must not block for ever.
_ABANDONED_AFTER = timedelta(minutes=10)


def envelope(row: InstallPlanRow) -> RevisionPlanEnvelope:
    shown = RevisionPlan.of(row, **dict(row.request))
    return RevisionPlanEnvelope(revision_plan=shown, **coordinator.progress(row))


def _base(db: Session, s: Services, capsule: CapsuleRow) -> RevisionBase:
    source, config = (
        db.get(SourceRow, capsule.source_id),
        db.get(ConfigRow, capsule.install_config_id),
    )
    return RevisionBase(
        capsule_state_generation=capsule.current_state_generation,
        capsule_state_version_id=capsule.current_state_version_id,
        install_config_id=config.id,
        install_config_digest=configs.content_digest(s.vault, config),
        source_default_ref=source.default_ref,
        source_default_path=source.default_path,
    )


def create(
    db: Session,
    caller: Caller,
    s: Services,
    capsule_id: str,
    key: str | None,
    request: RevisionRequest,
) -> tuple[RevisionPlanEnvelope, bool]:
    capsule = capsules.lock(db, caller, capsule_id)
    source = db.get(SourceRow, capsule.source_id)
    settings = configs.settings_of(db, capsule)
    target = RevisionTarget(
        source=InstallSource.of(
            source, url=bare_url(source.url), ref=request.ref, path=capsule.lane_path
        ),
        capsule=InstallCapsule(name=capsule.name, environment=capsule.environment),
        options=InstallOptions(module_path=settings.module_path),
        revision=Revision(target_ref=request.ref, base=_base(db, s, capsule)),
    )
    row, created = install_plans.begin(
        db,
        caller,
        capsule.workspace_id,
        f"revision {capsule.id}",
        key,
        "revision",
        target,
        s.vault.fingerprint([capsule.id, request]),
        capsule,
    )
    if created:
        capsules.require_live(capsule)
        run = sync.start(
            db, s, source, request.ref, capsule.lane_path, "manual_plan", caller.account_id
        )
        row = install_plans.attach_sync(db, row, run)
        activity.record(db, caller.account_id, "revision_plan.created", row, ref=request.ref)
    return envelope(row), created


def in_flight(db: Session, capsule_id: str) -> InstallPlanRow | None:
    query = sa.select(InstallPlanRow).filter_by(capsule_id=capsule_id, operation="revision")
    for row in db.all(query.where(InstallPlanRow.completed_at.is_(None))):
        run = db.get(RunRow, row.plan_run_id or row.source_sync_run_id)
        is_between_steps = row.plan_run_id is None and run.stage == Stage.SUCCEEDED
        if run.stage in (Stage.QUEUED, Stage.RUNNING) or (
            is_between_steps and now() - row.updated_at < _ABANDONED_AFTER
        ):
            return row
    return None


def require_fit(
    db: Session, s: Services, capsule: CapsuleRow, graph: ModuleGraph, reason: str
) -> None:
    """For code that is to be planned with the configuration as it stands."""
    config = db.get(ConfigRow, capsule.install_config_id)
    settings, values = config.settings, configs.variables_of(s.vault, config)
    try:
        validation.require(
            db,
            s,
            capsule.workspace_id,
            graph,
            settings,
            values,
            validation.supplied_to(db, capsule.id),
        )
    except Invalid as misfit:
        raise Conflict(f"{misfit.message} {READOPT}", reason=reason) from None


def _analyze(s: Services, row: InstallPlanRow) -> Commit:
    with s.database.read() as db:
        snapshot = db.get(SnapshotRow, row.source_snapshot_id)
    target = install_plans.request_of(row, RevisionTarget)
    graph = read_module(s, snapshot, target.options.module_path)

    def commit(db: Session) -> InstallPlanRow:
        capsule = db.get(CapsuleRow, row.capsule_id, lock=True)
        if capsule.status == "destroyed" or _base(db, s, capsule) != target.revision.base:
            return install_plans.fail(
                db,
                row,
                "revision_identity_changed",
                "The Capsule's state, configuration or Source changed meanwhile. Start again.",
            )
        report = compatibility.record(db, snapshot, graph, row.created_by, capsule.id)
        install_plans.attach_report(db, row, report)
        misfit = "revision_compatibility_not_runnable"
        if causes := compatibility.blockers(report):
            return install_plans.fail(db, row, misfit, causes)
        try:
            require_fit(db, s, capsule, graph, misfit)
        except Conflict as refusal:
            return install_plans.fail(db, row, refusal.reason, refusal.message)
        run = plan.start(db, s, capsule, row.created_by, snapshot, report_id=report.id)
        return install_plans.attach_plan(db, row, run)

    return commit


STEPS: dict[InstallPhase, Step] = {
    "syncing_source": coordinator.await_sync("analyzing_compatibility"),
    "analyzing_compatibility": _analyze,
    "planning": coordinator.await_plan,
}
