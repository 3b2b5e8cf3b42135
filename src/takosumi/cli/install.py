"""`takosumi install`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import clones, proposal, review, sources, values
from takosumi.cli.configuration import (
    Choices,
    Connections,
    EnvConnections,
    Extras,
    FormerState,
    OpenTofu,
    Parallelism,
    TofuWorkspace,
    TrackedVarFiles,
    configure,
    connection_ids,
    read_extras,
)
from takosumi.cli.dependencies import Inputs, read_inputs
from takosumi.cli.session import Session, Yes, command
from takosumi.cli.state import open_state
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas.capsules import DEFAULT_CONFIG_ID
from takosumi.schemas.installs import (
    InstallCapsule,
    InstallOptions,
    InstallRequest,
    InstallSource,
    Preflight,
)
from takosumi.schemas.modules import CompatibilityReport, CompatibilityRequest, InstallModule
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import full_name
from takosumi.schemas.sources import SyncRequest

app = typer.Typer()


@dataclass(frozen=True)
class Inspected:
    report: CompatibilityReport
    check_run_id: str
    module: InstallModule

    @property
    def preflight(self) -> Preflight:
        return Preflight(
            source_id=self.report.source_id,
            source_snapshot_id=self.report.source_snapshot_id,
            compatibility_check_run_id=self.check_run_id,
            compatibility_report_id=self.report.id,
            install_config_id=DEFAULT_CONFIG_ID,
        )


def inspect(
    session: Session,
    source_id: str,
    capsule_id: str | None = None,
    module: str | None = None,
    ref: str | None = None,
) -> Inspected:
    """Fetch the newest commit and read its module."""
    snapshot_id = fetch(session, source_id, capsule_id, ref).source_snapshot_id
    with review.working("Reading the module"):
        return read_module(session, source_id, snapshot_id, module, capsule_id)


def fetch(session: Session, source_id: str, capsule_id: str | None, ref: str | None) -> Run:
    with review.working("Fetching the repository"):
        request = SyncRequest(intent="manual_plan", capsule_id=capsule_id, ref=ref)
        ended = review.wait(session, session.api.sync(source_id, request))
        return review.require_success(session, ended)


def read_module(
    session: Session,
    source_id: str,
    snapshot_id: str | None,
    module: str | None,
    capsule_id: str | None,
) -> Inspected:
    request = CompatibilityRequest(
        source_snapshot_id=snapshot_id, module_path=module, capsule_id=capsule_id
    )
    checked = session.api.check_compatibility(source_id, request)
    report = checked.report
    (found,) = session.api.install_modules(
        source_id, report.source_snapshot_id, module_path=report.module_path
    )
    if errors := [str(item.diagnostic) for item in report.findings if item.severity == "error"]:
        raise Stop("\n".join(errors))
    return Inspected(report, checked.run.id if checked.run else "", found)


def start_install(
    session: Session,
    request: InstallRequest,
    choices: Choices,
    state: Path | None = None,
    *,
    approve_build: bool = False,
    ask_optional: bool = False,
) -> Run:
    """Returns the first plan's Run as soon as it exists."""
    api, workspace_id = session.api, session.workspace.id
    if state:
        with open_state(state) as document:
            request.initial_state_id = api.import_state(workspace_id, document).id
    source_id = sources.find_or_add(session, workspace_id, request.source)
    found = inspect(session, source_id, module=request.options.module_path, ref=request.source.ref)
    request.preflight = found.preflight
    mappings = [item for need in request.dependencies or [] for item in need.outputs.values()]
    marked = {variable.name for variable in found.module.variables if variable.is_marked}
    for item in mappings:  # the module has said that this variable may hold a secret
        item.sensitive = item.to in marked or None
    supplied = [item.to for item in mappings]
    found.module.has_var_files |= bool(request.options.var_files)
    extras = {name: getattr(request, name) for name in ("source_build", "required_interfaces")}
    answers = proposal.Answers(request.options, extras, approve_build)
    answers.settle(session, found.module)
    answers.choose_interfaces(session, found.module, request.capsule.environment)
    request.source_build = extras["source_build"]
    chosen = configure(
        session, workspace_id, found.module, choices, supplied, ask_optional=ask_optional
    )
    request.variables = chosen.variables
    request.options.module_path = found.report.module_path
    request.options.provider_bindings = chosen.bindings
    with chosen.for_install(session, workspace_id, full_name(request.capsule)):
        request.options.secret_variables = chosen.secret_variables
        plan_id, run = submit(session, request)
    run = review.planned(session, run)
    api.reconcile_install_plan(plan_id)
    return run


