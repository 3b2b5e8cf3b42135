"""Configuration and re-adoption plans: the only ways to change how a Capsule is configured.

The successor InstallConfig, the compare-and-set and the plan's Run commit together, so a lost
answer leaves all of them or none.
"""

from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.ledger import access, activity, capsules, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs, install_plans
from takosumi.ledger.interfaces import intents
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, InstallOperation, InstallPlanRow
from takosumi.ledger.tables.documents import Empty
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import ReportRow, SnapshotRow, SourceRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.schemas.capsules import Capsule, CapsuleExtras, CapsuleSettings
from takosumi.schemas.changes import (
    ConfigurationPlan,
    ConfigurationRequest,
    ConfigurationTarget,
    DiscardRequest,
    ReadoptionRequest,
)
from takosumi.schemas.selection import full_name
from takosumi.workflows import reconciler
from takosumi.workflows.capsules import revise, secret_variables
from takosumi.workflows.configuration import compatibility, tofu_version, validation, variables
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.configuration.manifests.compile import (
    Target,
    compile_proposal,
    without_manifest_additions,
)
from takosumi.workflows.configuration.validation import READOPT
from takosumi.workflows.interfaces import choices
from takosumi.workflows.run_requests import configurations, plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module

# Those that can hold no value of a variable.
_AUDITED = (
    "module_path",
    "runner_id",
    "opentofu_version",
    "parallelism",
    "tofu_workspace",
    "var_files",
)


def _answer(row: InstallPlanRow, *, replayed: bool) -> ConfigurationPlan:
    return ConfigurationPlan.of(row, replayed=replayed, target=ConfigurationTarget.of(row))


def _replacements(request: ConfigurationRequest) -> dict[str, Any]:
    """The settings that the request replaces. None puts one back to its default."""
    found: dict[str, Any] = {}
    if isinstance(request, ReadoptionRequest):
        named = request.model_fields_set & CapsuleExtras.model_fields.keys()
        found |= {name: getattr(request, name) for name in named}
        found |= {name: value for name, value in request.options if value is not None}
    if request.interface_blueprints is not None:
        found["interface_blueprints"] = request.interface_blueprints
    if request.provider_bindings is not None:
        found["provider_bindings"] = request.provider_bindings
    if found.get("provider_bindings"):
        found["provider_bindings"] = sorted(
            found["provider_bindings"], key=lambda b: (b.provider, b.label)
        )
    return found


def _secrets(request: ConfigurationRequest) -> dict[str, str]:
    return request.secrets or {} if isinstance(request, ReadoptionRequest) else {}


def _digest(s: Services, capsule_id: str, request: ConfigurationRequest) -> str:
    patch, snapshot_id = request.variable_patch, getattr(request, "source_snapshot_id", None)
    changes = [patch.set, sorted(patch.remove), _replacements(request)]
    changes += [_secrets(request)] if _secrets(request) else []
    return s.vault.fingerprint([capsule_id, snapshot_id, request.expected, changes])


def _settings(old: CapsuleSettings, request: ConfigurationRequest) -> CapsuleSettings:
    patch = request.variable_patch
    patched = {*patch.set, *patch.remove}
    secret = {name: ref for name, ref in old.secret_variables.items() if name not in patched}
    masked = [name for name in old.masked_variables or [] if name not in patched]
    merged = dict(old) | {"secret_variables": secret, "masked_variables": masked}
    merged |= _replacements(request)
    return CapsuleSettings(**{name: value for name, value in merged.items() if value is not None})


def _values(
    old: CapsuleSettings, values: dict[str, Any], graph: ModuleGraph, request: ConfigurationRequest
) -> dict[str, Any]:
    patch, declared = request.variable_patch, {variable.name for variable in graph.root.variables}
    known = {*values, *old.secret_variables, *declared}
    for name in patch.remove:
        if name in patch.set or patch.remove.count(name) > 1:
            raise Invalid(f'variablePatch names "{name}" twice. Set it or remove it, once.')
        if name not in known:
            raise Invalid(f'variablePatch.remove names "{name}", which is no variable here.')
    # A generated secret goes with its variable. Nobody chose it, so nobody need remove it.
    gone = {*patch.remove, *_secrets(request), *({*(old.generated_secrets or [])} - declared)}
    return {name: value for name, value in values.items() if name not in gone} | patch.set


