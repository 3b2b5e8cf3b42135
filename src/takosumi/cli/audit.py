"""What the commands that read an audit trail share."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas import codec
from takosumi.schemas.activity import ActivityFilter, AuditEntry, moment_of

Person = Annotated[str | None, typer.Option("--person", metavar="EMAIL", help="Only theirs.")]
Action = Annotated[str | None, typer.Option(help="Such as run.applied, or run for all of those.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="A date or a time, in UTC by default.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="A date counts as a whole day.")]
Lines = Annotated[
    bool, typer.Option("--jsonl", help="Export all that match as JSON, one event to a line.")
]
_PLAIN = (
    "name",
    "names",
    "variables",
    "role",
    "method",
    "address",
    "reason",
    "message",
    "output",
    "usedBy",
    "osUser",
    "client",
    "workspace",
)


def filter_of(
    person: str | None, action: str | None, since: str | None, until: str | None
) -> ActivityFilter:
    try:
        start, end = moment_of(since), moment_of(until, is_end=True)
    except ValueError:
        raise Stop("A time is written 2030-01-31 or 2030-01-31T09:00.", Exit.USAGE) from None
    return ActivityFilter(actor=person, action=action, since=start, until=end)


def print_lines(events: Iterable[AuditEntry]) -> None:
    for event in events:
        sys.stdout.write(codec.dumps(event).decode() + "\n")


def when(event: AuditEntry) -> str:
    return f"{event.created_at.astimezone():%Y-%m-%d %H:%M:%S %z}"


def _plain(fact: object) -> object:
    return " ".join(map(str, fact)) if isinstance(fact, list) else fact


def details(event: AuditEntry) -> str:
    facts = (f"{name}: {_plain(event.metadata[name])}" for name in _PLAIN if name in event.metadata)
    return "\n".join([*map(str, event.changed), *filter(None, [", ".join(facts)])])
