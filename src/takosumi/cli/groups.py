"""The commands that work on a whole Workspace's Capsules."""

import shlex
from collections.abc import Collection
from typing import Annotated

import typer

from takosumi.cli import review, terminal
from takosumi.cli.deploy import Approve
from takosumi.cli.lists import changes
from takosumi.cli.session import Session, Yes, command
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas.groups import RunGroupEnvelope
from takosumi.schemas.runs import Run
from takosumi.schemas.sources import SyncRequest

app = typer.Typer()


def _require_worker(run: Run) -> Run:
    if run.in_progress:
        pool = run.waiting_for_pool
        raise Stop(f'Run {run.id} stays queued until a worker serves the pool "{pool}".')
    return run


def _fetch_all(session: Session) -> list[str]:
    """Returns why some repositories could not be fetched."""
    api, deployed = session.api, session.api.capsules(session.workspace.id)
    lanes = {(c.source_id, r.ref, r.path): c for c in deployed if (r := c.adopted_source_revision)}
    started, problems = [], list[str]()
    with review.working("Fetching the repositories"):
        for capsule in lanes.values():
            try:
                started.append(
                    api.sync(
                        capsule.source_id, SyncRequest(intent="manual_plan", capsule_id=capsule.id)
                    )
                )
            except ApiError as error:
                if error.details.get("reason") != "source_disabled":
                    raise
                say(f'"{capsule.name}" is left out: its Source is disabled.', "yellow")
        for run in started:
            problems += filter(
                None, [_require_worker(review.wait(session, run, gives_up=True)).error]
            )
    return problems


def _require_all_covered(
    session: Session, problems: list[str], planned: Collection[str | None] = ()
) -> None:
    """These commands pass over a Capsule in error, which must not read as all being well."""
    problems += [
        f'The last apply of "{capsule.name}" failed: takosumi apply {capsule.name}'
        for capsule in session.api.capsules(session.workspace.id)
        if capsule.status == "error" and capsule.id not in planned
    ]
    if problems:
        raise Stop("\n".join(problems), reported=True)


def _changes(run: Run) -> object:
    if run.has_changes:
        return changes(run)
    return run.error_code or ("" if run.in_progress else "none")


def _summarise(session: Session, group: RunGroupEnvelope) -> RunGroupEnvelope:
    unserved = set[str | None]()
    with review.working("Planning"):
        for run in group.runs:
            if not run.waiting_for_pool or run.waiting_for_pool not in unserved:
                unserved.add(review.wait(session, run, gives_up=True).waiting_for_pool)
    group = session.api.run_group(group.run_group.id)
    names = {
        c.id: c.name for c in session.api.capsules(session.workspace.id, include_destroyed=True)
    }
    if session.as_json:
        terminal.print_json(group)
        return group
    session.table(
        group.runs,
        {
            "CAPSULE": lambda run: f"{names[run.capsule_id or '']}@{run.environment}",
            "TYPE": lambda run: run.type,
            "STATUS": lambda run: terminal.status(run.status),
            "CHANGES": _changes,
            "RUN": lambda run: run.id,
        },
        "No Capsule is deployed.",
    )
    return group


def _settled(session: Session, group: RunGroupEnvelope, place: int) -> Run:
    """A member's Run may give way to another while it is waited for."""
    run = None
    while (newest := session.api.run_group(group.run_group.id).runs[place]).in_progress or not run:
        with review.working("Planning", announce=newest.in_progress):
            run = _require_worker(review.wait(session, newest, gives_up=True))
    return newest


def _apply_in_order(session: Session, group: RunGroupEnvelope, *, yes: bool, approve: bool) -> None:
    """The group is read again for each: applying a producer plans its consumers anew."""
    for place in range(len(group.runs)):
        run = _settled(session, group, place)
        try:
            review.decide(session, review.planned(session, run), yes=yes, approve=approve)
        except (Stop, ApiError):
            names = {c.id: c.name for c in session.api.capsules(session.workspace.id)}
            here, *rest = (names.get(r.capsule_id or "", "?") for r in group.runs[place:])
            left = f" Not reached: {', '.join(rest)}." if rest else ""
            say(f'The update stops at "{here}", with Run {run.id}.{left}', "yellow")
            raise


@command(app, panel="Deploy")
def update(
    session: Session,
    sync: Annotated[bool, typer.Option(help="Fetch the newest commits first.")] = True,
    no_apply: Annotated[bool, typer.Option("--no-apply", help="Stop at the plans.")] = False,
    yes: Yes = False,
    approve: Approve = False,
) -> None:
    """Plan and apply every stale Capsule and its consumers, producers first."""
    problems = _fetch_all(session) if sync else []
    found, planned = list(session.api.capsules(session.workspace.id)), set[str | None]()
    for name in (capsule.name for capsule in found if capsule.auto_update_paused):
        say(f'"{name}" is left out after a rollback. To resume: takosumi auto-update {name}')
    if not any(capsule.has_update for capsule in found):
        session.show({"runs": []}, "No Capsule is stale.")
    elif no_apply:
        group = _summarise(session, session.api.plan_update(session.workspace.id))
        _require_no_failure(group)
        planned = {run.capsule_id for run in group.runs}
    else:
        _apply_in_order(
            session, session.api.plan_update(session.workspace.id), yes=yes, approve=approve
        )
    _require_all_covered(session, problems, planned)


def _require_no_failure(group: RunGroupEnvelope) -> None:
    if failed := [run.id for run in group.runs if run.status == "failed"]:
        raise Stop(f"{len(failed)} failed. See why: takosumi status {failed[0]}", reported=True)
    for run in (run for run in group.runs if run.waiting_for_pool):
        _require_worker(run)


@command(app, panel="Look")
def drift(
    session: Session,
    capsule: Annotated[str | None, typer.Argument(help="Default: every deployed one.")] = None,
) -> None:
    """Compare what exists with what was deployed. Exits with 3 if they differ."""
    if capsule:
        runs = [review.planned(session, session.api.check_drift(session.capsule(capsule).id))]
        review.end_unapplied(session, runs[0])
    else:
        group = _summarise(session, session.api.check_workspace_drift(session.workspace.id))
        _require_no_failure(group)
        _require_all_covered(session, [])
        runs = group.runs
    if any(run.has_changes for run in runs):
        name = shlex.quote(capsule or "CAPSULE")
        raise Stop(
            "There is drift.\n"
            f"To record it in the state: takosumi plan {name} --refresh-only\n"
            f"To put the resources back: takosumi plan {name} --deployed",
            Exit.NOT_APPLIED,
            reported=True,
        )
