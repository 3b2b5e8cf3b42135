"""What to call the records that a page refers to by id."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import by_prefix
from takosumi.ledger import access
from takosumi.ledger.access import Caller
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow, RevokedConnectionRow
from takosumi.ledger.tables.dependencies import ShareRow
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import MemberRow, ProjectRow, WorkspaceRow


class Names(dict[str, str]):
    def __init__(self) -> None:
        self.elsewhere: set[str] = set()  # known through an OutputShare, and not to be opened


def _shared(db: Session, ids: set[str], visible: sa.Select[Any]) -> set[str]:
    """An offer tells the giver's names. The receiver tells its own only by accepting."""
    received = ShareRow.to_workspace_id.in_(visible)
    taken = ShareRow.workspace_id.in_(visible) & ShareRow.accepted_at.is_not(None)
    return {
        id
        for column, is_ours in (
            (ShareRow.workspace_id, received),
            (ShareRow.producer_capsule_id, received),
            (ShareRow.to_workspace_id, taken),
        )
        for id in db.execute(sa.select(column).where(column.in_(ids), is_ours)).scalars()
    }


_NAMED = [
    (prefix, sa.select(id, name, home).where(id.in_(sa.bindparam("ids", expanding=True))))
    for prefix, id, name, home in (
        ("ws", WorkspaceRow.id, WorkspaceRow.display_name, WorkspaceRow.id.label("home")),
        ("prj", ProjectRow.id, ProjectRow.name, ProjectRow.workspace_id),
        (
            "cap",
            CapsuleRow.id,
            CapsuleRow.name + "@" + CapsuleRow.environment,
            CapsuleRow.workspace_id,
        ),
        ("src", SourceRow.id, SourceRow.name, SourceRow.workspace_id),
        ("conn", ConnectionRow.id, ConnectionRow.display_name, ConnectionRow.workspace_id),
        (
            "conn",
            RevokedConnectionRow.id,
            RevokedConnectionRow.display_name,
            RevokedConnectionRow.workspace_id,
        ),
        ("if", InterfaceRow.id, InterfaceRow.name, InterfaceRow.workspace_id),
    )
]


def of(db: Session, caller: Caller, ids: Iterable[str | None]) -> Names:
    """A record that is gone, or that the caller may not know, has no name."""
    wanted = by_prefix(filter(None, ids))
    visible = sa.select(WorkspaceRow.id).where(access.visible_workspaces(caller))
    rows = [
        row
        for kind, query in _NAMED
        if kind in wanted
        for row in db.execute(query, ids=wanted[kind])
    ]
    homes = visible.where(WorkspaceRow.id.in_({home for _, _, home in rows}))
    ours, found, foreign = set(db.execute(homes).scalars()), Names(), dict[str, str]()
    for key, text, home in rows:
        if text:
            (found if home in ours else foreign)[key] = text
    if people := wanted.get("tsub"):
        colleagues = (
            sa.select(AccountRow).join(MemberRow).where(MemberRow.workspace_id.in_(visible))
        )
        found.update(
            {it.id: it.email for it in db.all(colleagues.where(AccountRow.id.in_(people)))}
        )
    if foreign:
        found.elsewhere = _shared(db, set(foreign), visible)
        found.update({id: foreign[id] for id in found.elsewhere})
    return found
