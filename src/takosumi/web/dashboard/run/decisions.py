"""What a person does with a Run. A form without the plan's digest matches no plan."""

from collections.abc import Callable

from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from takosumi.ledger import runs
from takosumi.ledger.runs import views
from takosumi.schemas.runs import ApplyRequest, ApproveRequest, Remark, Run
from takosumi.schemas.sources import SyncRequest
from takosumi.web.dashboard import fetching
from takosumi.web.dashboard.frame import form_errors
from takosumi.web.dashboard.run.page import run_page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests import replan
from takosumi.workflows.updates import sync

routes = router()


def _decide(visit: Visit, id: str, act: Callable[[], str]) -> Response:
    """`act` returns the Run to go on to."""
    with form_errors(visit) as problems:
        return redirect(f"/runs/{act()}")
    return run_page(visit, id, problems)


def _reason(visit: Visit) -> str | None:
    return visit.field("reason").strip() or None


@routes.post("/runs/{id}/approve")
def approve(visit: Visit, id: str) -> Response:
    def act() -> str:
        request = ApproveRequest(plan_digest=visit.field("digest"), reason=_reason(visit))
        return visit.write(applies.approve, visit.s, id, request).id

    return _decide(visit, id, act)


@routes.post("/runs/{id}/apply")
def apply(visit: Visit, id: str) -> Response:
    def act() -> str:
        request = ApplyRequest(plan_digest=visit.field("digest"))
        return visit.write(applies.request_apply, visit.s, id, request).run.id

    return _decide(visit, id, act)


@routes.post("/runs/{id}/cancel")
def cancel(visit: Visit, id: str) -> Response:
    return _decide(visit, id, lambda: visit.write(runs.cancel, id).id)


@routes.post("/runs/{id}/acknowledge")
def acknowledge(visit: Visit, id: str) -> Response:
    def act() -> str:
        return visit.write(applies.acknowledge, id, Remark(reason=_reason(visit))).id

    return _decide(visit, id, act)


def _fetch_newest(visit: Visit, id: str) -> Run | None:
    run = visit.read(views.get, id)
    if visit.field("same") or not visit.read(replan.takes_newest, id, bool(visit.field("newest"))):
        return None
    request = SyncRequest(intent="manual_plan", capsule_id=run.capsule_id, ref=run.ref)
    return visit.write(sync.request_sync, visit.s, run.source_id or "", request)


@routes.post("/runs/{id}/again")
async def again(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        if fetch := await run_in_threadpool(_fetch_newest, visit, id):
            await fetching.snapshot_of(visit, fetch)
        run = await run_in_threadpool(visit.write, replan.plan_again, visit.s, id, bool(fetch))
        return redirect(f"/runs/{run.id}")
    return await run_in_threadpool(run_page, visit, id, problems)
