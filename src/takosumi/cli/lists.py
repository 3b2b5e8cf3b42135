"""The commands that list Workspaces, Capsules, Runs and activity."""

import itertools
from typing import Annotated

import typer

from takosumi.cli import audit, terminal
from takosumi.cli.session import Session, command, complete_capsule
from takosumi.cli.terminal import ago
from takosumi.schemas.activity import ActivityFilter
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import full_name

app = typer.Typer()
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, help="How many to show.")]


def revision(capsule: Capsule) -> str | None:
    adopted = capsule.adopted_source_revision
    return f"{adopted.ref} at {adopted.resolved_commit[:10]}" if adopted else None


def run_type(run: Run) -> str:
    if run.pull_request:
        return f"plan for pull request {run.pull_request.number}"
    if run.trial:
        return "trial"
    return "state edit" if run.type == "restore" else run.type


def changes(run: Run) -> str | None:
    done = run.status == "succeeded" and run.applied_by is not None
    return run.changes.in_words(done=done) if run.changes else None


@command(app, panel="Look")
def workspaces(session: Session) -> None:
    """List your Workspaces."""
    session.table(
        session.workspaces,
        {"HANDLE": lambda w: w.handle, "NAME": lambda w: w.display_name, "ID": lambda w: w.id},
        "You have no Workspace. Make one: takosumi workspace create HANDLE",
    )


def list_capsules(session: Session, destroyed: bool) -> None:
    handles = {workspace.id: workspace.handle for workspace in session.workspaces}
    session.table(
        (c for id in handles for c in session.api.capsules(id, include_destroyed=destroyed)),
        {
            "CAPSULE": full_name,
            "STATUS": lambda c: terminal.status(c.status) + (", frozen" if c.freeze else ""),
            "DEPLOYED": revision,
            "WHY": lambda c: c.condition and c.condition.reason.replace("_", " "),
            "WORKSPACE": lambda c: handles[c.workspace_id],
            "CHANGED": lambda c: ago(c.updated_at),
        },
        "There are no Capsules yet. Add one: takosumi install URL",
    )


@command(app, panel="Look")
def capsules(
    session: Session,
    destroyed: Annotated[bool, typer.Option("--all", help="Destroyed ones too.")] = False,
) -> None:
    """List Capsules."""
    list_capsules(session, destroyed)


@command(app, panel="Look")
def runs(
    session: Session,
    capsule: Annotated[
        str | None,
        typer.Argument(metavar="CAPSULE", help="Only its Runs.", autocompletion=complete_capsule),
    ] = None,
    limit: Limit = 20,
    everything: Annotated[bool, typer.Option("--all", help="Syncs and checks too.")] = False,
) -> None:
    """List Runs, newest first."""
    api, only = session.api, session.capsule(capsule) if capsule else None
    found, names = list[Run](), dict[str | None, str]()
    for id in [only.workspace_id] if only else [workspace.id for workspace in session.workspaces]:
        listed = api.runs(id, capsule_id=only.id if only else None)
        found += itertools.islice((run for run in listed if everything or run.capsule_id), limit)
        names |= {only.id: full_name(only)} if only else session.full_names(id)
    session.table(
        sorted(found, key=lambda run: run.id, reverse=True)[:limit],
        {
            "RUN": lambda run: run.id,
            "CAPSULE": lambda run: names.get(run.capsule_id),
            "TYPE": run_type,
            "STATUS": lambda run: terminal.status(run.status),
            "CHANGES": changes,
            "COMMIT": lambda run: (run.resolved_commit or "")[:10],
            "STARTED": lambda run: ago(run.created_at),
        },
        "There are no Runs yet.",
    )


@command(app, panel="Look")
def activity(
    session: Session,
    capsule: Annotated[
        str | None,
        typer.Option(help="Only what is about this one.", autocompletion=complete_capsule),
    ] = None,
    person: audit.Person = None,
    action: audit.Action = None,
    since: audit.Since = None,
    until: audit.Until = None,
    limit: Limit = 30,
    as_lines: audit.Lines = False,
) -> None:
    """Show a Workspace's audit trail, newest first."""
    wanted, only = (
        audit.filter_of(person, action, since, until),
        session.capsule(capsule) if capsule else None,
    )
    wanted.capsule_id = only.id if only else None
    found = session.api.activity(only.workspace_id if only else session.workspace.id, wanted)
    if as_lines:
        return audit.print_lines(found)
    return session.table(
        itertools.islice(found, limit),
        {
            "WHEN": audit.when,
            "WHO": lambda event: event.actor_email,
            "WHAT": lambda event: event.action,
            "ABOUT": lambda event: event.target_name,
            "RUN": lambda event: event.run_id,
            "DETAILS": audit.details,
        },
        "Nothing has happened yet." if wanted == ActivityFilter() else "No event matches.",
    )
