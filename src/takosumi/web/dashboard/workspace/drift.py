"""The rules of scheduled drift checks, and the timetable that follows from them."""

from fastapi import Response

from takosumi.ledger.workspaces import drift
from takosumi.schemas.drift import DriftRule
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import window
from takosumi.web.dashboard.workspace.rules import number_field, policy_of, render_rules, save
from takosumi.web.pages.routing import Visit, router

routes = router()


def _tab(visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None) -> Response:
    timetable = visit.read(drift.list_schedule, place.workspace.id, window(visit, 20))
    held = policy_of(place).drift_checks or []
    return render_rules(visit, place, "drift", held, problems, timetable=timetable)


@routes.get("/w/{handle}/settings/drift")
def drift_page(visit: Visit, handle: str) -> Response:
    return _tab(visit, context_named(visit, handle))


@routes.post("/w/{handle}/settings/drift")
def save_drift_rule(visit: Visit, handle: str) -> Response:
    place, hours = context_named(visit, handle), number_field(visit, "everyHours")
    with form_errors(visit) as problems:
        if not visit.field("preview"):
            return save(visit, place, "drift", "drift_checks", DriftRule, everyHours=hours)
    return _tab(visit, place, problems)
