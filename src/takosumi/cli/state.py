"""`takosumi state`."""

import os
import sys
from pathlib import Path
from typing import IO, Annotated

import typer

from takosumi.cli import review, terminal
from takosumi.cli.session import CapsuleName, Session, Yes, command
from takosumi.cli.terminal import Exit, Stop, ago
from takosumi.runner.diff import listing
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.runs import Run
from takosumi.schemas.state import StateEdit, StateMove, StateVersion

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
    session.show(version, f"The state is now {facts}. {step} {capsule.name}")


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
    raise Stop(f"There is no StateVersion {name}. See `takosumi state versions {capsule.name}`.")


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
        raise Stop(f'"{found.name}" has no state yet.')
    if output is None:
        return session.api.download_state(version_id, sys.stdout.buffer)
    return save_state(session, version_id, output)


def save_state(session: Session, version_id: str, output: Path) -> None:
    with os.fdopen(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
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
        terminal.confirm_or_stop(f'Replace the state of "{found.name}" with {file}?', yes)
        generation = found.current_state_generation
        version = session.api.push_state(found.id, document, generation=generation, force=force)
    _report(session, found, version)


@command(app)
def mv(
    session: Session,
    capsule: CapsuleName,
    source: Annotated[str, typer.Argument(help="Its address now.")],
    destination: Annotated[str, typer.Argument(help="Its new address.")],
) -> None:
    """Give a resource or module another address."""
    found, move = session.capsule(capsule), StateMove(source=source, destination=destination)
    edit = StateEdit(generation=found.current_state_generation, move=move)
    _report(session, found, session.api.edit_state(found.id, edit))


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
