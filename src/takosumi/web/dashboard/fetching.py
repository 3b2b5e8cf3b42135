"""Fetching a ref within a form's request, before its plan is asked for."""

from takosumi.base.errors import Conflict
from takosumi.ledger.runs import views
from takosumi.schemas.runs import Run
from takosumi.web.long_poll import wait_for
from takosumi.web.pages.routing import Visit

_PATIENCE = "wait=25"  # under the time after which proxies give up


async def ended(visit: Visit, sync: Run) -> Run:
    """It may still be in progress."""
    return await wait_for(
        visit.s.database.pubsub,
        sync.workspace_id,
        _PATIENCE,
        sync,
        lambda: visit.read(views.get, sync.id),
        lambda run: not run.in_progress,
    )


async def snapshot_of(visit: Visit, sync: Run) -> str:
    sync = await ended(visit, sync)
    if sync.status != "succeeded" or sync.source_snapshot_id is None:
        raise Conflict(sync.error or "The newest commit is still being fetched.")
    return sync.source_snapshot_id
