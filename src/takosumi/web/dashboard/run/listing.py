"""A Workspace's Runs."""

from urllib.parse import urlencode

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger.runs import listing
from takosumi.web.dashboard.frame import context_named, show
from takosumi.web.pages.routing import Visit, router

routes = router()


@routes.get("/w/{handle}/runs")
def list_runs(
    visit: Visit,
    handle: str,
    kind: str = "",
    status: str = "",
    capsule: str = "",
    cursor: str | None = None,
) -> Response:
    place, wanted = context_named(visit, handle), listing.Filter(kind, status, capsule.strip())
    entries, older = visit.read(listing.runs, place.workspace.id, Window(50, cursor), wanted)
    return show(
        visit,
        place,
        "run/list.html",
        entries=entries,
        wanted=wanted,
        query=urlencode({"kind": kind, "status": status, "capsule": capsule}),
        cursor=cursor,
        older=older,
    )
