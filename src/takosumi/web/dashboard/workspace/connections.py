"""Connections: making, testing, rotating and revoking."""

from fastapi import Response

from takosumi.base.errors import NotFound
from takosumi.ledger import connections
from takosumi.ledger.connections.catalog import GENERIC
from takosumi.schemas.connections import ConnectionTest
from takosumi.web.dashboard import connection_form
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.connections.rotate import rotate
from takosumi.workflows.connections.verify import verify

routes = router(LargePage)


def _list(
    visit: Visit,
    place: WorkspaceContext,
    problems: FormErrors | None = None,
    failure: str | None = None,
) -> Response:
    return page(
        visit,
        place,
        "connections",
        problems,
        found=visit.read(connections.list_connections, place.workspace.id, window(visit)),
        kinds=connection_form.kinds(visit),
        failure=failure,
    )


def _tested(visit: Visit, place: WorkspaceContext, test: ConnectionTest) -> Response:
    """Why a test failed is not stored, so it cannot wait for a redirect."""
    if test.status == "verified":
        return redirect(f"{place.url}/connections?done={test.checked}")
    return _list(visit, place, failure=test.detail)


@routes.get("/w/{handle}/connections")
def connections_page(visit: Visit, handle: str) -> Response:
    return _list(visit, context_named(visit, handle))


def _form(
    visit: Visit, place: WorkspaceContext, kind: str, problems: FormErrors | None = None
) -> Response:
    return page(visit, place, "connection", problems, kind=connection_form.kind_named(visit, kind))


@routes.get("/w/{handle}/connections/new")
def new_connection_page(visit: Visit, handle: str, kind: str = "") -> Response:
    place = context_named(visit, handle)
    if kind:
        return _form(visit, place, kind)
    return page(visit, place, "connection_kinds", kinds=connection_form.kinds(visit).values())


@routes.post("/w/{handle}/connections/new")
def make_connection(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        _, test = connection_form.create(visit, place.workspace.id)
        return _tested(visit, place, test)
    return _form(visit, place, visit.field("kind"), problems)


def _one(
    visit: Visit, place: WorkspaceContext, id: str, problems: FormErrors | None = None
) -> Response:
    one, kinds = visit.read(connections.get, id), connection_form.kinds(visit)
    if one.workspace_id != place.workspace.id:
        raise NotFound("There is no such Connection in this Workspace.")
    name = one.kind or (one.credential_recipe.id if one.credential_recipe else GENERIC)
    return page(
        visit, place, "connection_page", problems, one=one, kind=kinds.get(name, kinds[GENERIC])
    )


@routes.get("/w/{handle}/connections/{id}")
def connection_page(visit: Visit, handle: str, id: str) -> Response:
    return _one(visit, context_named(visit, handle), id)


@routes.post("/w/{handle}/connections/{id}/rotate")
def rotate_connection(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        request = connection_form.read_rotation(visit, visit.read(connections.get, id))
        done = rotate(visit.s, visit.caller, id, request)
        return redirect(f"{place.url}/connections/{id}?done={done.test.checked}")
    return _one(visit, place, id, problems)


@routes.post("/w/{handle}/connections/{id}/test")
def try_connection(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        return _tested(visit, place, verify(visit.s, visit.caller, id))
    return _list(visit, place, problems)


@routes.post("/w/{handle}/connections/{id}/revoke")
def delete_connection(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(connections.revoke, id)
        return redirect(f"{place.url}/connections?done=revoked")
    return _list(visit, place, problems)
