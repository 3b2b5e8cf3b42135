"""The Source that a draft has made goes when the draft does."""

from contextlib import suppress

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import drafts, sources
from takosumi.ledger.tables.capsules import CapsuleRow, DraftRow, InstallPlanRow
from takosumi.ledger.tables.pull_requests import ForgeLinkRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.workflows.services import Services

_MADE = "made source"  # a note among the answers. No field has a space in its name.


def _stamp(source: SourceRow) -> str:
    """It changes when someone edits the Source or sets up its webhook."""
    return f"{source.id} {source.updated_at.timestamp():.3f}"


def note(source: SourceRow) -> dict[str, str | None]:
    """For the answers of the draft that has just made it."""
    return {_MADE: _stamp(source)}


def _is_used(db: Session, source: SourceRow, author: str) -> bool:
    uses = (
        sa.select(CapsuleRow.id).filter_by(workspace_id=source.workspace_id, source_id=source.id),
        sa.select(DraftRow.id).filter_by(workspace_id=source.workspace_id, source_id=source.id),
        sa.select(InstallPlanRow.id)
        .filter_by(workspace_id=source.workspace_id, source_id=source.id)
        .where(InstallPlanRow.phase != "failed"),
        sa.select(RunRow.id)
        .filter_by(workspace_id=source.workspace_id, source_id=source.id)
        .where(RunRow.created_by != author),
        sa.select(ForgeLinkRow.id).filter_by(id=source.id),
    )
    return any(db.execute(query.limit(1)).first() for query in uses)


def let_go(db: Session, s: Services, before: DraftRow, actor: str | None) -> bool:
    """Removes the Source that the draft had, if it made it and nothing else has taken it up."""
    db.get(WorkspaceRow, before.workspace_id, lock=True)  # as whoever looks for one to reuse does
    source = db.get(SourceRow, before.source_id, lock=True)
    is_its_own = drafts.answers_of(s.vault, before).get(_MADE) == _stamp(source)
    if is_its_own and not _is_used(db, source, before.created_by):
        with suppress(Conflict):  # a policy check reads it
            sources.remove_unused(db, source, actor)
            return True
    return False


def discard_expired(s: Services) -> None:
    with s.database.read() as db:
        ids = [row.id for row in db.all(drafts.expired())]
    for id in ids:
        with s.database.write() as db:
            if row := db.first(drafts.expired().filter_by(id=id).with_for_update(key_share=True)):
                drafts.discard(db, row)
                let_go(db, s, row, None)
