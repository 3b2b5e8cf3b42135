"""The commands that plan, approve, apply and stop a Capsule's Runs."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli import groups, many, proposal, review, terminal, trial, values
from takosumi.cli.change import Change, reconfigure, start_plan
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
    connection_ids,
    read_extras,
)
from takosumi.cli.install import fetch
from takosumi.cli.session import (
    Approve,
    CapsuleName,
    CapsuleNames,
    InEnvironments,
    RunName,
    Session,
    Yes,
    command,
    complete_capsule,
    only_one,
    selection_of,
)
from takosumi.cli.state import find_version, new_private_file, save_state
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas.capsules import Capsule, DestroyRequest, PlanRequest
from takosumi.schemas.changes import DiscardRequest, Expected
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.trials import TrialRequest

app = typer.Typer()
Target = Annotated[list[str] | None, typer.Option(metavar="ADDRESS", help="Only this resource.")]
Unset = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Remove a variable's value.")]
Reason = Annotated[str | None, typer.Option(help="For the audit trail.")]


@command(app, panel="Deploy")
def plan(
    session: Session,
    capsule: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="CAPSULE [DIR]",
            help="One, several, or a pattern such as 'db@*'. With --local: one, and a clone.",
            autocompletion=complete_capsule,
        ),
    ] = None,
    environment: InEnvironments = None,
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
    interface: proposal.Interfaces = None,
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
    names = [*(capsule or [])]
    folder = Path(names.pop()) if local and len(names) == 2 else None
    if (local and ref) or any(name.startswith((".", "/")) for name in names):
        raise Stop("A folder goes with --local, and --local goes with no --ref.", Exit.USAGE)
    if (one := only_one(selection := selection_of(names, environment))) is None:
        given = [
            local,
            is_trial,
            generate_config_out,
            ref,
            module,
            var,
            var_file,
            secret_var,
            unset,
        ]
        given += [connection, settings, endpoint, manifest, approve_build, readopt, target, replace]
        if any([*given, interface, refresh_only, outputs_only, opentofu, deployed]):
            advice = "`takosumi configure` changes the variables of many."
            raise Stop(f"A plan of many takes only --upgrade and --no-sync. {advice}", Exit.USAGE)
        return groups.plan_many(session, selection, sync=sync, upgrade=upgrade)
    if local or is_trial or generate_config_out:
        saved = [module, secret_var, unset, connection, settings, endpoint, manifest, opentofu]
        if any([*saved, interface, approve_build, readopt, refresh_only, outputs_only, deployed]):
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
        here, found = (folder or Path()) if local else None, session.capsule(one)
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
        module_path=module,
        opentofu_version=opentofu,
        endpoint=endpoint,
        interfaces=proposal.read_interfaces(interface),
        manifest_use=manifest,
    )
    change = Change(choices, unset or [], options, read_extras(settings), approve_build, readopt)
    found = session.capsule(one)
    return review.end_unapplied(
        session, start_plan(session, found, request, sync=sync, ref=ref, change=change)
    )


@command(app, panel="Deploy")
def configure(
    session: Session,
    capsule: CapsuleNames = None,
    environment: InEnvironments = None,
    var: values.Vars = None,
    var_file: values.VarFiles = None,
    secret_var: values.SecretVars = None,
    unset: Unset = None,
    connection: Connections = None,
    tracked_var_file: TrackedVarFiles = None,
    runner: Annotated[str | None, typer.Option(help="A runner profile.")] = None,
    parallelism: Parallelism = None,
    tofu_workspace: TofuWorkspace = None,
    former_state: FormerState = None,
    env_connection: EnvConnections = None,
    opentofu: OpenTofu = None,
    settings: Extras = None,
    endpoint: proposal.Endpoint = None,
    interface: proposal.Interfaces = None,
    manifest: proposal.Use = None,
    approve_build: proposal.ApproveBuild = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Go back to the configuration that was last applied.")
    ] = False,
) -> None:
    """Change variables, Connections or settings, and plan the deployed commit with them."""
    choices = Choices.of(var, var_file, secret_var, connection)
    one = only_one(selection := selection_of(capsule, environment))
    found = session.capsule(one) if one else None
    workspace_id = found.workspace_id if found else session.workspace.id
    options = InstallOptions(
        parallelism=parallelism,
        tofu_workspace=tofu_workspace,
        former_state=former_state,
        environment_connections=connection_ids(session, workspace_id, env_connection),
        var_files=tracked_var_file,
        runner_id=runner,
        opentofu_version=opentofu,
        endpoint=endpoint,
        interfaces=proposal.read_interfaces(interface),
        manifest_use=manifest,
    )
    change = Change(choices, unset or [], options, read_extras(settings), approve_build)
    if discard and change:
        raise Stop("--discard takes no other option.", Exit.USAGE)
    if not (discard or change):
        raise Stop("Say what to change, such as --var NAME=VALUE.", Exit.USAGE)
    if discard:
        return _discard(
            session, [found] if found else session.select(selection), is_one=bool(found)
        )
    if found is None:
        return groups.configure_many(session, selection, change)
    return review.end_unapplied(session, reconfigure(session, found, change))


def _discard(session: Session, found: list[Capsule], *, is_one: bool) -> None:
    restored = []
    for capsule in found:
        request = DiscardRequest(expected=Expected(authority_guard=capsule.authority_guard))
        try:
            restored.append(session.api.discard_configuration(capsule.id, request))
        except ApiError as error:
            if is_one or error.reason not in ("nothing_to_discard", "capsule_disabled"):
                raise
    lines = [f'"{session.name_of(it)}" has its applied configuration again.' for it in restored]
    lines += [
        f'A secret of "{session.name_of(it)}" keeps its new value.'
        for it in restored
        if it.condition and "configuration" in it.condition.differs
    ]
    shown = {"capsule": restored[0]} if is_one else restored
    session.show(shown, "\n".join(lines) or "There was nothing to discard.")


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
    """Apply a plan, or a RunGroup's. For a Capsule: its open plan, or else a new one."""
    if run.startswith("rg_"):
        if (group := session.api.run_group(run)).run_group.type != "workspace_update":
            raise Stop("That RunGroup holds drift checks, which cannot be applied.", Exit.USAGE)
        return many.apply_in_order(session, group, yes=yes, approve=approve)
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
                f'The open plan is of "{found.ref}", and "{run}" follows "{adopted.ref}". '
                f"Apply it with `takosumi apply {found.id}`, or `takosumi cancel {found.id}`.",
                Exit.USAGE,
            )
    if found.applied_by or not review.is_open(found):
        # Either it is followed to its end, or the server says why it cannot be applied.
        return review.finish(session, session.api.apply(found.id))
    return review.decide(session, review.planned(session, found), yes=yes, approve=approve)


