"""Making a Workspace."""

import re

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger import workspaces
from takosumi.schemas.workspaces import WorkspaceCreate
from takosumi.web.dashboard.frame import FormErrors, form_errors
from takosumi.web.dashboard.workspace.forms import page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router

routes = router()


def _form(visit: Visit, problems: FormErrors | None = None) -> Response:
    mine = visit.read(workspaces.list_workspaces, Window(), include_archived=True).workspaces
    archived = [workspace for workspace in mine if workspace.archived_at]
    return page(visit, None, "new", problems, archived=archived)


@routes.get("/workspaces/new")
def new_workspace_page(visit: Visit) -> Response:
    return _form(visit)


@routes.post("/workspaces/new")
def create_workspace(visit: Visit) -> Response:
    name = visit.field("displayName").strip()
    derived = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:39]
    handle = visit.field("handle").strip() or derived
    with form_errors(visit) as problems:
        body = {"handle": handle, "displayName": name or None, "type": "organization"}
        made = visit.write(
            workspaces.create,
            WorkspaceCreate.model_validate(body),
            visit.s.settings.workspace_creators,
        )
        return redirect(f"/w/{made.handle}")
    return _form(visit, problems)
