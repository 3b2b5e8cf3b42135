"""The audit trail. Its sentences are in templates/dashboard/workspace/sentences.html."""

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.ledger.workspaces import names, trail
from takosumi.schemas.activity import ActivityFilter, ActivityPage, moment_of
from takosumi.web import exports
from takosumi.web.dashboard.frame import WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import capsule_search

routes = router()


def typed_filter(visit: Visit) -> ActivityFilter:
    query = visit.request.query_params
    try:
        since, until = moment_of(query.get("since")), moment_of(query.get("until"), is_end=True)
    except ValueError:
        raise Invalid("A date is written as 2030-01-31.") from None
    person, action = (query.get(name, "").strip()[:256] or None for name in ("person", "action"))
    return ActivityFilter(actor=person, action=action, since=since, until=until)


def _wanted(visit: Visit, place: WorkspaceContext) -> ActivityFilter:
    wanted, name = typed_filter(visit), visit.request.query_params.get("capsule", "").strip()
    if name:
        found = visit.read(capsule_search.named, place.workspace.id, name, include_destroyed=True)
        wanted.capsule_id = found.id
    return wanted


@routes.get("/w/{handle}/activity")
def activity_page(visit: Visit, handle: str) -> Response:
    place, found = context_named(visit, handle), ActivityPage(events=[])
    with form_errors(visit) as problems:
        found = visit.read(
            trail.list_events, place.workspace.id, window(visit), _wanted(visit, place)
        )
    ids = [event.metadata.get("producerCapsuleId") for event in found.events]
    ids += [event.subject_id for event in found.events]
    ids += [
        side
        for e in found.events
        for it in e.changed
        for side in (it.before, it.after)
        if isinstance(side, str)
    ]
    return page(visit, place, "activity", problems, found=found, names=visit.read(names.of, ids))


@routes.get("/w/{handle}/activity/export")
def export_activity(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    wanted = _wanted(visit, place)
    return exports.as_lines(
        lambda part: visit.read(trail.list_events, place.workspace.id, part, wanted)
    )
