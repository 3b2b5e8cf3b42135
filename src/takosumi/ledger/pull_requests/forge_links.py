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
    repository_id: int,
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
            repository_id=repository_id,
            details=setup.details,
            trusted_bots=setup.trusted_bots,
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
            repository_id=repository_id,
            details=setup.details,
            trusted_bots=setup.trusted_bots,
            connection_id=setup.connection_id,
            by_operator=by_operator,
            account=account,
            status_name=status_name,
        )
    # The account or the repository may be another, so comments are looked for afresh.
    its = PullRequestRow.source_id == source.id
    db.update_where(PullRequestRow, its, comment_id=None, updated_at=PullRequestRow.updated_at)
    return link


def is_about(db: Session, link: ForgeLinkRow, repository_id: int, name: str) -> bool:
    """Whether an event is about the linked repository. A late one may have an old name."""
    has_name = name.casefold() == link.repository.casefold()
    is_ours = has_name if link.repository_id is None else link.repository_id == repository_id
    if is_ours and not (has_name and link.repository_id):
        db.update(ForgeLinkRow, link.id, repository_id=repository_id, is_renamed=not has_name)
    return is_ours


def rename(db: Session, link: ForgeLinkRow, name: str) -> None:
    same = sa.and_(ForgeLinkRow.id == link.id, ForgeLinkRow.repository_id == link.repository_id)
    db.update_where(ForgeLinkRow, same, repository=name, is_renamed=False)


def remove(db: Session, source_id: str) -> bool:
    """Whether there was one."""
    return bool(db.delete(ForgeLinkRow, ForgeLinkRow.id == source_id))
