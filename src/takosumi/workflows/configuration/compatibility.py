"""Whether one module of one SourceSnapshot can be planned, and what it declares."""

from collections import Counter

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id
from takosumi.ledger import access, runs
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import views
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow, SnapshotRow, SourceRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.scan.graph import ModuleGraph, first_plan_notes
from takosumi.schemas.capsules import DEFAULT_CONFIG_ID, CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.modules import (
    CompatibilityFacts,
    CompatibilityFinding,
    CompatibilityRequest,
    ProviderUse,
    ReportEnvelope,
    TypeUse,
    VariableDeclaration,
)
from takosumi.schemas.policy import Policy
from takosumi.schemas.proposals import InstallUx
from takosumi.schemas.selection import full_name
from takosumi.workflows.configuration import validation
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.configuration.manifests.compile import Target, outline
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module

_UNSUPPORTED = {
    "opentofu_configuration_missing",
    "local_module_source_escapes_capsule",
    "too_large",
    "provider_not_allowed",
    "resource_type_not_allowed",
    "data_source_type_not_allowed",
    "provisioner_unsupported",
}


def _finding(item: Diagnostic) -> CompatibilityFinding:
    blocking = "unsupported" if item.code in _UNSUPPORTED else "needs_patch"
    return CompatibilityFinding(
        severity=item.severity,
        compatibility_impact=blocking if item.severity == "error" else "none",
        code=item.code,
        message=item.message,
        path=item.path,
        line=item.line,
        suggestion=item.detail,
    )


def _providers(graph: ModuleGraph, rules: Policy) -> list[ProviderUse]:
    aliases: dict[tuple[str, str], list[str]] = {}
    for item in graph.requirements:
        known = aliases.setdefault((item.provider, item.module_local_name), [])
        known.extend(filter(None, [item.child_alias]))
    return [
        ProviderUse(
            source=source,
            local_name=name,
            version_constraint=graph.constraints.get(source) or None,
            aliases=names,
            allowed=policy.allows(rules.allowed_providers, source),
        )
        for (source, name), names in aliases.items()
    ]


def _facts(graph: ModuleGraph, rules: Policy) -> CompatibilityFacts:
    def uses(kind: str, allowed: list[str] | None) -> list[TypeUse]:
        counts = Counter(name for scan in graph.scans.values() for name in getattr(scan, kind))
        return [
            TypeUse(type=name, count=n, allowed=policy.allows(allowed, name))
            for name, n in sorted(counts.items())
        ]

    denied = policy.violations(rules, validation.module_facts(graph))
    findings = list(map(_finding, [*graph.diagnostics, *denied, *first_plan_notes(graph)]))
    impacts = {finding.compatibility_impact for finding in findings}
    return CompatibilityFacts(
        level=next(
            (level for level in ("unsupported", "needs_patch") if level in impacts), "ready"
        ),
        findings=findings,
        providers=_providers(graph, rules),
        resources=uses("resources", rules.allowed_resource_types),
        data_sources=uses("data_sources", rules.allowed_data_source_types),
        provisioners=uses("provisioners", rules.allowed_provisioner_types),
        root_module_variables=[variable.name for variable in graph.root.variables],
        root_module_variable_declarations=[
            VariableDeclaration(name=item.name, type=item.type, has_default=item.has_default)
            for item in graph.root.variables
        ],
        root_module_outputs=graph.root.outputs,
    )


def record(
    db: Session,
    snapshot: SnapshotRow,
    graph: ModuleGraph,
    actor: str,
    capsule_id: str | None = None,
) -> ReportRow:
    workspace_id, report_id = snapshot.workspace_id, new_id("caprep")
    run = runs.create(
        db, "compatibility_check", workspace_id, actor, snapshot=snapshot, report_id=report_id
    )
    facts = _facts(graph, policy.of_workspace(db, workspace_id))
    return snapshots.add_report(db, runs.complete(db, run), graph.path, facts, capsule_id)


def blockers(report: ReportRow) -> str:
    """Why the module cannot be planned. Empty if it can."""
    causes = [
        str(item.diagnostic)
        for item in report.facts.findings
        if item.compatibility_impact != "none"
    ]
    return "\n".join(causes[:5])


def require_ready(report: ReportRow) -> None:
    if causes := blockers(report):
        raise Conflict(causes, reason="compatibility_report_not_runnable")


def check(
    s: Services, caller: Caller, source_id: str, request: CompatibilityRequest
) -> ReportEnvelope:
    with s.database.read() as db:
        action = access.action_to_plan(db, request.capsule_id)
        source = access.load(db, caller, action, SourceRow, source_id)
        snapshot, module_path = _subject(db, source, request)
    graph = read_module(s, snapshot, module_path)
    with s.database.write() as db:
        access.require(db, caller, action, source.workspace_id)
        report = record(db, snapshot, graph, caller.account_id, request.capsule_id)
        run = views.view(db, db.get(RunRow, report.run_id))
        name = request.capsule_name if request.compile_install_ux else None
        compiled = _install_ux(db, s, graph, report, name) if name else None
    shown = snapshots.report_view(report)
    return ReportEnvelope(report=shown, run=run, repository_install_ux=compiled)


def _install_ux(
    db: Session, s: Services, graph: ModuleGraph, report: ReportRow, name: str
) -> InstallUx:
    """The InstallConfig is only for a form to read: it grants nothing, and no Capsule takes it."""
    try:
        proposal = proposals.acceptable(graph, policy.of_workspace(db, report.workspace_id), None)
    except Invalid as refusal:
        code = refusal.details["diagnosticCode"]
        return InstallUx(status="invalid", diagnostic_code=code, message=refusal.message)
    if proposal is None:
        return InstallUx(status="absent")
    plain = CapsuleSettings(module_path=report.module_path)
    settings, values = outline(proposal, Target(report.workspace_id, name), plain, {})
    config = configs.create(db, s.vault, name, report, settings, values, [])
    return InstallUx(status="accepted", install_config_id=config.id)


def _subject(
    db: Session, source: SourceRow, request: CompatibilityRequest
) -> tuple[SnapshotRow, str | None]:
    lane, config_id = (source.default_ref, source.default_path), request.install_config_id
    if request.capsule_id:
        capsule = access.load_within(db, source.workspace_id, CapsuleRow, request.capsule_id)
        if capsule.source_id != source.id:
            raise Invalid(
                f'"{full_name(capsule)}" is not deployed from the Source "{source.name}".'
            )
        lane, config_id = (capsule.lane_ref, capsule.lane_path), capsule.install_config_id
    module_path = request.module_path
    if config_id and config_id != DEFAULT_CONFIG_ID:
        config = access.load_within(db, source.workspace_id, ConfigRow, config_id)
        module_path = module_path or config.settings.module_path
    if request.source_snapshot_id:
        return snapshots.of_source(db, source, request.source_snapshot_id), module_path
    if snapshot := snapshots.latest(db, source.id, *lane):
        return snapshot, module_path
    raise Conflict("The Source has no snapshot yet. Sync it first.", reason="source_sync_required")
