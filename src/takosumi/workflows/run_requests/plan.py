"""Asking for a plan. `plans.planning` is the job that makes it."""

from contextlib import suppress

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.ledger import access, activity, capsules, connections, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import users
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import kinds, results, views
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.runs import Kind, RunRow
from takosumi.ledger.tables.sources import ReportRow, SnapshotRow, SourceRow
from takosumi.schemas.capsules import DestroyRequest, PlanRequest
from takosumi.schemas.runs import PullRequestRef, Run
from takosumi.schemas.selection import full_name
from takosumi.workflows.configuration import compatibility, runners
from takosumi.workflows.run_requests import dispatch, holds
from takosumi.workflows.services import Services


def deployed_snapshot(db: Session, capsule: CapsuleRow) -> SnapshotRow:
    """The code that the state belongs to, unless a re-adoption has chosen other code since."""
    version, config = state.current(db, capsule), db.get(ConfigRow, capsule.install_config_id)
    if (
        not (version and version.source_snapshot_id)
        or version.generation <= config.state_generation
    ):
        return db.get(
            SnapshotRow, db.get(ReportRow, config.compatibility_report_id).source_snapshot_id
        )
    applied = db.find(RunRow, capsule.applied_run_id)
    # A refresh or a state edit may have been made under a re-adoption that was then discarded.
    is_settled = applied and applied.install_config_id == config.id and not version.partial
    return db.get(SnapshotRow, (applied if applied and is_settled else version).source_snapshot_id)


def next_snapshot(db: Session, capsule: CapsuleRow) -> SnapshotRow:
    return snapshots.head(db, capsule) or deployed_snapshot(db, capsule)


def _goes_back(db: Session, capsule: CapsuleRow, snapshot: SnapshotRow) -> bool:
    adopted = snapshots.adopted(db, capsule)
    is_older = adopted and snapshot.number < adopted.number
    return bool(adopted and is_older and not snapshots.are_alike(capsule, adopted, snapshot))


def _group_to_join(db: Session, capsule: CapsuleRow, snapshot: SnapshotRow) -> str | None:
    """A plan of the newest code takes the Capsule's place in an update that is still open."""
    if capsule.run_group_id is None or holds.failed_producer(db, capsule, capsule.run_group_id):
        return None
    is_newest = snapshots.are_alike(capsule, snapshot, next_snapshot(db, capsule))
    return capsule.run_group_id if is_newest and snapshot.ref == capsule.lane_ref else None


def runner_of(db: Session, capsule: CapsuleRow) -> str:
    return configs.settings_of(db, capsule).runner_id


def start(
    db: Session,
    s: Services,
    capsule: CapsuleRow,
    actor: str,
    snapshot: SnapshotRow,
    options: PlanOptions | None = None,
    *,
    kind: Kind = "plan",
    report_id: str | None = None,
) -> RunRow:
    """Refuses at once what the job would fail on."""
    capsules.require_live(capsule)
    options = options or PlanOptions(runner_id=runner_of(db, capsule))
    runners.require_usable(db, s, capsule.workspace_id, options.runner_id)
    for connection_id in sorted(configs.settings_of(db, capsule).connection_ids):
        connections.usable(db, capsule.workspace_id, connection_id)
    if options.mode != "destroy":
        pins.declared(db, capsule.id)
    return enqueue(db, s, capsule, actor, snapshot, options, kind=kind, report_id=report_id)


def enqueue(
    db: Session,
    s: Services,
    capsule: CapsuleRow,
    actor: str,
    snapshot: SnapshotRow,
    options: PlanOptions | None = None,
    *,
    kind: Kind = "plan",
    report_id: str | None = None,
    group_id: str | None = None,
    pull_request: PullRequestRef | None = None,
) -> RunRow:
    """Pins the code and the configuration. The job pins state and Dependencies when it begins."""
    options = options or PlanOptions(runner_id=runner_of(db, capsule))
    if kinds.KINDS[kind].deploys and options.mode == "plan":
        if _goes_back(db, capsule, snapshot):
            options = options.model_copy(update={"rollback": True})
        if not (options.target or options.rollback):
            group_id = group_id or _group_to_join(db, capsule, snapshot)
    run = runs.create(
        db,
        kind,
        capsule.workspace_id,
        actor,
        options,
        capsule=capsule,
        snapshot=snapshot if kinds.KINDS[kind].is_trial else snapshots.adoptable(snapshot),
        report_id=report_id,
        group_id=group_id,
        pull_request=pull_request,
    )
    if actor == runs.SYSTEM and kinds.of(run).health_signal == "drift":
        activity.record(db, None, "run.drift_check_scheduled", run, capsuleId=capsule.id)
    else:
        activity.record(db, actor, "run.plan_created", run, capsuleId=capsule.id, mode=options.mode)
    dispatch.enqueue(db, s.jobs, s.settings, run)
    return _note_target(db, run, capsule) if options.automatic or group_id else run


