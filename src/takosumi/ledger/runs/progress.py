"""How far a Run has come: each resource of an apply, and the end of the log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import logs
from takosumi.ledger.runs.stages import WORKING, stage_of
from takosumi.ledger.tables.runs import LogChunkRow, PlanRow, RunRow, Stage
from takosumi.schemas.runs import LogLine, RefreshProgress

State = Literal["failed", "unknown", "running", "done", "waiting", "skipped"]
_CALLS = {"create", "update", "delete", "read"}
_TAIL = 200


@dataclass
class Step:
    """One resource. A replacement is two calls to its provider."""

    address: str
    action: str
    calls_left: int = 0
    state: State = "waiting"
    start: datetime | None = None
    end: datetime | None = None

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds() if self.start and self.end else 0


@dataclass(frozen=True)
class Progress:
    stage: Stage
    steps: list[Step]
    tail: list[LogLine]
    lines_before: int
    refresh: RefreshProgress | None
    has_preview: bool

    @property
    def mark(self) -> str:
        """A page is loaded again when this changes."""
        return self.stage + " preview" * self.has_preview

    @property
    def counts(self) -> Counter[State]:
        return Counter(step.state for step in self.steps)


def _planned(plan: PlanRow) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for item in plan.resources:
        if calls := [action for action in item.actions if action in _CALLS]:
            action = "replace" if len(item.actions) > 1 else calls[0]
            step = steps.setdefault(item.address, Step(item.address, action))
            step.calls_left += len(calls)
    return steps


def _applied_lines(db: Session, vault: Vault, run_id: str) -> Iterator[dict[str, Any]]:
    query = sa.select(LogChunkRow.sealed).filter_by(run_id=run_id, phase="apply")
    for sealed in db.execute(query.order_by(LogChunkRow.end_line)).scalars():
        yield from vault.open(sealed, run_id)


def _steps(db: Session, vault: Vault, run: RunRow) -> list[Step]:
    plan = db.find(PlanRow, run.id)  # an edit of the state has none
    steps = _planned(plan) if plan else {}
    for line in _applied_lines(db, vault, run.id):
        step, event = steps.get(line.get("address", "")), line.get("event")
        if step is None or event not in ("apply_start", "apply_complete", "apply_errored"):
            continue
        step.end = datetime.fromisoformat(line["at"])
        step.start = step.start or step.end
        step.calls_left -= event == "apply_complete"
        if event == "apply_errored" or step.state == "failed":
            step.state = "failed"
        else:
            step.state = "running" if step.calls_left > 0 else "done"
    for step in steps.values():
        if run.stage == Stage.SUCCEEDED:  # also what a full log left out
            step.state = "done"
        elif step.state == "running":
            step.end = run.finished_at or now()
            step.state = "running" if run.stage in WORKING else "unknown"
        elif step.state == "waiting" and run.stage not in WORKING:
            step.state = "skipped"
    return list(steps.values())


def read(db: Session, caller: Caller, vault: Vault, run_id: str) -> Progress:
    run = access.load(db, caller, Action.READ, RunRow, run_id)
    last = logs.last_chunk(db, run.id)
    before = max(last.end_line - _TAIL, 0) if last else 0
    tail, _, _ = logs.read_lines(db, vault, run.id, str(before))
    steps = _steps(db, vault, run) if run.applied_by and not run.log_pruned else []
    return Progress(stage_of(run), steps, tail, before, run.refresh_progress, bool(run.preview_ref))
