"""The audit trail. Its sentences are in templates/dashboard/workspace/sentences.html."""

from fastapi import Response

from takosumi.ledger import activity
from takosumi.ledger.activity import subjects
from takosumi.ledger.workspaces import names
from takosumi.web.dashboard.frame import context_named
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.routing import Visit, router

routes = router()


@routes.get("/w/{handle}/activity")
def activity_page(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    found = visit.read(activity.list_events, place.workspace.id, window(visit))
    about = visit.read(subjects.of, place.workspace.id, found.events)
    producers = [event.metadata.get("producerCapsuleId") for event in found.events]
    named = visit.read(names.of, [*about.values(), *producers])
    return page(visit, place, "activity", found=found, subjects=about, names=named)
