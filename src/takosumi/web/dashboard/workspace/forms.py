"""What these pages share: each can be shown again with a refused form, and pages its list."""

from typing import Any

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger.workspaces import coverage
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext
from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import Visit


def window(visit: Visit, limit: int = 50) -> Window:
    return Window(limit, visit.request.query_params.get("cursor"))


def environments(visit: Visit, place: WorkspaceContext) -> list[str] | None:
    return visit.read(coverage.read, place.workspace.id).split(visit.field("environments")) or None


def page(
    visit: Visit,
    place: WorkspaceContext | None,
    template: str,
    problems: FormErrors | None = None,
    /,
    **context: Any,
) -> Response:
    """The template gets the refused form as `typed`, and the address's parameters as `query`."""
    problems = problems or FormErrors()
    return render(
        visit.request,
        f"dashboard/workspace/{template}.html",
        status=problems.status,
        place=place,
        problems=problems,
        typed=visit.form if problems else {},
        query=visit.request.query_params,
        **context,
    )
