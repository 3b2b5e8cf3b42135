"""Talking to the person. Results go to stdout; progress, questions and errors go to stderr."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from rich.console import Console
from rich.prompt import Prompt
from rich.table import Table
from rich.text import Text

from takosumi.diffs.plain_text import text as text
from takosumi.schemas import codec

out = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
err = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)

_ADVICE = re.compile(r"(?:^|(?<=`)|(?<=: ))takosumi(?= [a-z])")
_COLOURS = {
    "green": ("active", "succeeded", "verified", "applied", "delivered", "ok"),
    "yellow": ("stale", "waiting", "waiting_approval", "pending", "planned", "warning"),
    "red": ("error", "failed", "expired"),
    "cyan": ("queued", "running", "checking", "planning"),
    "dim": ("destroyed", "cancelled", "suspended", "revoked", "disabled", "dropped"),
}


class Exit(IntEnum):
    FAILED = 1
    USAGE = 2
    NOT_APPLIED = 3
    DENIED = 4
    UNREACHABLE = 5
    INTERRUPTED = 130


class Stop(Exception):
    """Ends the command with a message."""

    def __init__(self, message: str, code: Exit = Exit.FAILED, *, reported: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.reported = reported  # --json has already printed a result that shows it


def program() -> str:
    """Someone who types `./run` has no `takosumi` on PATH."""
    return shlex.quote(os.environ.get("TAKOSUMI_COMMAND") or "takosumi")


def advice(message: str, style: str = "") -> Text:
    """A message whose suggested commands can be pasted."""
    return text(_ADVICE.sub(lambda _: program(), message), style)


def say(message: str, style: str = "") -> None:
    err.print(advice(message, style))


def status(word: str) -> Text:
    return text(word, next((colour for colour, words in _COLOURS.items() if word in words), ""))


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


def aside(as_json: bool) -> AbstractContextManager[object]:
    """With --json, what people read goes to stderr."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()


def print_json(value: Any) -> None:
    sys.stdout.write(codec.pretty(value) + "\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """Without headings it is a list of labels and values. Nothing is cut: ids get copied."""
    table = Table(
        *headings, box=None, pad_edge=False, show_header=bool(headings), header_style="dim"
    )
    for row in rows:
        cells = ("" if cell is None else cell for cell in row)
        table.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in cells))
    if not table.rows:
        return say(empty)
    for line in out.render_lines(table, out.options.update_width(10_000), pad=False):
        joined = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        joined.rstrip()
        out.print(joined)
    return None


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    """Only a yes is one: Enter, Ctrl-D and anything mistyped are not."""
    try:
        answer = err.input(text(question, "bold") + text(" [y/N] "))
    except EOFError:
        err.print()
        return False
    return answer.strip().lower() in ("y", "yes")


def confirm_or_stop(question: str, yes: bool) -> None:
    """For a change that can be undone, so scripts are not asked."""
    if not yes and is_interactive() and not confirm(question):
        raise Stop("Nothing was changed.", Exit.NOT_APPLIED)


def ask(question: str, *, secret: bool = False) -> str:
    return Prompt.ask(text(question, "bold"), console=err, password=secret)
