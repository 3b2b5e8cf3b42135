"""Pull requests, and the go-ahead. They are set up on their Source's page."""

from fastapi import Response

from takosumi.ledger import sources
from takosumi.ledger.workspaces import names
from takosumi.schemas.pull_requests import GoAhead
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.pull_requests import links, requests, views

routes = router()


@routes.get("/w/{handle}/pull-requests")
def pull_requests_page(visit: Visit, handle: str, q: str = "") -> Response:
    place = context_named(visit, handle)
    found = visit.read(
        views.list_pull_requests, place.workspace.id, window(visit, 30), None, q == "all"
    )
    named = visit.read(names.of, [pull.source_id for pull in found.pull_requests])
    return page(visit, place, "pull_requests", found=found, names=named)


def _pull_request(visit: Visit, id: str, problems: FormErrors | None = None) -> Response:
    pull = visit.read(views.get, id)
    return page(
        visit,
        context_of(visit, pull.workspace_id),
        "pull_request",
        problems,
        pull=pull,
        source=visit.read(sources.get, pull.source_id),
        is_on=visit.read(links.get, pull.source_id) is not None,
    )


@routes.get("/pull-requests/{id}")
def pull_request_page(visit: Visit, id: str) -> Response:
    return _pull_request(visit, id)


@routes.post("/pull-requests/{id}/go-ahead")
def give_go_ahead(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        seen = GoAhead(commit=visit.field("commit"), base_ref=visit.field("base"))
        visit.write(requests.give_go_ahead, visit.s, id, seen)
        return redirect(f"/pull-requests/{id}")
    return _pull_request(visit, id, problems)
