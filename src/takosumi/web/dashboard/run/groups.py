"""RunGroups: starting one, and taking its plans through in order."""

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger.runs import listing
from takosumi.ledger.runs.groups import approve_seen
from takosumi.ledger.workspaces import names
from takosumi.schemas.groups import DriftCheckRequest, UpdateRequest
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors, show
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.review import group as reviews
from takosumi.workflows.plans import group_changes
from takosumi.workflows.run_requests import groups

routes = router()


def _list(visit: Visit, handle: str, problems: FormErrors, cursor: str | None = None) -> Response:
    place = context_named(visit, handle)
    found, older = visit.read(listing.groups, place.workspace.id, Window(20, cursor))
    context = {"problems": problems, "groups": found, "cursor": cursor, "older": older}
    return show(visit, place, "run/groups.html", status=problems.status, **context)


@routes.get("/w/{handle}/run-groups")
def list_groups(visit: Visit, handle: str, cursor: str | None = None) -> Response:
    return _list(visit, handle, FormErrors(), cursor)


@routes.post("/w/{handle}/plan-update")
def plan_update(visit: Visit, handle: str) -> Response:
    workspace = context_named(visit, handle).workspace
    with form_errors(visit) as problems:
        made = visit.write(groups.plan_update, visit.s, workspace.id, UpdateRequest())
        return redirect(f"/run-groups/{made.run_group.id}")
    return _list(visit, handle, problems)


@routes.post("/w/{handle}/drift-check")
def check_drift(visit: Visit, handle: str) -> Response:
    workspace = context_named(visit, handle).workspace
    with form_errors(visit) as problems:
        made = visit.write(groups.check_drift, visit.s, workspace.id, DriftCheckRequest())
        return redirect(f"/run-groups/{made.run_group.id}")
    return _list(visit, handle, problems)


def _group(visit: Visit, id: str, page: int, problems: FormErrors) -> Response:
    found = visit.read(reviews.read, visit.s, id, page := max(page, 1))
    members = [member.entry.run for member in found.members]
    folded = (
        None
        if found.is_busy or len(members) < 2
        else group_changes.of_runs(visit.s, visit.caller, members)
    )
    return show(
        visit,
        context_of(visit, found.group.workspace_id),
        "run/group.html",
        status=problems.status,
        problems=problems,
        review=found,
        folded=folded,
        names=visit.read(names.of, [run.capsule_id for run in members]),
        page=page,
        has_more=found.counts.total() > page * reviews.PAGE,
    )


@routes.get("/run-groups/{id}")
def get_group(visit: Visit, id: str, page: int = 1) -> Response:
    return _group(visit, id, page, FormErrors())


def _digests(visit: Visit) -> dict[str, str]:
    """The form has a field for each plan that its page showed, named after the Run."""
    return {name: visit.field(name) for name in visit.form}


@routes.post("/run-groups/{id}/approve")
def approve_group(visit: Visit, id: str, page: int = 1) -> Response:
    with form_errors(visit) as problems:
        visit.write(approve_seen, id, _digests(visit))
        return redirect(f"/run-groups/{id}?page={page}")
    return _group(visit, id, page, problems)


@routes.post("/run-groups/{id}/apply")
def apply_group(visit: Visit, id: str, page: int = 1) -> Response:
    with form_errors(visit) as problems:
        visit.write(reviews.apply, visit.s, id, _digests(visit))
        return redirect(f"/run-groups/{id}?page={page}")
    return _group(visit, id, page, problems)
