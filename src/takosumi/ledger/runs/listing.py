"""Lists of Runs and RunGroups for people: filtered, and with the names of what they are about."""

from collections import Counter
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import kinds, reviews, views
from takosumi.ledger.runs.stages import PLAN_LIFE, REVIEWABLE, WORKING
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import Kind, RunGroupRow, RunRow, Stage
from takosumi.ledger.tables.sources import SourceRow
from takosumi.schemas.runs import Run

_OPEN = ("open", "waiting_approval", "planned", "no_changes")
_STAGES = {
    **dict.fromkeys(_OPEN, REVIEWABLE),
    "running": WORKING,
    "expired": [Stage.EXPIRED, *REVIEWABLE],
    "failed": [Stage.FAILED],
    "cancelled": [Stage.CANCELLED],
}


@dataclass(frozen=True)
class Entry:
    run: Run
    subject: str | None  # the name of its Capsule, or else of its Source


@dataclass(frozen=True)
class Filter:
    kind: str = ""  # one of a kind's `list_filters`. Any other stands for all.
    status: str = ""
    capsule: str = ""  # an id, or part of a name

    @property
    def kinds(self) -> list[Kind]:
        return kinds.where(lambda kind: self.kind in kind.list_filters)


def _status(is_waiting: sa.ColumnElement[bool]) -> sa.ColumnElement[str]:
    """`reviews.stage_now` in SQL, with the stages that read alike in a list joined."""
    is_open = RunRow.stage.in_(REVIEWABLE)
    return sa.case(
        (is_open & (RunRow.planned_at <= now() - PLAN_LIFE), Stage.EXPIRED.value),
        (is_open & is_waiting, "waiting_approval"),
        (is_open & ~RunRow.has_changes, "no_changes"),
        (is_open, Stage.PLANNED.value),
        (RunRow.stage.in_(WORKING), Stage.RUNNING.value),
        (RunRow.kind.in_(kinds.REPORTING_DRIFT) & RunRow.has_changes, "drifted"),
        else_=RunRow.stage,
    )


def entries(db: Session, rows: list[RunRow]) -> list[Entry]:
    ids = {row.capsule_id or row.source_id for row in rows} - {None}
    names = {
        id: name
        for table in (CapsuleRow, SourceRow)
        for id, name in db.execute(sa.select(table.id, table.name).where(table.id.in_(ids)))
    }
    return [Entry(views.for_list(db, r), names.get(r.capsule_id or r.source_id)) for r in rows]


def _stretches(wanted: Filter) -> list[sa.ColumnElement[bool]]:
    """The parts of an index in which all the matches lie."""
    if wanted.capsule:
        return []
    if wanted.status in _STAGES:
        return [RunRow.stage == stage for stage in _STAGES[wanted.status]]
    if wanted.status == "drifted":
        return [RunRow.kind == name for name in kinds.REPORTING_DRIFT]
    return [RunRow.kind == name for name in wanted.kinds] if wanted.kind else []


def runs(
    db: Session, caller: Caller, workspace_id: str, window: Window, wanted: Filter
) -> tuple[list[Entry], str | None]:
    access.require(db, caller, Action.READ, workspace_id)
    where: list[sa.ColumnElement[bool]] = [RunRow.workspace_id == workspace_id]
    stretches = _stretches(wanted)
    # Said twice, the kind can lead SQLite to a worse plan.
    is_by_kind = stretches and not wanted.status
    if wanted.kinds and not is_by_kind:
        where.append(RunRow.kind.in_(wanted.kinds))
    if wanted.status in _OPEN:
        status = _status(reviews.waiting_among(db, workspace_id, where[0]))
        names = ["waiting_approval", "planned"] if wanted.status == "open" else [wanted.status]
        where.append(status.in_(names))
    elif wanted.status:
        where.append(_status(sa.false()) == wanted.status)
    if wanted.capsule:
        named = CapsuleRow.name.icontains(wanted.capsule, autoescape=True)
        found = sa.select(CapsuleRow.id).where(
            CapsuleRow.workspace_id == workspace_id, named | (CapsuleRow.id == wanted.capsule)
        )
        where.append(RunRow.capsule_id.in_(found))
    rows, cursor = page(db, RunRow, window, *where, descending=True, either=stretches)
    return entries(db, rows), cursor


def status_counts(db: Session, group: RunGroupRow) -> Counter[str]:
    """How many of a group's Capsules stand where, each by its newest Run."""
    is_member = RunRow.run_group_id == group.id
    status = _status(reviews.waiting_among(db, group.workspace_id, is_member))
    query = sa.select(RunRow.capsule_id, status, CapsuleRow.freezes).where(is_member)
    query = query.join(CapsuleRow, CapsuleRow.id == RunRow.capsule_id).order_by(RunRow.number)
    newest = {
        id: "frozen" if word == Stage.PLANNED and any(mark.holds for mark in marks) else word
        for id, word, marks in db.execute(query)
    }
    return Counter(newest.values())


def groups(
    db: Session, caller: Caller, workspace_id: str, window: Window
) -> tuple[list[tuple[RunGroupRow, Counter[str]]], str | None]:
    access.require(db, caller, Action.READ, workspace_id)
    mine = RunGroupRow.workspace_id == workspace_id
    rows, cursor = page(db, RunGroupRow, window, mine, descending=True)
    return [(row, status_counts(db, row)) for row in rows], cursor
