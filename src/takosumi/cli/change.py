"""From what was typed to a plan of an existing Capsule, changing its configuration if need be."""

from dataclasses import dataclass, field
from typing import Any

from takosumi.cli import clones, review, terminal
from takosumi.cli.configuration import Choices, configure
from takosumi.cli.install import inspect
from takosumi.cli.proposal import Answers, can_ask
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.schemas.capsules import Capsule, InstallConfig, PlanRequest, ProviderBinding
from takosumi.schemas.changes import (
    ConfigurationRequest,
    Expected,
    ReadoptionRequest,
    VariablePatch,
)
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.modules import CompatibilityReport, InstallModule
from takosumi.schemas.runs import Run


@dataclass
class Change:
    choices: Choices = field(default_factory=Choices)
    unset: list[str] = field(default_factory=list)
    options: InstallOptions = field(default_factory=InstallOptions)
    extras: dict[str, Any] = field(default_factory=dict)
    approve_build: bool = False
    readopt: bool = False

    def __bool__(self) -> bool:
        is_given = self.choices or self.unset or self.extras or self.readopt
        return bool(is_given) or self.options != InstallOptions()


def _bindings(
    config: InstallConfig, module: InstallModule, new: list[ProviderBinding]
) -> list[ProviderBinding]:
    """Without those for providers that the module no longer has."""
    needed = {(need.provider, need.label) for need in module.provider_requirements}
    kept = {b.label: b for b in config.provider_bindings if (b.provider, b.label) in needed}
    return list((kept | {binding.label: binding for binding in new}).values())


def _confirm_dropping(
    session: Session, config: InstallConfig, module: InstallModule, change: Change
) -> None:
    """A plan of another branch must not quietly take a Connection from the deployed one."""
    needed = {(need.provider, need.label) for need in module.provider_requirements}
    labels = [b.label for b in config.provider_bindings if (b.provider, b.label) not in needed]
    if not labels:
        return
    news = f"This commit no longer uses {', '.join(labels)}, so the Capsule loses that Connection"
    if change:
        say(f"{news}.", "yellow")
    elif not (can_ask(session) and terminal.confirm(f"{news}, for later plans too. Go on?")):
        raise Stop(f"{news}, for later plans too. To agree, plan with --readopt.", Exit.USAGE)


def _readopt(
    session: Session,
    capsule: Capsule,
    report: CompatibilityReport,
    module: InstallModule,
    change: Change,
    *,
    is_deployed: bool = False,
    is_quiet: bool = False,
) -> Run | None:
    """None if the configuration fits as it is. A terminal is asked for what is missing."""
    api = session.api
    config, needs = api.install_config(capsule.install_config_id), api.dependencies(capsule.id)
    settled = {*config.variable_mapping} - {*change.unset}
    settled |= {item.to for need in needs.as_consumer for item in need.outputs.values()}
    module.has_var_files |= bool(change.options.var_files or config.var_files)
    _confirm_dropping(session, config, module, change)
    answers = Answers(change.options, change.extras, change.approve_build)
    answers.settle(session, module, config)
    answers.choose_interfaces(session, module, capsule.environment, capsule)
    chosen = configure(session, capsule.workspace_id, module, change.choices, settled)
    bindings = _bindings(config, module, chosen.bindings)
    if not (
        change
        or chosen.variables
        or chosen.secret_variables
        or chosen.secrets
        or bindings != config.provider_bindings
    ):
        return None
    replaced = {*chosen.variables, *change.unset}
    secrets = {name: ref for name, ref in config.secret_variables.items() if name not in replaced}
    now_secret = chosen.secret_variables.keys() & config.variable_mapping.keys()
    request: ConfigurationRequest = ReadoptionRequest(
        source_snapshot_id=report.source_snapshot_id,
        variable_patch=VariablePatch(
            set=chosen.variables, remove=sorted({*change.unset, *now_secret})
        ),
        secrets=chosen.secrets or None,
        provider_bindings=bindings,
        options=change.options.model_copy(
            update={"secret_variables": secrets | chosen.secret_variables}
        ),
        expected=Expected(authority_guard=capsule.authority_guard),
        **change.extras,
    )
    is_only_values = change.options == InstallOptions() and not (change.extras or change.readopt)
    if (
        is_deployed
        and is_only_values
        and not (chosen.secret_variables or chosen.secrets or config.manifest)
    ):
        request = ConfigurationRequest(
            variable_patch=request.variable_patch,
            provider_bindings=bindings,
            expected=request.expected,
        )
    run_id = api.configure(capsule.id, request).plan_run_id
    if is_quiet:
        return api.run(run_id)
    if chosen.secrets:
        say(f"Kept as secrets, in place of any earlier values: {', '.join(chosen.secrets)}", "dim")
        say("A replaced secret does not come back, even if this plan is cancelled.", "dim")
    if not isinstance(request, ReadoptionRequest):
        say("The new configuration is saved. Later plans use it too.", "dim")
    else:
        fate = "is cancelled" if is_deployed else "fails or is cancelled"
        say(f"The new configuration is saved. It is withdrawn if this plan {fate}.", "dim")
    return api.run(run_id)


def deployed_module(
    session: Session, capsule: Capsule, change: Change
) -> tuple[CompatibilityReport, InstallModule]:
    api = session.api
    report = api.compatibility_report(capsule.compatibility_report_id or "")
    path = change.options.module_path or report.module_path
    (module,) = api.install_modules(capsule.source_id, report.source_snapshot_id, module_path=path)
    return report, module


def begin_reconfiguring(
    session: Session,
    capsule: Capsule,
    change: Change,
    one_of_many: tuple[CompatibilityReport, InstallModule] | None = None,
) -> Run:
    """On the code that is deployed."""
    report, module = one_of_many or deployed_module(session, capsule, change)
    is_quiet = one_of_many is not None
    run = _readopt(session, capsule, report, module, change, is_deployed=True, is_quiet=is_quiet)
    assert run, "there is a change"
    return run


def reconfigure(session: Session, capsule: Capsule, change: Change) -> Run:
    return review.planned(session, begin_reconfiguring(session, capsule, change))


def start_plan(
    session: Session,
    capsule: Capsule,
    request: PlanRequest,
    *,
    sync: bool,
    ref: str | None = None,
    change: Change | None = None,
) -> Run:
    is_plain = request == PlanRequest()
    if (change and not (is_plain and sync)) or (ref and not (sync and request.operation == "plan")):
        message = "A new ref or configuration takes a whole plan of a fetched commit."
        raise Stop(f"{message} `takosumi configure` changes it on the deployed one.", Exit.USAGE)
    run, change = None, change or Change()
    if sync and request.operation == "plan":
        clones.warn_if_working_in(session.api.source(capsule.source_id).url)
        found = inspect(session, capsule.source_id, capsule.id, change.options.module_path, ref)
        request.compatibility_report_id = found.report.id
        run = _readopt(session, capsule, found.report, found.module, change) if is_plain else None
    return review.planned(session, run or session.api.plan(capsule.id, request))
