"""Searching a Workspace's resources, and one resource with its history."""

from typing import Annotated

from fastapi import Depends, Response

from takosumi.ledger import capsules
from takosumi.ledger.state.resources import versions
from takosumi.ledger.workspaces import names
from takosumi.schemas.resources import ResourceQuery
from takosumi.schemas.runs import Run
from takosumi.schemas.state import MoveTarget, StateEdit, StateMove
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows import resources, state_edits
from takosumi.workflows.dashboard.views import capsule_search

routes = router()


@routes.get("/w/{handle}/resources")
def search_page(visit: Visit, handle: str, wanted: Annotated[ResourceQuery, Depends()]) -> Response:
    place = context_named(visit, handle)
    found = resources.search(visit.s, visit.caller, place.workspace.id, wanted, window(visit, 100))
    return page(visit, place, "resources", found=found, wanted=wanted)


@routes.get("/w/{handle}/versions")
def versions_page(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    found = visit.read(versions, place.workspace.id).versions
    named = visit.read(names.of, (id for item in found for id in item.capsule_ids[:50]))
    return page(visit, place, "versions", found=found, names=named)


def _resource(visit: Visit, id: str, address: str, problems: FormErrors | None = None) -> Response:
    capsule = visit.read(capsules.get, id)
    found = resources.history(visit.s, visit.caller, id, address, window(visit, 10))
    others = visit.read(capsule_search.search, capsule.workspace_id, capsule_search.Search())
    return page(
        visit,
        context_of(visit, capsule.workspace_id),
        "resource",
        problems,
        capsule=capsule,
        address=address,
        found=found,
        names=visit.read(names.of, [event.capsule_id for event in found.events]),
        suggested=others.capsules,
    )


@routes.get("/capsules/{id}/resource")
def resource_page(visit: Visit, id: str, address: str) -> Response:
    return _resource(visit, id, address)


@routes.post("/capsules/{id}/resource")
def move_resource(visit: Visit, id: str, address: str) -> Response:
    with form_errors(visit) as problems:
        move = StateMove(source=address, destination=visit.field("destination").strip())
        if name := visit.field("to").strip():
            workspace_id = visit.read(capsules.get, id).workspace_id
            other = visit.read(capsule_search.named, workspace_id, name)
            move.to = MoveTarget(capsule_id=other.id, generation=other.current_state_generation)
        seen = visit.field("generation")
        edit = StateEdit(
            generation=int(seen) if seen.isdecimal() and not seen[9:] else 0, move=move
        )
        made = state_edits.edit(visit.s, visit.caller, id, edit)
        return redirect(f"/runs/{made.id if isinstance(made, Run) else made.created_by_run_id}")
    return _resource(visit, id, address, problems)
