"""What to call the records that a page refers to by id."""

from collections.abc import Iterable

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access
from takosumi.ledger.access import Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow, RevokedConnectionRow
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import ProjectRow, WorkspaceRow


def of(db: Session, caller: Caller, ids: Iterable[str | None]) -> dict[str, str]:
    """A record that is gone, or in a Workspace that the caller is not in, has no name."""
    wanted = set(filter(None, ids))
    visible = sa.select(WorkspaceRow.id).where(access.visible_workspaces(caller))
    found: dict[str, str] = {}
    for id, name, home in (
        (WorkspaceRow.id, WorkspaceRow.display_name, WorkspaceRow.id),
        (ProjectRow.id, ProjectRow.name, ProjectRow.workspace_id),
        (CapsuleRow.id, CapsuleRow.name + "@" + CapsuleRow.environment, CapsuleRow.workspace_id),
        (SourceRow.id, SourceRow.name, SourceRow.workspace_id),
        (ConnectionRow.id, ConnectionRow.display_name, ConnectionRow.workspace_id),
        (
            RevokedConnectionRow.id,
            RevokedConnectionRow.display_name,
            RevokedConnectionRow.workspace_id,
        ),
        (InterfaceRow.id, InterfaceRow.name, InterfaceRow.workspace_id),
    ):
        rows = db.execute(sa.select(id, name, home.in_(visible)).where(id.in_(wanted)))
        found |= {key: text for key, text, is_visible in rows if text and is_visible}
    return found
