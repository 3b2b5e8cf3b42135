"""Noticing new commits: on a schedule, and when a forge calls."""

from datetime import timedelta

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import digest, now
from takosumi.ledger import runs, sources
from takosumi.ledger.tables.sources import DeliveryRow, SourceRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.sources import WebhookDelivery
from takosumi.workflows.services import Services
from takosumi.workflows.updates import sync

_CLOCK_SLACK = timedelta(minutes=1)  # between machines


def look(db: Session, s: Services, source: SourceRow) -> list[str]:
    sources.mark_observed(db, source)
    if source.auto_sync:
        return [run.id for run in sync.start_all(db, s, source, "observe", runs.SYSTEM)]
    default = source.default_ref, source.default_path
    return [sync.start(db, s, source, *default, "observe", runs.SYSTEM).id]


def delivery_key(source_id: str, delivery_id: str | None) -> str | None:
    return digest(f"{source_id} {delivery_id}".encode(errors="replace")) if delivery_id else None


def deliver(db: Session, s: Services, source_id: str, delivery_id: str | None) -> WebhookDelivery:
    """For a call that has shown the Source's secret."""
    source = db.get(SourceRow, source_id, lock=True)
    key = delivery_key(source.id, delivery_id)
    earlier = db.find(DeliveryRow, key)
    run_ids = earlier.run_ids if earlier else look(db, s, source)
    if key and not earlier:
        sources.record_delivery(db, source.workspace_id, key, run_ids)
    return WebhookDelivery(run_id=next(iter(run_ids), None), run_ids=run_ids)


def sync_due_sources(s: Services) -> None:
    """Any number of workers may call it: the row lock lets one of them take each Source."""
    period = timedelta(seconds=s.settings.auto_sync_seconds)
    # A look that lies in the future was made before the clock stepped back.
    is_recent = SourceRow.observed_at.between(now() - period, now() + min(period, _CLOCK_SLACK))
    is_due = SourceRow.observed_at.is_(None) | ~is_recent
    due = sa.select(SourceRow).where(SourceRow.auto_sync, SourceRow.status != "disabled", is_due)
    archived = sa.select(WorkspaceRow.id).where(WorkspaceRow.archived_at.is_not(None))
    with s.database.read() as db:
        candidates = db.all(due.where(SourceRow.workspace_id.not_in(archived)))
    for candidate in candidates:
        with s.database.write() as db:
            if source := db.first(
                due.where(SourceRow.id == candidate.id).with_for_update(key_share=True)
            ):
                look(db, s, source)
