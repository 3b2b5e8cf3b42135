"""The commands that plan, approve, apply and stop a Capsule's Runs."""

from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import proposal, review, terminal, trial, values
from takosumi.cli.change import Change, reconfigure, start_plan
from takosumi.cli.configuration import (
    Choices,
    Connections,
    EnvConnections,
    Extras,
    FormerState,
    OpenTofu,
    TofuWorkspace,
    TrackedVarFiles,
    connection_ids,
    read_extras,
)
from takosumi.cli.session import CapsuleName, RunName, Session, Yes, command
from takosumi.cli.state import find_version, save_state
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas.capsules import CapsulePatch, DestroyRequest, PlanRequest
from takosumi.schemas.changes import DiscardRequest, Expected
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.trials import TrialRequest

app = typer.Typer()
Target = Annotated[list[str] | None, typer.Option(metavar="ADDRESS", help="Only this resource.")]
Unset = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Remove a variable's value.")]
Approve = Annotated[
    bool, typer.Option("--approve", help="With --yes: also approve a plan that needs it.")
]
Reason = Annotated[str | None, typer.Option(help="For the audit trail.")]


@command(app, panel="Deploy")
def plan(
    session: Session,
    capsule: CapsuleName,
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="With --local: a clone. Default: this one."),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Try the files in a clone, committed or not.")
    ] = False,
    is_trial: Annotated[
        bool, typer.Option("--trial", help="Only try: it saves nothing, and cannot be applied.")
    ] = False,
    generate_config_out: Annotated[
        Path | None, typer.Option(help="Try, and write the configuration of import blocks here.")
    ] = None,
    ref: Annotated[
        str | None,
        typer.Option(help="Another branch, tag or commit. Once applied, it is followed."),
    ] = None,
    module: Annotated[str | None, typer.Option(help="Where the module has moved to.")] = None,
    var: values.Vars = None,
    var_file: values.VarFiles = None,
    secret_var: values.SecretVars = None,
    unset: Unset = None,
    connection: Connections = None,
    settings: Extras = None,
    endpoint: proposal.Endpoint = None,
    manifest: proposal.Use = None,
    approve_build: proposal.ApproveBuild = False,
    readopt: Annotated[
        bool, typer.Option("--readopt", help="Fit the configuration to this commit.")
    ] = False,
    target: Target = None,
    replace: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Replace this resource.")
    ] = None,
    refresh_only: Annotated[
        bool, typer.Option("--refresh-only", help="Only bring the state up to date.")
    ] = False,
    outputs_only: Annotated[
        bool, typer.Option("--outputs-only", help="Only work out the Outputs again.")
    ] = False,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Take the newest providers that the module allows.")
    ] = False,
    opentofu: OpenTofu = None,
    deployed: Annotated[
        bool, typer.Option("--deployed", help="Plan the deployed commit, as to correct drift.")
    ] = False,
    sync: Annotated[bool, typer.Option(help="Fetch the newest commit first.")] = True,
) -> None:
    """Plan the newest commit and show what would change. Nothing is applied."""
    if (folder and not local) or (local and ref):
        raise Stop("A folder goes with --local, and --local goes with no --ref.", Exit.USAGE)
    if local or is_trial or generate_config_out:
        saved = [module, secret_var, unset, connection, settings, endpoint, manifest, opentofu]
        if any([*saved, approve_build, readopt, refresh_only, outputs_only, deployed]):
            takes = "--ref, --var, --var-file, --target, --replace, --upgrade and --no-sync"
            raise Stop(f"A trial changes no configuration. It takes only {takes}.", Exit.USAGE)
        asked = TrialRequest(
            variables=values.read_var_files(var_file),
            variable_texts=values.pairs("--var", var),
            target=target,
            replace=replace,
            upgrade_providers=upgrade,
            generate_config=generate_config_out is not None,
        )
        here, found = (folder or Path()) if local else None, session.capsule(capsule)
        return trial.plan(
            session, found, asked, folder=here, ref=ref, sync=sync, generated=generate_config_out
        )
    request = PlanRequest(
        operation="refresh" if refresh_only else "output" if outputs_only else "plan",
        target=target,
        replace=replace,
        upgrade_providers=upgrade,
        deployed=deployed,
    )
    sync &= not deployed
    choices = Choices.of(var, var_file, secret_var, connection)
    options = InstallOptions(
        module_path=module, opentofu_version=opentofu, endpoint=endpoint, manifest_use=manifest
    )
    change = Change(choices, unset or [], options, read_extras(settings), approve_build, readopt)
    found = session.capsule(capsule)
    return review.end_unapplied(
        session, start_plan(session, found, request, sync=sync, ref=ref, change=change)
    )


