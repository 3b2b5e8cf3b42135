"""`update`, `drift` and `auto-update`, and what `plan` and `configure` do for many Capsules."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from typing import Annotated

import typer

from takosumi.cli import many, review, terminal
from takosumi.cli.change import Change, begin_reconfiguring, deployed_module
from takosumi.cli.session import (
    Approve,
    CapsuleNames,
    InEnvironments,
    Session,
    Yes,
    command,
    only_one,
    selection_of,
)
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas.capsules import Capsule, CapsulePatch
from takosumi.schemas.groups import GroupRequest, UpdateRequest
from takosumi.schemas.selection import Selection, full_name
from takosumi.schemas.sources import SyncRequest

app = typer.Typer()


def _enabled(found: Iterable[Capsule]) -> list[Capsule]:
    kept = []
    for capsule in found:
        if capsule.status == "disabled":
            say(f'"{full_name(capsule)}" is left out: it is disabled.', "yellow")
        else:
            kept.append(capsule)
    return kept


def _fetch(session: Session, found: list[Capsule]) -> list[str]:
    """Returns why some repositories could not be fetched."""
    lanes = {
        (c.source_id, r.ref, r.path) if (r := c.adopted_source_revision) else (c.id, "", ""): c
        for c in found
    }
    started, problems = [], list[str]()
    with review.working("Fetching the repositories"):
        for capsule in lanes.values():
            try:
                request = SyncRequest(intent="manual_plan", capsule_id=capsule.id)
                started.append(session.api.sync(capsule.source_id, request))
            except ApiError as error:
                if error.details.get("reason") != "source_disabled":
                    raise
                say(f'"{full_name(capsule)}" is left out: its Source is disabled.', "yellow")
        for run in started:
            ended = many.require_worker(review.wait(session, run, gives_up=True))
            problems += filter(None, [ended.error])
    return list(dict.fromkeys(problems))


def _require_all_covered(
    session: Session,
    selection: Selection,
    problems: list[str],
    planned: Collection[str | None] = (),
) -> None:
    """These commands pass over a Capsule in error, which must not read as all being well."""
    problems += [
        f'The last apply of "{full_name(capsule)}" failed: '
        f"takosumi apply {session.name_of(capsule)}"
        for capsule in session.select(selection)
        if capsule.status == "error" and capsule.id not in planned
    ]
    if problems:
        raise Stop("\n".join(problems), reported=True)


def plan_many(session: Session, selection: Selection, *, sync: bool, upgrade: bool) -> None:
    found = _enabled(session.select(selection))
    if problems := _fetch(session, found) if sync else []:
        raise Stop("\n".join(problems))
    request = UpdateRequest(**dict(selection), include_current=True, upgrade_providers=upgrade)
    many.end_unapplied(session, session.api.plan_update(session.workspace.id, request))


def configure_many(session: Session, selection: Selection, change: Change) -> None:
    """A variable that one of them lacks stops the command before any is changed."""
    found = [
        (it, deployed_module(session, it, change)) for it in _enabled(session.select(selection))
    ]
    for name in change.choices.names:
        if lacking := [
            full_name(it)
            for it, (_, module) in found
            if name not in {v.name for v in module.variables}
        ]:
            message = f'There is no variable "{name}" in {", ".join(lacking)}. Nothing was changed.'
            raise Stop(message, Exit.USAGE)
    change.choices.read_secrets()
    group, problems = None, []
    for capsule, deployed in found:
        try:
            run = begin_reconfiguring(session, capsule, deepcopy(change), deployed)
        except (ApiError, Stop) as error:
            problems.append(
                f"{full_name(capsule)} is not changed: {getattr(error, 'message', error)}"
            )
            continue
        request = GroupRequest(run_ids=[run.id], run_group_id=group.run_group.id if group else None)
        group = session.api.group_runs(capsule.workspace_id, request)
    for problem in problems:
        say(problem, "red")
    if group:
        say("The new configurations are saved. Later plans use them too.", "dim")
        many.end_unapplied(session, group)
    if problems:
        raise Stop(f"{len(problems)} of {len(found)} are not changed.", reported=bool(group))


@command(app, panel="Deploy")
def update(
    session: Session,
    capsule: CapsuleNames = None,
    environment: InEnvironments = None,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Stale or not, take the newest providers allowed.")
    ] = False,
    sync: Annotated[bool, typer.Option(help="Fetch the newest commits first.")] = True,
    no_apply: Annotated[bool, typer.Option("--no-apply", help="Stop at the plans.")] = False,
    yes: Yes = False,
    approve: Approve = False,
) -> None:
    """Plan and apply the stale Capsules and their consumers, producers first. Default: all."""
    selection = selection_of(capsule, environment)
    deployed = [it for it in _enabled(session.select(selection)) if it.adopted_source_revision]
    problems = _fetch(session, deployed) if sync else []
    found, planned = session.select(selection), set[str | None]()
    for it in (it for it in found if it.auto_update_paused):
        advice = f"To resume: takosumi auto-update {session.name_of(it)}"
        say(f'"{full_name(it)}" is left out after a rollback, a move or a release. {advice}')
    request = UpdateRequest(**dict(selection), upgrade_providers=upgrade)
    if not (upgrade or any(it.has_update for it in found)):
        session.show({"runs": []}, "No Capsule is stale.")
    elif no_apply:
        group = many.end_unapplied(session, session.api.plan_update(session.workspace.id, request))
        planned = {run.capsule_id for run in group.runs}
    else:
        group = session.api.plan_update(session.workspace.id, request)
        many.apply_in_order(session, group, yes=yes, approve=approve)
    _require_all_covered(session, selection, problems, planned)


@command(app, panel="Look")
def drift(
    session: Session, capsule: CapsuleNames = None, environment: InEnvironments = None
) -> None:
    """Compare what exists with what was deployed. Exits with 3 if they differ. Default: all."""
    selection, name = selection_of(capsule, environment), "CAPSULE"
    if selection.is_given and (one := only_one(selection)):
        name = session.name_of(found := session.capsule(one))
        runs = [review.planned(session, session.api.check_drift(found.id))]
        review.end_unapplied(session, runs[0])
    else:
        group = session.api.check_workspace_drift(session.workspace.id, selection=selection)
        runs = many.end_unapplied(session, group).runs
        _require_all_covered(session, selection, [])
    if any(run.has_changes for run in runs):
        raise Stop(
            "There is drift.\n"
            f"To record it in the state: takosumi plan {name} --refresh-only\n"
            f"To put the resources back: takosumi plan {name} --deployed",
            Exit.NOT_APPLIED,
            reported=True,
        )


@command(app, panel="Manage")
def auto_update(
    session: Session,
    capsule: CapsuleNames = None,
    environment: InEnvironments = None,
    on: Annotated[
        bool,
        typer.Option(
            "--on/--off", help="--on also resumes it after a rollback, and turns on auto-sync."
        ),
    ] = True,
) -> None:
    """Apply new commits and Outputs without asking, unless a plan needs approval."""
    selection, patch = selection_of(capsule, environment), CapsulePatch(auto_update=on)
    if one := only_one(selection):
        found = session.api.update_capsule(session.capsule(one).id, patch)
        fate = "are applied in your name" if on else "wait for a person"
        return session.show(
            {"capsule": found}, f'New commits of "{session.name_of(found)}" {fate}.'
        )
    return session.table(
        [session.api.update_capsule(it.id, patch) for it in _enabled(session.select(selection))],
        {
            "CAPSULE": full_name,
            "STATUS": lambda it: terminal.status(it.status),
            "AUTO-UPDATE": lambda it: "on" if it.auto_update else "off",
        },
        "No Capsule was changed.",
    )
