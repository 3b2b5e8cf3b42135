"""The masked diff and the errors of a plan, for a comment whose Source has asked for them."""

import re
from collections.abc import Iterable

from takosumi.base.database import Session
from takosumi.diffs import listing
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.runs import Run
from takosumi.workflows.services import Services


def errors_of(found: Iterable[Diagnostic]) -> list[str]:
    return [line for item in found for line in f"{item.severity.title()}: {item}".splitlines()]


def lines_of(db: Session, s: Services, run: Run) -> tuple[str, list[str]]:
    """A title, and the lines."""
    lines = errors_of(it for it in logs.diagnostics(db, s.vault, run.id) if it.severity != "info")
    if ref := run.preview and db.get(RunRow, run.id).preview_ref:
        title = "Preview, without refreshing"
    elif run.has_diff and run.has_changes:
        title, ref = "Changes", db.get(PlanRow, run.id).diff_ref
    else:
        return "Errors" if run.status == "failed" else "Warnings", lines
    diff = PlanDiff.model_validate(s.blobs.read_json(ref))
    shown = [part for line in listing.lines(diff) for part in line.plain.split("\n")]
    return title, [*shown, *lines]


def folded(title: str, lines: list[str], room: int) -> str:
    """In a fence that no line can end. A line that begins with `/` would be a quick action."""
    kept = []
    for line in lines:
        line = "".join(char if char.isprintable() else " " for char in line)
        if (room := room - len(line.encode()) - 2) < 0:
            break
        kept.append(f" {line}" if line.startswith(("/", "`")) else line)
    if not kept:
        return ""
    text = "\n".join(kept)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    rest = len(lines) - len(kept)
    cut = f"\n\n**{rest} more lines do not fit. Open the Run to read them.**" * bool(rest)
    title += " (not all)" * bool(rest)
    return f"<details><summary>{title}</summary>\n\n{fence}diff\n{text}\n{fence}{cut}\n\n</details>"