def submit(session: Session, request: InstallRequest) -> tuple[str, Run]:
    """The install plan's id, and its first plan as soon as that exists."""
    plan = session.api.create_install_plan(session.workspace.id, request)
    while plan.plan_run_id is None:
        if plan.diagnostic:
            raise Stop(plan.diagnostic.message)
        plan = session.api.reconcile_install_plan(plan.id)
    return plan.id, session.api.run(plan.plan_run_id)


@command(app, panel="Deploy")
def install(
    session: Session,
    url: Annotated[
        str, typer.Argument(metavar="URL", help="The Git repository, or a local clone's folder.")
    ],
    ref: Annotated[str, typer.Option(help="A branch, tag or commit.")] = "HEAD",
    path: Annotated[str, typer.Option(help="Take only this folder of the repository.")] = ".",
    module: Annotated[str | None, typer.Option(help="The root module, from --path.")] = None,
    name: Annotated[str | None, typer.Option(help="Default: the repository's name.")] = None,
    environment: Annotated[
        str, typer.Option("--environment", "-e", help="Tells Capsules of one name apart.")
    ] = "production",
    project: Annotated[str | None, typer.Option(help="A Project's slug or id.")] = None,
    var: values.Vars = None,
    var_file: values.VarFiles = None,
    tracked_var_file: TrackedVarFiles = None,
    secret_var: values.SecretVars = None,
    connection: Connections = None,
    git_connection: Annotated[str | None, typer.Option(help="For a private repository.")] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this existing state.")
    ] = None,
    runner: Annotated[str | None, typer.Option(help="A runner profile.")] = None,
    opentofu: OpenTofu = None,
    parallelism: Parallelism = None,
    tofu_workspace: TofuWorkspace = None,
    former_state: FormerState = None,
    env_connection: EnvConnections = None,
    inputs: Inputs = None,
    settings: Extras = None,
    endpoint: proposal.Endpoint = None,
    interface: proposal.Interfaces = None,
    manifest: proposal.Use = None,
    approve_build: proposal.ApproveBuild = False,
    auto_update: Annotated[
        bool, typer.Option("--auto-update", help="Apply new commits that destroy nothing.")
    ] = False,
    no_apply: Annotated[bool, typer.Option("--no-apply", help="Stop at the plan.")] = False,
    yes: Yes = False,
) -> None:
    """Deploy a Git repository: plan it, show the plan, and apply it if you agree."""
    choices, workspace = Choices.of(var, var_file, secret_var, connection), session.workspace
    url = clones.source_url(url)
    slug = sources.slug_of(url) or "capsule"
    projects = {key: p.id for p in session.api.projects(workspace.id) for key in (p.id, p.slug)}
    if project and project not in projects:
        raise Stop(f'There is no Project "{project}" in {workspace.handle}.', Exit.USAGE)
    credential = session.connection(git_connection, workspace.id).id if git_connection else None
    request = InstallRequest(
        source=InstallSource(name=slug, url=url, ref=ref, path=path, auth_connection_id=credential),
        capsule=InstallCapsule(
            name=name or slug,
            environment=environment,
            project_id=projects.get(project or ""),
            auto_update=auto_update or None,
        ),
        options=InstallOptions(
            module_path=module,
            var_files=tracked_var_file,
            runner_id=runner,
            opentofu_version=opentofu,
            parallelism=parallelism,
            tofu_workspace=tofu_workspace,
            former_state=former_state,
            environment_connections=connection_ids(session, workspace.id, env_connection),
            endpoint=endpoint,
            interfaces=proposal.read_interfaces(interface),
            manifest_use=manifest,
        ),
        dependencies=read_inputs(session, workspace.id, inputs) or None,
        **read_extras(settings),
    )
    run = start_install(
        session, request, choices, state, approve_build=approve_build, ask_optional=not yes
    )
    review.end_unapplied(session, run) if no_apply else review.decide(
        session, run, yes=yes, approve=False
    )
