"""The Run page, where a person decides."""

import shlex
from typing import Any

from fastapi import Response

from takosumi.ledger.runs import logs, progress
from takosumi.web.dashboard.frame import FormErrors, context_of, show
from takosumi.web.dashboard.run import changes, timeline
from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard import review
from takosumi.workflows.dashboard.review import effects
from takosumi.workflows.plans import saved_plan

routes = router()


def _progress(visit: Visit, run_id: str) -> dict[str, Any]:
    found = visit.read(progress.read, visit.s.vault, run_id)
    return {"progress": found, "bars": timeline.bars(found.steps), "run_id": run_id}


def run_page(
    visit: Visit, id: str, problems: FormErrors, action: str = "", q: str = "", page: int = 1
) -> Response:
    # First, so that a page with a part that is out of date is loaded again.
    live, preview = _progress(visit, id), saved_plan.stored_preview(visit.s, visit.caller, id)
    found, diff = visit.read(review.read, visit.s, id), None
    if found.run.has_diff:
        diff = changes.select(saved_plan.stored_diff(visit.s, visit.caller, id)[1], action, q, page)
    is_planning = found.run.in_progress and not found.run.has_diff
    has_effects = found.is_open and found.options is not None
    return show(
        visit,
        context_of(visit, found.run.workspace_id),
        "run/page.html",
        status=problems.status,
        problems=problems,
        typed=visit.field("reason"),
        review=found,
        run=found.run,
        changes=diff,
        preview=changes.select(preview, action, q, page) if preview and is_planning else None,
        is_only_unapplied=bool(diff and not diff.counts["drift"] and found.checks_unapplied),
        effects=visit.read(effects.read, id, diff.outputs) if diff and has_effects else [],
        **live,
        command=shlex.join,
    )


@routes.get("/runs/{id}")
def get_run(visit: Visit, id: str, action: str = "", q: str = "", page: int = 1) -> Response:
    return run_page(visit, id, FormErrors(), action, q, page)


@routes.get("/runs/{id}/live")
def get_live_parts(visit: Visit, id: str) -> Response:
    """What run.js swaps in while the Run works. It spares reading the diff."""
    return render(visit.request, "dashboard/run/live.html", **_progress(visit, id))


@routes.get("/runs/{id}/log")
def get_log(visit: Visit, id: str, cursor: str | None = None) -> Response:
    found = visit.read(review.read, visit.s, id)
    log = visit.read(logs.read, visit.s.vault, id, cursor)
    place = context_of(visit, found.run.workspace_id)
    return show(visit, place, "run/whole_log.html", review=found, log=log, before=int(cursor or 0))
