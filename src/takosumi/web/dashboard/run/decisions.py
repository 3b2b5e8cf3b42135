"""What a person does with a Run. A form without the plan's digest matches no plan."""

from collections.abc import Callable

from fastapi import Response

from takosumi.ledger import runs
from takosumi.schemas.runs import ApplyRequest, ApproveRequest, Remark
from takosumi.web.dashboard.frame import form_errors
from takosumi.web.dashboard.run.page import run_page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.run_requests import apply as applies
from takosumi.workflows.run_requests.replan import plan_again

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
        return visit.write(runs.approve, id, request).id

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


@routes.post("/runs/{id}/again")
def again(visit: Visit, id: str) -> Response:
    return _decide(visit, id, lambda: visit.write(plan_again, visit.s, id).id)