@command(app, panel="Deploy")
def configure(
    session: Session,
    capsule: CapsuleName,
    var: values.Vars = None,
    var_file: values.VarFiles = None,
    secret_var: values.SecretVars = None,
    unset: Unset = None,
    connection: Connections = None,
    tracked_var_file: TrackedVarFiles = None,
    runner: Annotated[str | None, typer.Option(help="A runner profile.")] = None,
    tofu_workspace: TofuWorkspace = None,
    former_state: FormerState = None,
    env_connection: EnvConnections = None,
    opentofu: OpenTofu = None,
    settings: Extras = None,
    endpoint: proposal.Endpoint = None,
    manifest: proposal.Use = None,
    approve_build: proposal.ApproveBuild = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Go back to the configuration that was last applied.")
    ] = False,
) -> None:
    """Change variables, Connections or settings, and plan the deployed commit with them."""
    choices = Choices.of(var, var_file, secret_var, connection)
    found = session.capsule(capsule)
    options = InstallOptions(
        tofu_workspace=tofu_workspace,
        former_state=former_state,
        environment_connections=connection_ids(session, found.workspace_id, env_connection),
        var_files=tracked_var_file,
        runner_id=runner,
        opentofu_version=opentofu,
        endpoint=endpoint,
        manifest_use=manifest,
    )
    change = Change(choices, unset or [], options, read_extras(settings), approve_build)
    if discard and change:
        raise Stop("--discard takes no other option.", Exit.USAGE)
    if not discard:
        return review.end_unapplied(session, reconfigure(session, found, change))
    request = DiscardRequest(expected=Expected(authority_guard=found.authority_guard))
    found = session.api.discard_configuration(found.id, request)
    return session.show({"capsule": found}, f'"{found.name}" has its applied configuration again.')


@command(app, panel="Deploy")
def rollback(
    session: Session,
    capsule: CapsuleName,
    version: Annotated[str, typer.Argument(help="A generation or id from `state versions`.")],
    yes: Yes = False,
    approve: Approve = False,
) -> None:
    """Plan the commit of an earlier StateVersion, and apply it if you agree."""
    run = session.api.plan_rollback(find_version(session, session.capsule(capsule), version).id)
    review.decide(session, review.planned(session, run), yes=yes, approve=approve)


@command(app, panel="Manage")
def auto_update(
    session: Session,
    capsule: CapsuleName,
    on: Annotated[
        bool,
        typer.Option(
            "--on/--off", help="--on also resumes it after a rollback, and turns on auto-sync."
        ),
    ] = True,
) -> None:
    """Apply new commits and Outputs without asking, unless a plan needs approval."""
    found = session.api.update_capsule(session.capsule(capsule).id, CapsulePatch(auto_update=on))
    fate = "are applied in your name" if on else "wait for a person"
    session.show({"capsule": found}, f'New commits of "{found.name}" {fate}.')


@command(app, panel="Deploy")
def approve(session: Session, run: RunName, reason: Reason = None) -> None:
    """Approve a plan that destroys, replaces or forgets something, or that a rule holds back."""
    found = session.run(run, review.is_open)
    approved = session.api.approve(found.id, plan_digest=found.plan_digest, reason=reason)
    review.show_plan(session, approved)
    waits = approved.status == "waiting_approval"
    then = (
        review.missing_approvals(approved) if waits else f"To apply it: takosumi apply {found.id}"
    )
    if approved.pull_request:
        then = "It counts after the merge, if the plan is then the same."
    session.show({"run": approved}, f"Approved. {then}")


