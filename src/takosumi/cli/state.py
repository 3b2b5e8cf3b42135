"""`takosumi state`."""

import os
import sys
from itertools import islice
from pathlib import Path
from typing import IO, Annotated

import typer

from takosumi.cli import review, terminal
from takosumi.cli.lists import Limit
from takosumi.cli.session import CapsuleName, Session, Yes, command
from takosumi.cli.terminal import Exit, Stop, ago
from takosumi.diffs import listing
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.resources import ResourceEvent
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import as_argument, full_name
from takosumi.schemas.state import MoveTarget, StateEdit, StateMove, StateVersion

app = typer.Typer(help="Read and edit a Capsule's state.", no_args_is_help=True)


def open_state(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise Stop(f"Cannot read {path}: {error.strerror}.", Exit.USAGE) from None


def _report(session: Session, capsule: Capsule, version: StateVersion | Run) -> None:
    if isinstance(version, Run):
        review.show_plan(session, version)
        review.stop_for_others(session, version)
    facts = f"generation {version.generation}, with {version.resource_count} resource(s)"
    step = "Check it: takosumi plan"
    if not version.resource_count:
        step = "A plan would now create everything. To end the Capsule instead: takosumi release"
    session.show(version, f"The state is now {facts}. {step} {session.name_of(capsule)}")


@command(app, "list")
def list_resources(session: Session, capsule: CapsuleName) -> None:
    """List the resources in the state."""
    inventory = session.api.inventory(session.capsule(capsule).id)
    resources = inventory.resources if inventory else []
    if session.as_json:
        return terminal.print_json(resources)
    return terminal.print_table([], ([item.address] for item in resources), "The state is empty.")


@command(app)
def show(
    session: Session,
    capsule: CapsuleName,
    address: Annotated[str, typer.Argument(help="From `state list`.")],
) -> None:
    """Print one resource, with its secrets masked as in a plan."""
    found = session.api.resource(session.capsule(capsule).id, address)
    if session.as_json:
        return terminal.print_json(found)
    for line in [terminal.text(found.address, "bold"), *listing.value_lines(found.attributes)]:
        terminal.out.print(line)
    return None


def _about(event: ResourceEvent, name: str, emails: dict[str, str]) -> str:
    def who(id: str) -> str:
        return emails.get(id, "Takosumi")

    parts = [f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}", name, event.run_id]
    people = f"{'edited by hand' if event.by_hand else 'applied'} by {who(event.applied_by)}"
    if event.requested_by != event.applied_by:
        people += f", asked for by {who(event.requested_by)}"
    if event.approved_by:
        people += f", approved by {', '.join(map(who, event.approved_by))}"
    lines = ["  ".join(parts), people + (", and did not finish" if event.unfinished else "")]
    if event.commit:
        lines.append(f"commit {event.commit[:10]} {event.commit_subject}")
    return "\n".join(lines)


@command(app)
def history(
    session: Session,
    capsule: CapsuleName,
    address: Annotated[str, typer.Argument(help="From `state list`, or one that it had.")],
    limit: Limit = 20,
) -> None:
    """Show the Runs that changed one resource, newest first: who, when and what."""
    found = session.capsule(capsule)
    events = list(islice(session.api.resource_history(found.id, address), limit))
    if not events:
        advice = f"`takosumi state list {session.name_of(found)}` shows the addresses."
        raise Stop(f"No Run has changed a resource at that address. {advice}")
    if session.as_json:
        return terminal.print_json(events)
    emails, names = session.emails(found.workspace_id), session.full_names(found.workspace_id)
    for event in events:
        terminal.out.print(terminal.text(_about(event, names[event.capsule_id], emails), "dim"))
        for line in listing.resource_lines(event.change, drift=event.outside, done=True):
            terminal.out.print(line)
    return None


@command(app)
def versions(session: Session, capsule: CapsuleName) -> None:
    """List the StateVersions, oldest first."""
    session.table(
        session.api.state_versions(session.capsule(capsule).id),
        {
            "GENERATION": lambda v: "beside" if v.beside else v.generation,
            "FROM": lambda v: v.origin + (", partial" if v.partial else ""),
            "RESOURCES": lambda v: v.resource_count,
            "MADE": lambda v: ago(v.created_at),
            "ID": lambda v: v.id,
        },
        "There is no state yet.",
    )


def find_version(session: Session, capsule: Capsule, name: str) -> StateVersion:
    for version in session.api.state_versions(capsule.id):
        if name == version.id or (name == str(version.generation) and not version.beside):
            return version
    advice = f"See `takosumi state versions {session.name_of(capsule)}`."
    raise Stop(f"There is no StateVersion {name}. {advice}")


@command(app)
def pull(
    session: Session,
    capsule: CapsuleName,
    version: Annotated[str | None, typer.Option(help="A generation or id.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file.")] = None,
) -> None:
    """Print the state, secrets included. For owners, and recorded in the audit trail."""
    found = session.capsule(capsule)
    version_id = (
        find_version(session, found, version).id if version else found.current_state_version_id
    )
    if version_id is None:
        raise Stop(f'"{capsule}" has no state yet.')
    if output is None:
        return session.api.download_state(version_id, sys.stdout.buffer)
    return save_state(session, version_id, output)


def new_private_file(path: Path) -> IO[bytes]:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def save_state(session: Session, version_id: str, output: Path) -> None:
    with new_private_file(output) as file:
        try:
            return session.api.download_state(version_id, file)
        except BaseException:
            output.unlink()
            raise


@command(app)
def push(
    session: Session,
    capsule: CapsuleName,
    file: Annotated[Path, typer.Argument(help="A state, as `state pull` prints it.")],
    force: Annotated[
        bool, typer.Option("--force", help="Take another lineage, or a serial that is not newer.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Replace the state with a file."""
    found = session.capsule(capsule)
    with open_state(file) as document:
        terminal.confirm_or_stop(f'Replace the state of "{capsule}" with {file}?', yes)
        generation = found.current_state_generation
        version = session.api.push_state(found.id, document, generation=generation, force=force)
    _report(session, found, version)


@command(app)
def mv(
    session: Session,
    capsule: CapsuleName,
    source: Annotated[str, typer.Argument(help="Its address now.")],
    destination: Annotated[str, typer.Argument(help="Its new address.")],
    to: Annotated[
        str | None, typer.Option(metavar="CAPSULE", help="Move it to this Capsule's state.")
    ] = None,
) -> None:
    """Give a resource or module another address, or move it to another Capsule."""
    found, move = session.capsule(capsule), StateMove(source=source, destination=destination)
    if other := Session(found.workspace_id, False, session.api).capsule(to) if to else None:
        move.to = MoveTarget(capsule_id=other.id, generation=other.current_state_generation)
    edit = StateEdit(generation=found.current_state_generation, move=move)
    made = session.api.edit_state(found.id, edit)
    if other is None or isinstance(made, Run):
        return _report(session, found, made)
    both = f"{as_argument(found)} {as_argument(other)}"
    advice = f"Move its code too, or a plan will undo this. Then check both: takosumi plan {both}"
    return session.show(made, f'It is now in the state of "{full_name(other)}". {advice}')


@command(app)
def rm(
    session: Session,
    capsule: CapsuleName,
    addresses: Annotated[list[str], typer.Argument(help="Resources or modules.")],
    yes: Yes = False,
) -> None:
    """Forget resources, without destroying them."""
    found = session.capsule(capsule)
    terminal.confirm_or_stop(f"Stop managing {', '.join(addresses)}?", yes)
    edit = StateEdit(generation=found.current_state_generation, remove=addresses)
    _report(session, found, session.api.edit_state(found.id, edit))
