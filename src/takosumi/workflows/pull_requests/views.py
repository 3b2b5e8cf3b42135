"""A pull request on the wire. Once its Runs have started, its status is derived from theirs."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import listing
from takosumi.ledger.runs import views as run_views
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.pull_requests import PlannedCapsule, PullRequest, PullRequestPage, Status
from takosumi.schemas.runs import Run
from takosumi.workflows.pull_requests import merged


def has_failed(run: Run) -> bool:
    """One that must wait for its producer's apply is no fault of the pull request."""
    return run.status == "failed" and run.error_code != pins.KNOWN_AFTER_APPLY


def _status(row: PullRequestRow, runs: list[Run]) -> Status:
    if row.stage != "started":
        return "planning" if row.stage == "preparing" else row.stage
    if row.pending or any(run.in_progress for run in runs):
        return "planning"
    if row.error or row.conflicts or row.scan_errors or any(map(has_failed, runs)):
        return "failed"
    return "cancelled" if any(run.status == "cancelled" for run in runs) else "planned"


def view(db: Session, row: PullRequestRow, *, whole: bool = False) -> PullRequest:
    """Only `whole` has each plan's resources, findings and approvals."""
    rows = {it.id: it for it in db.all(sa.select(RunRow).where(RunRow.id.in_(row.run_ids)))}
    plans = []
    for entry in listing.entries(db, [*rows.values()]):
        pinned = pins.of_run(db, run := rows[entry.run.id])
        plans.append(
            PlannedCapsule(
                name=entry.subject or "",
                run=run_views.view(db, run) if whole else entry.run,
                on_planned_outputs=any(pin.planned_ref for pin in pinned),
                unknown_inputs=sorted({name for pin in pinned for name in pin.unknown}),
            )
        )
    plans.sort(key=lambda plan: (plan.name, plan.run.environment, plan.run.id))
    status, applies = _status(row, [plan.run for plan in plans]), merged.applies(db, row)
    return PullRequest.of(row, status=status, plans=plans, applies=applies)


def get(db: Session, caller: Caller, id: str) -> PullRequest:
    return view(db, access.load(db, caller, Action.READ, PullRequestRow, id))


def list_pull_requests(
    db: Session,
    caller: Caller,
    workspace_id: str,
    window: Window,
    source_id: str | None = None,
    include_closed: bool = False,
) -> PullRequestPage:
    """Newest first."""
    access.require(db, caller, Action.READ, workspace_id)
    where = [PullRequestRow.workspace_id == workspace_id]
    if source_id is not None:
        where.append(PullRequestRow.source_id == source_id)
    if not include_closed:
        where.append(PullRequestRow.stage != "closed")
    rows, cursor = page(db, PullRequestRow, window, *where, descending=True)
    return PullRequestPage(pull_requests=[view(db, row) for row in rows], next_cursor=cursor)
