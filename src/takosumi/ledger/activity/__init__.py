"""A Workspace's audit trail. An event is written in the transaction that it describes."""

from typing import Any

from takosumi.base.database import Session
from takosumi.base.ids import new_id
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.workspaces import Owned, WorkspaceRow
from takosumi.schemas.activity import Activity, ActivityPage


def record(
    db: Session,
    actor_id: str | None,
    action: str,
    target: Owned | WorkspaceRow,
    run_id: str | None = None,
    workspace_id: str | None = None,
    /,
    **facts: Any,
) -> None:
    """`action` is `<target type>.<what happened>`. `facts` must hold no values."""
    workspace_id = workspace_id or str(getattr(target, "workspace_id", target.id))
    target_type = action.partition(".")[0]
    db.insert(
        ActivityRow,
        id=new_id("act"),
        workspace_id=workspace_id,
        actor_id=actor_id,
        action=action,
        target_type=target_type,
        target_id=target.id,
        run_id=target.id if target_type == "run" else run_id,
        facts={key: value for key, value in facts.items() if value is not None},
    )
    db.publish(workspace_id)


def list_events(db: Session, caller: Caller, workspace_id: str, window: Window) -> ActivityPage:
    access.require(db, caller, Action.READ, workspace_id)
    its = ActivityRow.workspace_id == workspace_id
    rows, cursor = page(db, ActivityRow, window, its, descending=True)
    events = [Activity.of(row, metadata=row.facts) for row in rows]
    return ActivityPage(events=events, next_cursor=cursor)
