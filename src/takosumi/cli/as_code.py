"""`takosumi workspace export`, `apply` and `schema`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from takosumi.cli import review, terminal
from takosumi.cli.estate import document
from takosumi.cli.estate.converge import Estate
from takosumi.cli.estate.document import Document
from takosumi.cli.estate.live import Live
from takosumi.cli.session import Approve, Session, Yes, command
from takosumi.cli.terminal import Exit, Stop, err, out, say, text
from takosumi.client import ApiError
from takosumi.schemas.runs import Run
from takosumi.schemas.workspace_file import CapsuleEntry, WorkspaceFile

app = typer.Typer()


@command(app)
def export(
    session: Session,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="In place of stdout.")
    ] = None,
) -> None:
    """Write the Workspace's Sources, Capsules and policy as one TOML file, without secrets."""
    file = Live(session).export()
    if output:
        output.write_text(document.dumps(file), "utf-8")
        session.show(file, f"Wrote {output}. To bring it about: takosumi workspace apply {output}")
    elif session.as_json:
        terminal.print_json(file)
    else:
        sys.stdout.write(document.dumps(file))


@app.command()
def schema() -> None:
    """Print the JSON Schema of a Workspace file."""
    terminal.print_json(WorkspaceFile.model_json_schema())


def _differences(estate: Estate) -> tuple[dict[str, list[str]], list[CapsuleEntry]]:
    found, entries = dict(estate.common_changes()), []
    for entry in (entry for layer in estate.layers for entry in layer):
        changes, capsule = estate.changes(entry), estate.live.find(entry)
        if entry.adopt and not (capsule and capsule.adopted_source_revision):
            cause = f"{entry.label} is not adopted yet, and still has its state elsewhere."
            raise estate.document.error(
                estate.document.place_of(entry, "adopt"), f"{cause} Run `takosumi adopt`."
            )
        if changes is None:
            found[f"+ Capsule {entry.label}"] = [f"{entry.module} of {entry.source}"]
        elif changes:
            found[f"~ Capsule {entry.label}"] = changes
        entries += [] if changes == [] else [entry]
    return found, entries


def _plan(estate: Estate, entry: CapsuleEntry) -> Run | None:
    capsule = estate.live.find(entry)
    try:
        return estate.update(entry, capsule.id) if capsule else estate.install(entry)
    except (Stop, ApiError) as error:
        raise estate.about(entry, error) from None


def _bring_about(
    estate: Estate, entries: list[CapsuleEntry], *, apply: bool, yes: bool, approve: bool
) -> list[str]:
    """Returns what is left for later."""
    quiet, waiting = Session(estate.live.workspace.id, False, estate.api), []
    estate.make_common_changes()
    for entry in (entry for entry in entries if estate.live.find(entry) is None):
        try:  # before any Capsule changes
            estate.require_fit(entry, estate.newest(entry).module)
        except (Stop, ApiError) as error:
            raise estate.about(entry, error) from None
    for layer in estate.layers:
        runs = []
        for entry in (entry for entry in layer if any(entry is it for it in entries)):
            if producer := estate.awaited(entry):
                waiting.append(
                    f"{entry.label} waits until {producer} is applied. Then run this again."
                )
            elif run := _plan(estate, entry):
                estate.gather([run])
                runs.append(run)
        for run in runs:
            run = review.planned(quiet, run)
            estate.close_install(run)
            if apply:
                review.decide(quiet, run, yes=yes, approve=approve)
            else:
                review.end_unapplied(quiet, run)
    return waiting


@command(app)
def apply(
    session: Session,
    file: Annotated[Path, typer.Argument(help="As `workspace export` or `adopt` writes it.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what differs.")] = False,
    no_apply: Annotated[bool, typer.Option("--no-apply", help="Stop at the plans.")] = False,
    yes: Yes = False,
    approve: Approve = False,
) -> None:
    """Bring the Workspace to a file: show what differs, plan it, and apply what you agree to."""
    estate = Estate(session, Document(file))
    (found, entries), unlisted = _differences(estate), estate.unlisted()
    result: dict[str, Any] = {"differences": found, "unlisted": unlisted}
    for heading, lines in found.items():
        (err if session.as_json else out).print(
            text(heading, "bold") + text("".join(f"\n    {it}" for it in lines))
        )
    if unlisted:
        say(f"Not in the file, and left as they are: {', '.join(unlisted)}", "yellow")
    if not found:
        return session.show(result, "The Workspace is as the file says.")
    if dry_run or not (
        yes or (terminal.is_interactive() and terminal.confirm("Make these changes?"))
    ):
        if session.as_json:
            terminal.print_json(result)
        raise Stop(
            "Nothing was changed. To go ahead, run it with --yes.", Exit.NOT_APPLIED, reported=True
        )
    with terminal.aside(session.as_json):
        waiting = _bring_about(estate, entries, apply=not no_apply, yes=yes, approve=approve)
    group = f" Its plans are RunGroup {estate.group_id}." if estate.group_id else ""
    session.show(result | {"runGroupId": estate.group_id, "waiting": waiting}, f"Done.{group}")
    if waiting:
        raise Stop("\n".join(waiting), Exit.NOT_APPLIED, reported=True)
    return None
