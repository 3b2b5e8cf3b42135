"""Connections: making, testing and revoking."""

from datetime import timedelta

from fastapi import Response

from takosumi.base.ids import now
from takosumi.ledger import connections
from takosumi.schemas.connections import ConnectionTest
from takosumi.web.dashboard import connection_form
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.verify_connection import verify

routes = router(LargePage)
_SOON = timedelta(days=14)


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
        soon=now() + _SOON,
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
