"""A pull request on the wire. Once its Runs have started, its status is derived from theirs."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import listing
from takosumi.ledger.tables.pull_requests import PullRequestRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.pull_requests import PlannedCapsule, PullRequest, PullRequestPage, Status
from takosumi.schemas.runs import Run


def status_of_runs(runs: list[Run], error: str | None) -> Status:
    statuses = {run.status for run in runs}
    if any(run.in_progress for run in runs):
        return "planning"
    if error or "failed" in statuses:
        return "failed"
    return "cancelled" if "cancelled" in statuses else "planned"


def view(db: Session, row: PullRequestRow) -> PullRequest:
    found = listing.entries(db, db.all(sa.select(RunRow).where(RunRow.id.in_(row.run_ids))))
    plans = [PlannedCapsule(name=entry.subject or "", run=entry.run) for entry in found]
    plans.sort(key=lambda plan: (plan.name, plan.run.environment, plan.run.id))
    derived = {
        "preparing": "planning",
        "started": status_of_runs([p.run for p in plans], row.error),
    }
    return PullRequest.of(row, status=derived.get(row.stage, row.stage), plans=plans)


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
