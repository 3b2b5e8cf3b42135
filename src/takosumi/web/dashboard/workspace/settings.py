"""A Workspace's settings. The tabs are listed in templates/dashboard/workspace/settings.html."""

from fastapi import Response

from takosumi.ledger import workspaces
from takosumi.schemas.policy import Policy
from takosumi.schemas.workspaces import WorkspacePatch
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace import policy_form
from takosumi.web.dashboard.workspace.forms import page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.forms import policy_fields

routes = router()


@routes.get("/w/{handle}/settings")
def general_page(visit: Visit, handle: str) -> Response:
    return page(visit, context_named(visit, handle), "settings_general")


def _update(visit: Visit, handle: str, **patch: str | bool) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(workspaces.update, place.workspace.id, WorkspacePatch.model_validate(patch))
        return redirect(f"{place.url}/settings?done=saved")
    return page(visit, place, "settings_general", problems)


@routes.post("/w/{handle}/settings")
def rename_workspace(visit: Visit, handle: str) -> Response:
    return _update(visit, handle, displayName=visit.field("displayName").strip())


@routes.post("/w/{handle}/settings/archive")
def archive_workspace(visit: Visit, handle: str) -> Response:
    return _update(visit, handle, archived=visit.field("to") == "archived")


def _policy(visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None) -> Response:
    policy = place.workspace.policy or Policy()
    return page(
        visit,
        place,
        "settings_policy",
        problems,
        rules=policy_form.parse(visit) if problems else policy_fields.fields_of(policy),
        version=policy_fields.version(policy),
        document=policy.model_dump_json(by_alias=True, exclude_none=True, indent=2),
    )


@routes.get("/w/{handle}/settings/policy")
def policy_page(visit: Visit, handle: str) -> Response:
    return _policy(visit, context_named(visit, handle))


@routes.post("/w/{handle}/settings/policy")
def save_policy(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        rules = policy_form.parse(visit)
        visit.write(policy_fields.save, place.workspace.id, rules, visit.field("version"))
        return redirect(f"{place.url}/settings/policy?done=saved")
    return _policy(visit, context_named(visit, handle), problems)
