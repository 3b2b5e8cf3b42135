"""The install plan: from a Git address to a Capsule with a plan to review. It never applies."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, activity, capsules, dependencies, snapshot_files, sources, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs, install_plans
from takosumi.ledger.runs import kinds
from takosumi.ledger.sources import snapshots
from takosumi.ledger.state import imports
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, InstallPlanRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow, SnapshotRow, SourceRow
from takosumi.ledger.tables.workspaces import ProjectRow
from takosumi.ledger.workspaces import drift, policy, projects
from takosumi.runner.manifest.propose import propose
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu import places
from takosumi.schemas.capsules import (
    DEFAULT_CONFIG_ID,
    DEFAULT_RUNNER,
    CapsuleExtras,
    CapsuleSettings,
)
from takosumi.schemas.installs import (
    InstallPhase,
    InstallPlan,
    InstallPlanEnvelope,
    InstallRequest,
    Preflight,
)
from takosumi.schemas.selection import as_argument, full_name
from takosumi.schemas.sources import SourceCreate, bare_url, repository_name
from takosumi.workflows.capsules import coordinator, depend, update
from takosumi.workflows.capsules.coordinator import Commit, Step
from takosumi.workflows.configuration import (
    compatibility,
    runners,
    tofu_version,
    validation,
    variables,
)
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.configuration.manifests.compile import Target, compile_proposal
from takosumi.workflows.interfaces import choices
from takosumi.workflows.run_requests import ending, plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module
from takosumi.workflows.state import replace_state
from takosumi.workflows.updates import sync


def envelope(row: InstallPlanRow) -> InstallPlanEnvelope:
    asked = install_plans.request_of(row, InstallRequest)
    shown = InstallPlan.of(row, source=asked.source, capsule=asked.capsule, options=asked.options)
    return InstallPlanEnvelope(install_plan=shown, **coordinator.progress(row))


def _normalized(request: InstallRequest) -> InstallRequest:
    bindings = sorted(request.options.provider_bindings or [], key=lambda b: (b.provider, b.label))
    source = request.source.model_copy(update={"url": bare_url(request.source.url)})
    options = request.options.model_copy(update={"provider_bindings": bindings or None})
    return request.model_copy(update={"source": source, "options": options})


def _settings(request: InstallRequest, module_path: str) -> CapsuleSettings:
    extras = {name: getattr(request, name) for name in CapsuleExtras.model_fields}
    given = {name: v for name, v in (dict(request.options) | extras).items() if v is not None}
    return CapsuleSettings(**{"module_path": module_path} | given)


def create(
    db: Session,
    caller: Caller,
    s: Services,
    workspace_id: str,
    key: str | None,
    request: InstallRequest,
) -> tuple[InstallPlanEnvelope, bool]:
    access.require(
        db, caller, Action.OWN if request.initial_state_id else Action.WRITE, workspace_id
    )
    variables.refuse_credentials(request.variables)
    variables.refuse_placeholders(request.interface_blueprints, "interfaceBlueprints")
    validation.check_commands(s, _settings(request, "."))
    normal = _normalized(request)
    row, created = install_plans.begin(
        db,
        caller,
        workspace_id,
        workspace_id,
        key,
        "install",
        normal.model_copy(update={"variables": {}}),
        s.vault.fingerprint(normal),
    )
    if not created:
        return envelope(row), False
    runners.require_usable(db, s, workspace_id, request.options.runner_id or DEFAULT_RUNNER)
    _name_holder(db, workspace_id, request)
    wanted = SourceCreate(
        workspace_id=workspace_id,
        name=request.source.name,
        url=request.source.url,
        default_ref=request.source.ref,
        default_path=request.source.path,
        auth_connection_id=request.source.auth_connection_id,
    )
    if request.preflight:
        report = _verify_preflight(db, wanted, request.preflight, request.options.module_path)
        install_plans.set_phase(
            db, install_plans.attach_report(db, row, report), "creating_capsule"
        )
    else:
        source = sources.reuse_or_create(db, caller, s.settings, s.vault, wanted)
        lane = wanted.default_ref, wanted.default_path
        run = sync.start(db, s, source, *lane, "manual_plan", caller.account_id)
        install_plans.attach_sync(db, row, run)
    row = install_plans.hold_variables(db, s.vault, row, request.variables)
    activity.record(db, caller.account_id, "install_plan.created", row)
    return envelope(row), True


def _verify_preflight(
    db: Session, wanted: SourceCreate, preflight: Preflight, module_path: str | None
) -> ReportRow:
    workspace_id = wanted.workspace_id
    source = access.load_within(db, workspace_id, SourceRow, preflight.source_id)
    snapshot = snapshots.of_source(db, source, preflight.source_snapshot_id)
    snapshot_files.take_up(db, snapshot.id)
    report = access.load_within(db, workspace_id, ReportRow, preflight.compatibility_report_id)
    config = db.find(ConfigRow, preflight.install_config_id)
    agreements = {
        "sourceId": (bare_url(source.url), source.auth_connection_id)
        == (bare_url(wanted.url), wanted.auth_connection_id),
        "sourceSnapshotId": (snapshot.ref, snapshot.path)
        == (wanted.default_ref, wanted.default_path),
        "compatibilityReportId": report.source_snapshot_id == snapshot.id
        and module_path in (None, report.module_path),
        "compatibilityCheckRunId": report.run_id == preflight.compatibility_check_run_id,
        "installConfigId": preflight.install_config_id == DEFAULT_CONFIG_ID
        or (config is not None and config.compatibility_report_id == report.id),
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise Conflict(
                f"preflight.{name} does not belong to this source, ref, path and module. "
                "Check again, or leave preflight out.",
                reason="preflight_mismatch",
            )
    compatibility.require_ready(report)
    return report


def _name_holder(db: Session, workspace_id: str, request: InstallRequest) -> CapsuleRow | None:
    """A Capsule of this name that never got as far as a plan gives way. Any other is a conflict."""
    wanted, import_id = request.capsule, request.initial_state_id
    imported = imports.find(db, workspace_id, import_id) if import_id else None
    project_id = wanted.project_id or projects.default_id(workspace_id)
    access.load_within(db, workspace_id, ProjectRow, project_id)
    query = sa.select(CapsuleRow).filter_by(
        project_id=project_id, name=wanted.name, environment=wanted.environment
    )
    holder = db.first(query.where(CapsuleRow.status != "destroyed").with_for_update(key_share=True))
    if holder and not _is_failed_install(db, holder, imported):
        raise _duplicate(request, holder.id)
    return holder


def _duplicate(request: InstallRequest, capsule_id: str | None = None) -> Conflict:
    name = as_argument(request.capsule)
    return Conflict(
        f'There is already a Capsule "{full_name(request.capsule)}". Choose another name, '
        f"update it with `takosumi plan {name}`, or end it with `takosumi release {name}`, which "
        "destroys nothing.",
        reason="duplicate_capsule",
        capsuleId=capsule_id,
    )


def _is_failed_install(db: Session, capsule: CapsuleRow, imported: StoredState | None) -> bool:
    plans = sa.select(RunRow).where(
        RunRow.capsule_id == capsule.id, RunRow.kind.in_(kinds.DEPLOYING)
    )
    if db.first(
        plans.where(RunRow.applied_by.is_not(None) | ~RunRow.stage.in_(["failed", "cancelled"]))
    ):
        return False
    version = state.current(db, capsule)
    # Imported resources are never abandoned, but they may be handed to the next attempt.
    return version is None or bool(imported and imported.digest == version.digest)


def _compile(s: Services, row: InstallPlanRow) -> Commit:
    with s.database.read() as db:
        snapshot = db.get(SnapshotRow, row.source_snapshot_id)
    options = install_plans.request_of(row, InstallRequest).options
    graph = read_module(s, snapshot, options.module_path)
    has_manifest = options.manifest_use != "ignore" and propose(graph) is not None

    def commit(db: Session) -> InstallPlanRow:
        report = compatibility.record(db, snapshot, graph, row.created_by)
        install_plans.attach_report(db, row, report)
        if causes := compatibility.blockers(report):
            return install_plans.fail(db, row, "compatibility_report_not_runnable", causes)
        return install_plans.set_phase(
            db, row, "analyzing_compatibility" if has_manifest else "creating_capsule"
        )

    return commit


def _analyze_manifest(s: Services, row: InstallPlanRow) -> Commit:
    with s.database.read() as db:
        snapshot = db.get(SnapshotRow, row.source_snapshot_id)
        rules = policy.of_workspace(db, row.workspace_id)
    proposals.acceptable(read_module(s, snapshot, row.install_module_path), rules, None)
    return lambda db: install_plans.set_phase(db, row, "creating_capsule")


def _create_capsule(s: Services, row: InstallPlanRow) -> Commit:
    request = install_plans.request_of(row, InstallRequest)
    with s.database.read() as db:
        snapshot = db.get(SnapshotRow, row.source_snapshot_id)
        report = db.get(ReportRow, row.compatibility_report_id)
    graph = read_module(s, snapshot, report.module_path)
    own = _settings(request, report.module_path)
    tofu_version.for_module(s, own.runner_id, own.opentofu_version, graph)
    given = s.vault.open(row.sealed_variables or b"", row.id)
    for need in request.dependencies or []:
        depend.require_fit(s, row.workspace_id, [graph], need)

    def commit(db: Session) -> InstallPlanRow:
        needs = request.dependencies or []
        supplied = [name for need in needs for name in dependencies.supplied(db, need)]
        rules = policy.of_workspace(db, row.workspace_id)
        proposal = proposals.acceptable(graph, rules, own.manifest_use)
        target = Target(row.workspace_id, request.capsule.name, s.public_url, given, supplied)
        settings, values = compile_proposal(proposal, target, own, given)
        validation.require(db, s, row.workspace_id, graph, settings, values, supplied)
        variables.require_shapes(graph, settings, given)
        choices.settle(
            db, row.workspace_id, request.capsule.environment, settings, request.options.interfaces
        )
        if holder := _name_holder(db, row.workspace_id, request):
            ending.end(db, s, holder, row.created_by, "abandoned")
        policy.require_room(db, row.workspace_id)
        if request.initial_state_id and request.options.former_state is None:
            place = _backend_place(snapshot, graph, settings)
            settings.former_state = (
                None if capsules.holder_of(db, row.workspace_id, place) else place
            )
        variables.mark_secrets(graph, settings, values)
        hidden = variables.hidden(settings, values)
        config = configs.create(db, s.vault, request.capsule.name, report, settings, values, hidden)
        capsule = _add_capsule(db, request, snapshot, config, row.created_by)
        activity.record(db, row.created_by, "capsule.created", capsule)
        for need in needs:
            dependencies.add(db, row.created_by, capsule, need)
        if request.initial_state_id:
            imported = imports.take(db, row.workspace_id, request.initial_state_id)
            replace_state(db, s, capsule, row.created_by, imported, "import")
        run = plan.start(db, s, capsule, row.created_by, snapshot, report_id=report.id)
        return install_plans.attach_plan(db, row, run)

    return commit


def _backend_place(
    snapshot: SnapshotRow, graph: ModuleGraph, settings: CapsuleSettings
) -> str | None:
    """Where the module's own backend block says that an imported state comes from."""
    outline, module = (
        graph.root.outline,
        f"{repository_name(snapshot.url)}/{snapshot.path}/{graph.path}",
    )
    backend, config = (outline.backend, outline.backend_settings) if outline else (None, {})
    if [] in (*config.values(), *config.get("workspaces", {}).values()):
        return None
    return places.place(backend or "local", config, settings.tofu_workspace, module)


def _add_capsule(
    db: Session, request: InstallRequest, snapshot: SnapshotRow, config: ConfigRow, actor: str
) -> CapsuleRow:
    project_id = request.capsule.project_id or projects.default_id(snapshot.workspace_id)
    sources.require_present(db.get(SourceRow, snapshot.source_id, lock=True))
    capsule = capsules.create(db, actor, project_id, request.capsule, snapshot, config)
    if capsule is None:
        raise _duplicate(request)
    drift.schedule(db, capsule)
    return (
        update.turn_on_auto_update(db, capsule, actor) if request.capsule.auto_update else capsule
    )


STEPS: dict[InstallPhase, Step] = {
    "syncing_source": coordinator.await_sync("compiling_install"),
    "compiling_install": _compile,
    "analyzing_compatibility": _analyze_manifest,
    "creating_capsule": _create_capsule,
    "planning": coordinator.await_plan,
}
