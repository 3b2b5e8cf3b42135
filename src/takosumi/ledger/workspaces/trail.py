"""Reading a Workspace's audit trail, with names for its ids."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.activity import filters, subjects
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.workspaces import MemberRow
from takosumi.ledger.workspaces import names
from takosumi.schemas.activity import Activity, ActivityFilter, ActivityPage

_EMAILS = (
    sa.select(AccountRow.id, AccountRow.email)
    .join(MemberRow)
    .where(MemberRow.workspace_id == sa.bindparam("workspace"))
)


def list_events(
    db: Session, caller: Caller, workspace_id: str, window: Window, wanted: ActivityFilter
) -> ActivityPage:
    """Newest first. Who acts in another Workspace, as on a share, stays unnamed."""
    access.require(db, caller, Action.READ, workspace_id)
    emails = {row.id: row.email for row in db.execute(_EMAILS, workspace=workspace_id)}
    where = [ActivityRow.workspace_id == workspace_id, *filters.of(ActivityRow, wanted)]
    if actor := wanted.actor:
        id = next((id for id, email in emails.items() if email == actor.lower()), actor)
        where.append(ActivityRow.actor_id == id)
    where += [ActivityRow.capsule_id == wanted.capsule_id] if wanted.capsule_id else []
    rows, cursor = page(db, ActivityRow, window, *where, descending=True)
    about = subjects.of(db, rows)
    named = names.of(db, caller, about.values())
    events = [
        Activity.of(
            row,
            metadata=row.facts,
            subject_id=about[row.id],
            actor_email=emails.get(row.actor_id or ""),
            target_name=named.get(about[row.id])
            or emails.get(row.facts.get("accountId", ""))
            or row.facts.get("email")
            or row.facts.get("name"),
        )
        for row in rows
    ]
    return ActivityPage(events=events, next_cursor=cursor)
