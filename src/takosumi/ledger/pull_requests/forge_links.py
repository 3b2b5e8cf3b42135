"""The link from a Source to its forge. Its pull requests are planned while it has one."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.tables.pull_requests import ForgeLinkRow, PullRequestRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.pull_requests import PullRequestSetup


def _status_name(db: Session, source: SourceRow) -> str:
    """Two Sources of one repository must not overwrite each other's verdict."""
    name = f"takosumi/{db.get(WorkspaceRow, source.workspace_id, lock=True).handle}/{source.name}"
    is_taken = db.first(sa.select(ForgeLinkRow).filter_by(status_name=name[:200]))
    return f"{name[:200]}/{source.id}" if is_taken else name[:200]


def save(
    db: Session,
    source: SourceRow,
    setup: PullRequestSetup,
    *,
    api_url: str,
    repository: str,
    account: str,
    by_operator: bool,
) -> ForgeLinkRow:
    """One that is there already keeps the name of its commit status."""
    status_name = _status_name(db, source)  # under the Workspace's lock, so one of two inserts
    if db.find(ForgeLinkRow, source.id, lock=True):
        link = db.update(
            ForgeLinkRow,
            source.id,
            forge=setup.forge,
            api_url=api_url,
            repository=repository,
            connection_id=setup.connection_id,
            by_operator=by_operator,
            account=account,
            paused_until=None,
        )
    else:
        link = db.insert(
            ForgeLinkRow,
            id=source.id,
            workspace_id=source.workspace_id,
            forge=setup.forge,
            api_url=api_url,
            repository=repository,
            connection_id=setup.connection_id,
            by_operator=by_operator,
            account=account,
            status_name=status_name,
        )
    # The account or the repository may be another, so comments are looked for afresh.
    its = PullRequestRow.source_id == source.id
    db.update_where(PullRequestRow, its, comment_id=None, updated_at=PullRequestRow.updated_at)
    return link


def remove(db: Session, source_id: str) -> bool:
    """Whether there was one."""
    return bool(db.delete(ForgeLinkRow, ForgeLinkRow.id == source_id))