def _with_manifest(
    db: Session,
    s: Services,
    capsule: CapsuleRow,
    graph: ModuleGraph,
    request: ConfigurationRequest,
    previous: CapsuleSettings,
    own: CapsuleSettings,
    values: dict[str, Any],
) -> tuple[CapsuleSettings, dict[str, Any]]:
    """A configuration plan compiles the grants that the Capsule has. A re-adoption takes others."""
    patch = request.variable_patch
    own.generated_secrets = [name for name in own.generated_secrets or [] if name in values] or None
    if not isinstance(request, ReadoptionRequest):
        if previous.manifest is None:
            return own, values
        proposals.require_unchanged(graph, previous)
        proposals.require_user_inputs(graph, {*patch.set, *patch.remove})
    elif "source_build" in request.model_fields_set:
        previous = previous.model_copy(update={"source_build": None})  # its approval ends
    rules = policy.of_workspace(db, capsule.workspace_id)
    supplied = validation.supplied_to(db, capsule.id)
    # By the name that it was installed with: another would rename or replace its resources.
    name = db.get(ConfigRow, capsule.install_config_id).name
    target = Target(capsule.workspace_id, name, s.public_url, patch.set, supplied, previous)
    proposal = proposals.acceptable(graph, rules, own.manifest_use)
    return compile_proposal(proposal, target, own, values)


def _require_changeable(
    db: Session, capsule: CapsuleRow, request: ConfigurationRequest | DiscardRequest
) -> None:
    capsules.require_live(capsule)
    if request.expected.authority_guard != capsules.authority_guard(capsule):
        raise Conflict(
            "The Capsule changed after you read it. Read it again and send its authorityGuard.",
            reason="authority_guard_stale",
        )
    configurations.require_no_apply(db, capsule)
    if revision := revise.in_flight(db, capsule.id):
        message = f"Revision plan {revision.id} is under way. Reconcile it to its end first."
        raise Conflict(message, reason="revision_in_flight")


def _snapshot(db: Session, capsule: CapsuleRow, request: ConfigurationRequest) -> SnapshotRow:
    if isinstance(request, ReadoptionRequest):
        source = db.get(SourceRow, capsule.source_id)
        return snapshots.of_source(db, source, request.source_snapshot_id)
    return plan.deployed_snapshot(db, capsule)


def _require_contract(db: Session, config: ConfigRow, report: ReportRow) -> None:
    """The same code must declare what it declared when the configuration was checked."""
    checked = db.get(ReportRow, config.compatibility_report_id)
    is_same_code = checked.source_snapshot_id == report.source_snapshot_id
    if is_same_code and configs.contract_of(report) != config.variable_contract:
        message = f"The module's variables are not those of the configuration. {READOPT}"
        raise Conflict(message, reason="variable_contract_mismatch")


def secret_names(s: Services, caller: Caller, capsule_id: str) -> set[str]:
    """The variables whose value would be a secret, if a configuration plan gave them one."""
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
        capsules.require_live(capsule)
        snapshot, settings = plan.deployed_snapshot(db, capsule), configs.settings_of(db, capsule)
    graph = read_module(s, snapshot, settings.module_path)
    return variables.declared_secret(graph, settings) | settings.secret_names


