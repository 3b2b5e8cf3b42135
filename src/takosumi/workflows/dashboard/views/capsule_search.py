"""Finding Capsules by name, status and environment."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.tables.capsules import LIVE, CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.runs import Run

PAGE = 25
_MOST_ENVIRONMENTS = 20


@dataclass(frozen=True)
class Search:
    text: str = ""
    status: str = ""
    environment: str = ""
    after: str = ""  # the last Capsule of the page before


@dataclass(frozen=True)
class Listing:
    capsules: list[CapsuleRow]
    last_runs: dict[str | None, Run]
    next_after: str | None


def _last_runs(db: Session, capsule_ids: list[str]) -> dict[str | None, Run]:
    run = aliased(RunRow)
    newest = sa.select(run.id).where(run.capsule_id == CapsuleRow.id)
    newest = newest.order_by(run.number.desc(), run.id.desc()).limit(1)
    ids = sa.select(newest.scalar_subquery()).where(CapsuleRow.id.in_(capsule_ids))
    rows = db.all(sa.select(RunRow).where(RunRow.id.in_(ids)))
    return {row.capsule_id: views.for_list(db, row) for row in rows}


def search(db: Session, caller: Caller, workspace_id: str, wanted: Search) -> Listing:
    """By name. Destroyed Capsules are left out unless they are asked for."""
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(CapsuleRow).where(
        CapsuleRow.workspace_id == workspace_id,
        CapsuleRow.status == wanted.status if wanted.status else LIVE,
    )
    if wanted.environment:
        query = query.where(CapsuleRow.environment == wanted.environment)
    if wanted.text:
        query = query.where(CapsuleRow.name.contains(wanted.text.lower(), autoescape=True))
    if wanted.after:
        last = access.load_within(db, workspace_id, CapsuleRow, wanted.after)
        query = query.where(sa.tuple_(CapsuleRow.name, CapsuleRow.id) > (last.name, last.id))
    rows = db.all(query.order_by(CapsuleRow.name, CapsuleRow.id).limit(PAGE + 1))
    shown = rows[:PAGE]
    last_runs = _last_runs(db, [row.id for row in shown])
    return Listing(shown, last_runs, shown[-1].id if len(rows) > PAGE else None)


def first_workspace(db: Session, caller: Caller) -> str | None:
    """The handle of the one to open first: one with Capsules, or else a team's."""
    has_capsules = sa.exists().where(CapsuleRow.workspace_id == WorkspaceRow.id, LIVE)
    order = has_capsules.desc(), WorkspaceRow.type == "personal", WorkspaceRow.updated_at.desc()
    mine = access.visible_workspaces(caller), WorkspaceRow.archived_at.is_(None)
    return db.execute(
        sa.select(WorkspaceRow.handle).where(*mine).order_by(*order).limit(1)
    ).scalar()


def environments(db: Session, caller: Caller, workspace_id: str) -> list[str]:
    """One step through the index for each, where DISTINCT would read all of it."""
    access.require(db, caller, Action.READ, workspace_id)
    column, found = CapsuleRow.environment, [""]
    query = sa.select(column).where(CapsuleRow.workspace_id == workspace_id, LIVE).order_by(column)
    while len(found) <= _MOST_ENVIRONMENTS and (
        following := db.execute(query.where(column > found[-1]).limit(1)).scalar()
    ):
        found.append(following)
    return found[1:]


def named(
    db: Session, caller: Caller, workspace_id: str, text: str, *, include_destroyed: bool = False
) -> CapsuleRow:
    """By `name`, `name@environment` or id."""
    access.require(db, caller, Action.READ, workspace_id)
    name, _, environment = text.partition("@")
    matches = (CapsuleRow.name == name) | (CapsuleRow.id == text)
    query = sa.select(CapsuleRow).where(CapsuleRow.workspace_id == workspace_id, matches)
    if environment:
        query = query.where(CapsuleRow.environment == environment)
    found = db.all(query.where(LIVE).limit(2))
    if include_destroyed and not found:
        found = db.all(query.order_by(CapsuleRow.id.desc()).limit(1))
    if len(found) != 1:
        raise NotFound("That names no single Capsule here. Write name@environment.")
    return found[0]


def by_id(
    db: Session, caller: Caller, workspace_id: str, ids: Iterable[str]
) -> dict[str, CapsuleRow]:
    """Ids of anything else, or of another Workspace, are passed over."""
    access.require(db, caller, Action.READ, workspace_id)
    rows = db.all(sa.select(CapsuleRow).where(CapsuleRow.id.in_(set(ids))))
    return {row.id: row for row in rows if row.workspace_id == workspace_id}
