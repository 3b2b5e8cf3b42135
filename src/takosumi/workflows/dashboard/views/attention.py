"""What waits for a person in a Workspace. Every query reads a bounded stretch of one index."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.tables import Record
from takosumi.ledger import access, connections, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.runs.stages import PLAN_LIFE
from takosumi.ledger.tables.capsules import NEEDS_PERSON, CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.interfaces import OPENS, BindingRow, IntentRow, InterfaceRow
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import ALERTING, TO_REVIEW, UNSETTLED, RunRow
from takosumi.schemas.connections import Connection
from takosumi.schemas.interfaces import Delivery
from takosumi.schemas.profiles import UI_SURFACE, icon_of
from takosumi.schemas.runs import Run

Need = Literal["unsettled", "failure", "review", "drift", "unmade", "stale", "waiting"]
MOST = 99  # counting stops just past it
LAUNCHERS = 24
_NEWEST_PULLS = 1000


@dataclass(frozen=True)
class Item:
    capsule: CapsuleRow
    run: Run | None


@dataclass(frozen=True)
class AttentionList:
    need: Need
    count: int
    items: list[Item]


@dataclass(frozen=True)
class Launcher:
    url: str
    title: str
    description: str
    glyph: str
    order: Any


def _sources() -> dict[Need, tuple[type[Any], Any, list[Any]]]:
    """The table, the order and the conditions of each, the most urgent first."""
    newest, is_fresh = RunRow.id.desc(), RunRow.planned_at > now() - PLAN_LIFE
    failed = [ALERTING, RunRow.alert == "failure", ~RunRow.needs_acknowledgement]
    is_left = CapsuleRow.needs_person | CapsuleRow.condition.is_(None)  # or marked by hand
    # A member that a failed producer holds back cannot be applied, and is listed as a Capsule.
    its = CapsuleRow.id == RunRow.capsule_id, CapsuleRow.run_group_id == RunRow.run_group_id
    is_held = sa.exists().where(*its, CapsuleRow.needs_person)
    return {
        "unsettled": (RunRow, newest, [UNSETTLED]),
        "failure": (RunRow, newest, failed),
        "review": (RunRow, RunRow.planned_at.desc(), [TO_REVIEW, is_fresh, ~is_held]),
        "drift": (RunRow, newest, [ALERTING, RunRow.alert == "drift"]),
        "unmade": (IntentRow, IntentRow.code, [IntentRow.code > ""]),
        "stale": (CapsuleRow, CapsuleRow.name, [CapsuleRow.status == "stale", is_left]),
        "waiting": (CapsuleRow, CapsuleRow.name, [NEEDS_PERSON, CapsuleRow.status != "stale"]),
    }


def _capsule_id(row: Record) -> str:
    return str(getattr(row, "capsule_id", row.id))


def needing_attention(
    db: Session, caller: Caller, workspace_id: str, each: int, opened: Need | None = None
) -> list[AttentionList]:
    """The first few of each kind, and of the `opened` kind as many as are counted."""
    access.require(db, caller, Action.READ, workspace_id)
    found = []
    for need, (table, order, where) in _sources().items():
        query = sa.select(table).where(table.workspace_id == workspace_id, *where).order_by(order)
        limit = MOST if need == opened else each
        if rows := db.all(query.limit(limit)):
            counted = query.with_only_columns(table.workspace_id).limit(MOST + 1)
            found.append((need, rows, db.count(counted) if len(rows) == limit else len(rows)))
    ids = {_capsule_id(row) for _, rows, _ in found for row in rows}
    named = {row.id: row for row in db.all(sa.select(CapsuleRow).where(CapsuleRow.id.in_(ids)))}
    return [
        AttentionList(
            need,
            count,
            [
                Item(
                    named[_capsule_id(row)],
                    views.for_list(db, row) if hasattr(row, "stage") else None,
                )
                for row in rows
            ],
        )
        for need, rows, count in found
    ]


def expiring_connections(db: Session, caller: Caller, workspace_id: str) -> list[Connection]:
    """Once one has expired, its Capsules are listed instead."""
    access.require(db, caller, Action.READ, workspace_id)
    query = connections.expiring(workspace_id).where(ConnectionRow.expires_at > now())
    return [connections.with_users(db, row) for row in db.all(query.limit(10))]


def held_pull_requests(db: Session, caller: Caller, workspace_id: str) -> list[PullRequestRow]:
    """Those that wait for a go-ahead, among the newest."""
    access.require(db, caller, Action.READ, workspace_id)
    order = PullRequestRow.created_at.desc()
    newest = sa.select(PullRequestRow.id).filter_by(workspace_id=workspace_id).order_by(order)
    held = sa.select(PullRequestRow).where(
        PullRequestRow.id.in_(newest.limit(_NEWEST_PULLS)), PullRequestRow.stage == "waiting"
    )
    return db.all(held.order_by(order).limit(MOST + 1))


def launcher_of(interface: InterfaceRow) -> Launcher:
    """Of an Interface that fits the profile, so its URL is plain HTTP(S)."""
    url = (interface.resolved_inputs or {})[UI_SURFACE.url_input]
    display = interface.spec.document.get("display", {})
    title, icon = display.get("title") or interface.name, icon_of(display.get("icon"), url)
    # An image would be loaded from elsewhere.
    glyph = icon if icon and "/" not in icon else title[:1].upper()
    return Launcher(url, title, display.get("description", ""), glyph, display.get("sortOrder", 0))


def launchers(db: Session, caller: Caller, workspace_id: str) -> tuple[list[Launcher], bool]:
    """What the caller may open, and whether there may be more."""
    access.require(db, caller, Action.READ, workspace_id)
    held = sa.select(BindingRow).where(
        BindingRow.workspace_id == workspace_id,
        interfaces.held_by(interfaces.principal_of(caller)),
        OPENS,
    )
    bindings = db.all(held.order_by(BindingRow.id).limit(LAUNCHERS + 1))
    ids = [b.interface_id for b in bindings[:LAUNCHERS] if b.delivery == Delivery(type="none")]
    found = [
        launcher_of(interface)
        for interface in interfaces.live(db, InterfaceRow.id.in_(ids))
        if interface.type == UI_SURFACE.type and interface.fits_profile
    ]
    return sorted(found, key=lambda item: (item.order, item.title)), len(bindings) > LAUNCHERS
