"""`rename`, `disable`, `enable`, `freeze` and `unfreeze`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.session import (
    CapsuleName,
    CapsuleNames,
    InEnvironments,
    Session,
    Yes,
    command,
    selection_of,
)
from takosumi.cli.terminal import Exit, Stop, ago, say
from takosumi.schemas.capsules import CapsulePatch
from takosumi.schemas.freezes import FreezeRequest
from takosumi.schemas.selection import full_name

app = typer.Typer()
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@command(app, panel="Manage")
def rename(
    session: Session,
    capsule: CapsuleName,
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")],
    yes: Yes = False,
) -> None:
    """Give a Capsule another name. Its state, Dependencies and resources stay as they are."""
    found, patch = session.capsule(capsule), CapsulePatch(name=name)
    if signs_in := session.api.workload_identity(found.id).audiences:
        question = "Its Runs sign in with tokens that hold its name, which clouds must trust anew."
        terminal.confirm_or_stop(f"{question} Go on?", yes)
    renamed = session.api.update_capsule(found.id, patch)
    session.show({"capsule": renamed}, f'"{full_name(found)}" is now "{full_name(renamed)}".')
    if signs_in:
        advice = f"takosumi connection identity {session.name_of(renamed)}"
        say(
            f"Its Runs cannot sign in until the cloud trusts their new subjects: {advice}", "yellow"
        )


@command(app, panel="Manage")
def disable(session: Session, capsule: CapsuleName) -> None:
    """Stop all Runs of a Capsule, plans too, and withdraw its Interfaces. Nothing is destroyed."""
    found = session.api.update_capsule(session.capsule(capsule).id, CapsulePatch(status="disabled"))
    advice = f"To undo that: takosumi enable {session.name_of(found)}"
    session.show({"capsule": found}, f'"{full_name(found)}" is disabled. {advice}')


@command(app, panel="Manage")
def enable(session: Session, capsule: CapsuleName) -> None:
    """Take a disabled Capsule back into use."""
    if (found := session.capsule(capsule)).status != "disabled":
        raise Stop(f'"{full_name(found)}" is not disabled.')
    found = session.api.update_capsule(found.id, CapsulePatch(status="active"))
    session.show({"capsule": found}, f'"{full_name(found)}" is enabled, and {found.status}.')


def _moment(text: str) -> datetime:
    if span := re.fullmatch(r"(\d{1,5})([mhdw])", text):
        return datetime.now(UTC) + timedelta(**{_UNITS[span[2]]: int(span[1])})
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        message = "--until takes a time such as 2030-01-06T09:00, or a span such as 2h or 3d."
        raise Stop(message, Exit.USAGE) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _listed(session: Session, ids: list[str]) -> str:
    names = session.full_names(session.workspace.id)
    return (
        f"{len(ids)} Capsule{'s' * (len(ids) != 1)}: {', '.join(sorted(names[id] for id in ids))}"
    )


@command(app, panel="Manage")
def freeze(
    session: Session,
    capsule: CapsuleNames = None,
    environment: InEnvironments = None,
    reason: Annotated[str | None, typer.Option(help="Whoever is refused reads it.")] = None,
    until: Annotated[
        str | None,
        typer.Option(help="A time, in UTC unless it has an offset, or a span such as 3d."),
    ] = None,
) -> None:
    """Stop applies, auto-update and state edits. Plans go on. Without arguments: list freezes."""
    selection = selection_of(capsule, environment)
    if not (selection.is_given or reason or until):
        return session.table(
            session.api.freezes(session.workspace.id),
            {
                "COVERS": lambda it: it.selection.text,
                "CAPSULES": lambda it: len(it.capsule_ids),
                "BY": lambda it: it.created_by_email,
                "SINCE": lambda it: ago(it.created_at),
                "UNTIL": lambda it: it.until and f"{it.until:%Y-%m-%d %H:%M} UTC",
                "REASON": lambda it: it.reason,
                "ID": lambda it: it.id,
            },
            "Nothing is frozen.",
        )
    if not (selection.is_given and reason):
        raise Stop("Name what to freeze, such as '*@production', and give a --reason.", Exit.USAGE)
    request = FreezeRequest(
        **dict(selection), reason=reason, until=_moment(until) if until else None
    )
    made = session.api.freeze(session.workspace.id, request)
    end = f" until {made.freeze.until:%Y-%m-%d %H:%M} UTC" if made.freeze.until else ""
    session.show(made, f"Frozen{end}, {_listed(session, made.freeze.capsule_ids)}")
    for id in made.applying_run_ids:
        say(f"An apply had begun, and goes on. To stop it: takosumi cancel {id}", "yellow")
    return None


@command(app, panel="Manage")
def unfreeze(
    session: Session, capsule: CapsuleNames = None, environment: InEnvironments = None
) -> None:
    """Take Capsules out of every freeze, or lift one freeze by its id. Auto-update catches up."""
    if not (selection := selection_of(capsule, environment)).is_given:
        raise Stop("Name what to unfreeze, such as '*'. `takosumi freeze` lists them.", Exit.USAGE)
    if capsule and capsule[0].startswith("frz_") and not (capsule[1:] or environment):
        done = session.api.lift_freeze(capsule[0])
    else:
        done = session.api.unfreeze(session.workspace.id, selection)
    session.show(done, f"Lifted for {_listed(session, done.capsule_ids)}")