def create(
    s: Services, caller: Caller, capsule_id: str, key: str | None, request: ConfigurationRequest
) -> ConfigurationPlan:
    operation: InstallOperation = (
        "re_adoption" if isinstance(request, ReadoptionRequest) else "configuration"
    )
    scope, digest = f"configuration {capsule_id}", _digest(s, capsule_id, request)
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
        try:
            _require_changeable(db, capsule, request)
            obstacle = None
        except Conflict as refusal:
            obstacle = refusal
        # Looked for last: what is in the way may be this very request, just committed.
        if row := install_plans.find_replay(db, caller, capsule.workspace_id, scope, key, digest):
            return _answer(row, replayed=True)
        if obstacle:
            raise obstacle
        snapshot, config = (
            _snapshot(db, capsule, request),
            db.get(ConfigRow, capsule.install_config_id),
        )
    variables.refuse_credentials(request.variable_patch.set, "variablePatch.set")
    variables.refuse_placeholders(request.interface_blueprints, "interfaceBlueprints")
    previous = config.settings
    old, values = without_manifest_additions(previous, configs.variables_of(s.vault, config))
    settings = _settings(old, request)
    graph = read_module(s, snapshot, settings.module_path)
    changed = {k: v for k, v in request.variable_patch.set.items() if v != values.get(k)}
    values = _values(old, values, graph, request)
    if graph.complete:
        tofu_version.for_module(s, settings.runner_id, settings.opentofu_version, graph)

    with s.database.write() as db:
        capsule = capsules.lock(db, caller, capsule_id)
        row, created = install_plans.begin(
            db, caller, capsule.workspace_id, scope, key, operation, Empty(), digest
        )
        if not created:
            return _answer(row, replayed=True)
        _require_changeable(db, capsule, request)
        report = compatibility.record(db, snapshot, graph, caller.account_id, capsule.id)
        compatibility.require_ready(report)
        if not isinstance(request, ReadoptionRequest):
            _require_contract(db, config, report)
        elif request.secrets:
            kept = secret_variables.replace(db, caller, s, capsule, request.secrets)
            for name in kept.keys() & {*(request.json_secrets or [])}:
                kept[name].is_json = True
            settings.secret_variables = settings.secret_variables | kept
        settings, values = _with_manifest(
            db, s, capsule, graph, request, previous, settings, values
        )
        validation.require(
            db,
            s,
            capsule.workspace_id,
            graph,
            settings,
            values,
            validation.supplied_to(db, capsule.id),
        )
        variables.require_shapes(graph, settings, changed)
        asked = _replacements(request).get("interfaces")
        choices.settle(db, capsule.workspace_id, capsule.environment, settings, asked, previous)
        variables.mark_secrets(graph, settings, values)
        successor = configs.create(
            db,
            s.vault,
            config.name,
            report,
            settings,
            values,
            variables.hidden(settings, values),
            capsule.current_state_generation,
            configurations.fallback(db, capsule)
            or (config.id if operation == "re_adoption" else None),
        )
        capsule = configurations.put_in_force(db, capsule, successor)
        intents.withdraw_outdated_failures(db, capsule.id, settings.interface_blueprints or [])
        run = plan.start(db, s, capsule, caller.account_id, snapshot, report_id=report.id)
        activity.record(
            db,
            caller.account_id,
            "capsule.configured" if operation == "configuration" else "capsule.readopted",
            capsule,
            run.id,
            installConfigId=successor.id,
            variables=sorted(
                {*request.variable_patch.set, *request.variable_patch.remove, *_secrets(request)}
            ),
            settings=sorted(_replacements(request)),
            changed=activity.changed(previous, settings, *_AUDITED) or None,
        )
        row = install_plans.set_phase(db, install_plans.attach_plan(db, row, run), "reviewable")
        return _answer(row, replayed=False)


def discard(
    db: Session, caller: Caller, s: Services, capsule_id: str, request: DiscardRequest
) -> Capsule:
    """Goes back to the configuration that was last applied with the code of the state."""
    capsule = capsules.lock(db, caller, capsule_id)
    _require_changeable(db, capsule, request)
    applied = db.find(RunRow, capsule.applied_run_id)
    if applied is None or applied.install_config_id == capsule.install_config_id:
        message = f'"{full_name(capsule)}" has no earlier configuration that was applied.'
        if applied:
            message = (
                f'The configuration of "{full_name(capsule)}" is the one that was applied. '
                "If a secret was changed, only giving the old value again takes that back."
            )
        raise Conflict(message, reason="nothing_to_discard")
    last = runs.last_applied(db, capsule.id) or applied
    if last.source_snapshot_id == applied.source_snapshot_id:
        last = applied
    elif last.install_config_id == capsule.install_config_id:
        raise Conflict(
            f"Run {last.id} began to apply this configuration with another commit, which the state "
            "now belongs to. Push a fix and plan again, or roll back.",
            reason="nothing_to_discard",
        )
    configurations.restore(db, capsule, last.install_config_id or "", caller.account_id)
    reconciler.run(db, s)
    return capsules.view(db.get(CapsuleRow, capsule.id))
