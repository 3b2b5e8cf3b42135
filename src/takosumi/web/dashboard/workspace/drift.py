"""The rules of scheduled drift checks, and the timetable that follows from them."""

from fastapi import Response

from takosumi.ledger.workspaces import drift
from takosumi.schemas.drift import DriftRule
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import environments, window
from takosumi.web.dashboard.workspace.rules import (
    Index,
    number_field,
    policy_of,
    render_rules,
    with_rule_at,
)
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows import policy_rules

routes = router()


def _tab(visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None) -> Response:
    timetable = visit.read(drift.list_schedule, place.workspace.id, window(visit, 20))
    held = policy_of(place).drift_checks or []
    return render_rules(visit, place, "drift", held, problems, timetable=timetable)


@routes.get("/w/{handle}/settings/drift")
def drift_page(visit: Visit, handle: str) -> Response:
    return _tab(visit, context_named(visit, handle))


@routes.post("/w/{handle}/settings/drift")
def save_drift_rule(visit: Visit, handle: str, index: Index) -> Response:
    place, seen = context_named(visit, handle), visit.field("version")
    typed = {"environments": environments(visit), "everyHours": number_field(visit, "everyHours")}
    with form_errors(visit) as problems:
        rule = None if visit.field("remove") else DriftRule.model_validate(typed)
        changed = with_rule_at(policy_of(place).drift_checks or [], index, rule)
        policy_rules.replace_rules(
            visit.s, visit.caller, place.workspace.id, "drift_checks", changed, seen
        )
        return redirect(f"{place.url}/settings/drift?done=saved")
    return _tab(visit, place, problems)
