"""A RunGroup's plans, with identical changes folded together."""

from collections.abc import Iterable

from takosumi.diffs.folds import fold
from takosumi.ledger.access import Caller
from takosumi.ledger.runs import groups
from takosumi.schemas.groups import GroupChanges
from takosumi.schemas.runs import Run
from takosumi.workflows.plans.saved_plan import read_diff
from takosumi.workflows.services import Services


def of_runs(s: Services, caller: Caller, members: Iterable[Run]) -> GroupChanges:
    planned = [
        run for run in members if run.has_diff and run.status not in ("expired", "cancelled")
    ]
    return GroupChanges(
        folds=fold({run.capsule_id or "": read_diff(s, caller, run.id).plan for run in planned}),
        plan_digests={run.id: run.plan_digest or "" for run in planned},
    )


def read(s: Services, caller: Caller, group_id: str) -> GroupChanges:
    with s.database.read() as db:
        members = groups.get(db, caller, group_id).runs
    return of_runs(s, caller, members)