def _warn_consumers(session: Session, producer: Capsule) -> None:
    if users := session.api.dependencies(producer.id).as_producer:
        names = session.full_names(producer.workspace_id)
        listed = ", ".join(sorted({names[edge.consumer_capsule_id] for edge in users}))
        say(f"Warning: {listed} will no longer get its Outputs from here.", "yellow")


@command(app, panel="Deploy")
def destroy(
    session: Session,
    capsule: CapsuleName,
    target: Target = None,
    newest: Annotated[
        bool, typer.Option("--newest", help="Use the newest commit, and not the deployed one.")
    ] = False,
    ref: Annotated[
        str | None, typer.Option(help="Use this branch, tag or commit, and not the deployed one.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Plan the destruction of a Capsule's resources, and carry it out if you agree."""
    if target and (newest or ref):
        raise Stop("--target uses the deployed commit. It takes no --newest or --ref.", Exit.USAGE)
    found = session.capsule(capsule)
    if found.status == "pending" and found.current_state_version_id:
        advice = (
            f"To drop the import and keep them, say no: takosumi release {session.name_of(found)}"
        )
        say(f"This destroys the real resources of an imported state. {advice}", "yellow")
    if not target:
        _warn_consumers(session, found)
    if target:
        run = session.api.plan_destroy(found.id, DestroyRequest(target=target))
    elif newest or ref:
        snapshot_id = fetch(session, found.source_id, found.id, ref).source_snapshot_id
        run = session.api.plan_destroy(found.id, DestroyRequest(source_snapshot_id=snapshot_id))
    elif (deletion := session.api.delete_capsule(found.id)).run:
        run = deletion.run
    else:
        fate = "had made nothing, and is removed" if deletion.abandoned else "is already destroyed"
        return session.show(deletion, f'"{capsule}" {fate}.')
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
    _warn_consumers(session, found)
    question = f'Stop managing "{capsule}" here, and destroy nothing?'
    if not yes and not (terminal.is_interactive() and terminal.confirm(question)):
        raise Stop(
            f"Nothing was changed. To go ahead: takosumi release {session.name_of(found)} --yes",
            Exit.NOT_APPLIED,
        )
    output, kept = output or Path(f"{found.name}.tfstate"), "It had no state."
    with ExitStack() as unless_released:
        if version_id := found.current_state_version_id:
            save_state(session, version_id, output)
            unless_released.callback(output.unlink)
            kept = f"Its state is in {output}, which holds secrets."
            if archive := session.api.kept_files(version_id):
                with new_private_file(files := output.with_suffix(".files.tar")) as file:
                    file.write(archive)
                unless_released.callback(files.unlink)
                kept += f" The files that its applies wrote are in {files}."
        # Without an answer it may have been released, so only a refusal removes the copies.
        undo = unless_released.pop_all()
    try:
        made = session.api.release_capsule(found.id, generation=found.current_state_generation)
    except ApiError:
        undo.close()
        raise
    if made.run:
        say(kept)
        review.show_plan(session, made.run)
        review.stop_for_others(session, made.run)
    session.show(made, f'"{capsule}" is released, and its resources are untouched. {kept}')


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
        if capsule.condition and "configuration" in capsule.condition.differs:
            note += " A replaced secret, or an earlier change, stays and waits to be applied."
    elif capsule and capsule.condition and capsule.condition.new_secret:
        note = " The replaced secret stays, and waits to be applied."
    elif capsule and capsule.condition and "configuration" in capsule.condition.differs:
        back = f"takosumi configure {session.name_of(capsule)} --discard"
        note = f" The new configuration stays. To go back: {back}"
    if found.applied_by and found.error:
        note += f" {found.error}"
    session.show({"run": found}, f"Run {found.id} is cancelled.{note}")


@command(app, panel="Deploy")
def acknowledge(session: Session, run: RunName, reason: Reason = None) -> None:
    """After an interrupted apply: say that you have dealt with its unsettled resources."""
    found = session.run(run, lambda run: bool(run.needs_acknowledgement))
    found = session.api.acknowledge(found.id, reason=reason)
    session.show(
        {"run": found}, f"Run {found.id} is acknowledged. The Capsule can be applied again."
    )