def _note_target(db: Session, run: RunRow, capsule: CapsuleRow) -> RunRow:
    """So that the reconciler knows what it was for, even if its job never begins."""
    with suppress(Conflict):
        pinned = pins.store(db, run.workspace_id, pins.current(db, capsule))
        results.pin_dependencies(db, run, pinned)
    return pin_base(db, run, capsule)


def pin_base(db: Session, run: RunRow, capsule: CapsuleRow) -> RunRow:
    """Before its secrets are read, so that a rotation in between can only outdate it."""
    rotations = users.rotations_of(db, configs.settings_of(db, run).connection_ids)
    return results.pin_state(db, results.pin_rotations(db, run, rotations), capsule)


def _reported_snapshot(db: Session, capsule: CapsuleRow, report_id: str) -> SnapshotRow:
    report = access.load_within(db, capsule.workspace_id, ReportRow, report_id)
    config = db.get(ConfigRow, capsule.install_config_id)
    modules = {config.settings.module_path}
    modules.add(db.get(ReportRow, config.compatibility_report_id).module_path)
    if report.source_id != capsule.source_id or report.module_path not in modules:
        raise Conflict(
            f"Report {report.id} is about another Source or module than the Capsule's. "
            "Run a compatibility check with its capsuleId.",
            reason="compatibility_report_not_runnable",
        )
    compatibility.require_ready(report)
    return db.get(SnapshotRow, report.source_snapshot_id)


def _require_state(capsule: CapsuleRow) -> None:
    if capsule.current_state_version_id is None:
        raise Conflict(f'"{full_name(capsule)}" has no state yet. Plan and apply it first.')


def request_plan(
    db: Session, caller: Caller, s: Services, capsule_id: str, request: PlanRequest
) -> Run:
    capsule = capsules.lock(db, caller, capsule_id, access.action_to_plan(db, capsule_id))
    takes_newest = request.operation == "plan" and not request.deployed
    if not takes_newest:
        _require_state(capsule)
    if request.compatibility_report_id:
        snapshot = _reported_snapshot(db, capsule, request.compatibility_report_id)
    else:
        snapshot = (next_snapshot if takes_newest else deployed_snapshot)(db, capsule)
    is_chosen = request.compatibility_report_id is not None or request.deployed
    is_off_lane = (snapshot.ref, snapshot.path) != (capsule.lane_ref, capsule.lane_path)
    if request.runner_id or (is_chosen and is_off_lane):
        # A plan runs code with credentials. Members do not choose which, or where.
        access.require(db, caller, Action.WRITE, capsule.workspace_id)
    options = PlanOptions(
        mode=request.operation,
        runner_id=request.runner_id or runner_of(db, capsule),
        target=request.target,
        replace=request.replace,
        upgrade_providers=request.upgrade_providers,
        deployed=request.deployed,
    )
    report_id = request.compatibility_report_id
    run = start(db, s, capsule, caller.account_id, snapshot, options, report_id=report_id)
    return views.view(db, run)


def _chosen_snapshot(db: Session, capsule: CapsuleRow, snapshot_id: str) -> SnapshotRow:
    snapshot = snapshots.of_source(db, db.get(SourceRow, capsule.source_id), snapshot_id)
    if snapshot.path != capsule.lane_path:
        raise Invalid(
            f"SourceSnapshot {snapshot.id} is of another folder than the Capsule's. "
            "Sync the Source with its capsuleId."
        )
    return snapshot


def request_destroy(
    db: Session, caller: Caller, s: Services, capsule_id: str, request: DestroyRequest
) -> Run:
    capsule = capsules.lock(db, caller, capsule_id)
    chosen = request.source_snapshot_id
    snapshot = _chosen_snapshot(db, capsule, chosen) if chosen else deployed_snapshot(db, capsule)
    runner_id = request.runner_id or runner_of(db, capsule)
    options = PlanOptions(mode="destroy", runner_id=runner_id, target=request.target)
    return views.view(db, start(db, s, capsule, caller.account_id, snapshot, options))


def request_drift_check(db: Session, caller: Caller, s: Services, capsule_id: str) -> Run:
    capsule = capsules.lock(db, caller, capsule_id, access.action_to_plan(db, capsule_id))
    _require_state(capsule)
    snapshot = deployed_snapshot(db, capsule)
    return views.view(db, start(db, s, capsule, caller.account_id, snapshot, kind="drift_check"))