@command(app, panel="Deploy")
def apply(
    session: Session,
    run: RunName,
    yes: Yes = False,
    approve: Approve = False,
) -> None:
    """Apply a plan. For a Capsule: its open plan, or else a new one."""
    if run.startswith("run_"):
        found = session.api.run(run)
    else:
        capsule = session.capsule(run)
        found_open = session.latest_run(capsule, review.is_pending_change)
        if found_open is None:
            found = start_plan(session, capsule, PlanRequest(), sync=True)
            return review.decide(session, found, yes=yes, approve=approve)
        found, adopted = found_open, capsule.adopted_source_revision
        if adopted and found.ref != adopted.ref:
            raise Stop(
                f'The open plan is of "{found.ref}", and "{capsule.name}" follows "{adopted.ref}". '
                f"Apply it with `takosumi apply {found.id}`, or `takosumi cancel {found.id}`.",
                Exit.USAGE,
            )
    if found.applied_by or not review.is_open(found):
        # Either it is followed to its end, or the server says why it cannot be applied.
        return review.finish(session, session.api.apply(found.id))
    return review.decide(session, review.planned(session, found), yes=yes, approve=approve)


@command(app, panel="Deploy")
def destroy(
    session: Session, capsule: CapsuleName, target: Target = None, yes: Yes = False
) -> None:
    """Plan the destruction of a Capsule's resources, and carry it out if you agree."""
    found = session.capsule(capsule)
    if found.status == "pending" and found.current_state_version_id:
        advice = f"To drop the import and keep them, say no: takosumi release {capsule}"
        say(f"This destroys the real resources of an imported state. {advice}", "yellow")
    if target:
        run = session.api.plan_destroy(found.id, DestroyRequest(target=target))
    elif (deletion := session.api.delete_capsule(found.id)).run:
        run = deletion.run
    else:
        fate = "had made nothing, and is removed" if deletion.abandoned else "is already destroyed"
        return session.show(deletion, f'"{found.name}" {fate}.')
    return review.decide(session, review.planned(session, run), yes=yes, approve=True)


@command(app, panel="Deploy")
def release(
    session: Session,
    capsule: CapsuleName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new file. Default: NAME.tfstate.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Take a Capsule's state and end the Capsule. Nothing is destroyed."""
    found = session.capsule(capsule)
    if users := session.api.dependencies(found.id).as_producer:
        names = ", ".join(sorted({session.api.capsule(d.consumer_capsule_id).name for d in users}))
        say(f"Warning: {names} will no longer get its Outputs from here.", "yellow")
    question = f'Stop managing "{found.name}" here, and destroy nothing?'
    if not yes and not (terminal.is_interactive() and terminal.confirm(question)):
        raise Stop(
            f"Nothing was changed. To go ahead: takosumi release {capsule} --yes", Exit.NOT_APPLIED
        )
    output, kept = output or Path(f"{found.name}.tfstate"), "It had no state."
    if found.current_state_version_id:
        save_state(session, found.current_state_version_id, output)
        kept = f"Its state is in {output}, which holds secrets."
    try:
        made = session.api.release_capsule(found.id, generation=found.current_state_generation)
    except ApiError:
        if found.current_state_version_id:
            output.unlink()
        raise
    if made.run:
        say(kept)
        review.show_plan(session, made.run)
        review.stop_for_others(session, made.run)
    session.show(made, f'"{found.name}" is released, and its resources are untouched. {kept}')


@command(app, panel="Deploy")
def cancel(session: Session, run: RunName) -> None:
    """Stop a Run, or discard its plan. An apply keeps what it has made."""
    found = session.api.cancel(session.run(run, lambda r: r.in_progress or review.is_open(r)).id)
    if found.in_progress:
        found = review.follow(session, found, "Waiting for OpenTofu to stop")
    if found.status == "failed":
        review.require_success(session, found)
    if found.status == "succeeded":
        raise Stop(f"Run {found.id} had finished before it could be stopped.")
    capsule = session.api.capsule(found.capsule_id) if found.capsule_id else None
    note = ""
    if capsule and found.install_config_id not in (None, capsule.install_config_id):
        note = " Its configuration is no longer in force."
    elif capsule and capsule.condition and "configuration" in capsule.condition.differs:
        note = (
            f" The new configuration stays. To go back: takosumi configure {capsule.name} --discard"
        )
    session.show({"run": found}, f"Run {found.id} is cancelled.{note}")


@command(app, panel="Deploy")
def acknowledge(session: Session, run: RunName, reason: Reason = None) -> None:
    """After an interrupted apply: say that you have dealt with its unsettled resources."""
    found = session.run(run, lambda run: bool(run.needs_acknowledgement))
    found = session.api.acknowledge(found.id, reason=reason)
    session.show(
        {"run": found}, f"Run {found.id} is acknowledged. The Capsule can be applied again."
    )
