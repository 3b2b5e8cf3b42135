"""Declaring an Interface: one of the known profiles from a few fields, or any other as JSON."""

from typing import Any

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.ledger import access
from takosumi.ledger.access import Action
from takosumi.schemas import codec
from takosumi.schemas.interfaces import InterfaceCreate, InterfaceSpec
from takosumi.schemas.profiles import FILE_HANDLER, MCP_SERVER, PROFILES, UI_SURFACE
from takosumi.web import bodies
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import LargePage, Visit, router
from takosumi.workflows.dashboard.views import capsule_search, dependency_graph
from takosumi.workflows.interfaces import declare

routes = router(LargePage)


def _form(visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None) -> Response:
    capsules = visit.read(dependency_graph.choices, place.workspace.id)
    return page(visit, place, "interface_form", problems, capsules=capsules)


@routes.get("/w/{handle}/interfaces/new")
def new_interface_page(visit: Visit, handle: str) -> Response:
    return _form(visit, context_named(visit, handle))


def _written_spec(visit: Visit) -> Any:
    try:
        spec = codec.loads(visit.field("spec").encode())
    except (ValueError, RecursionError):
        raise Invalid("The spec is not JSON. Look for a comma or a quote too many.") from None
    bodies.check(spec)
    return spec


def _spec(visit: Visit, *, has_capsule: bool) -> Any:
    profile = next((it for it in PROFILES.values() if it.type == visit.field("type")), None)
    if profile is None:
        return _written_spec(visit)
    address, title = visit.field("address").strip(), visit.field("title").strip()
    is_url = "://" in address
    if not (is_url or (address and has_capsule)):
        raise Invalid("Give a URL, or a Capsule and the name of one of its Outputs.")
    files = visit.field("files").replace(",", " ").split()
    if profile is FILE_HANDLER and not files:
        raise Invalid("Say which files it opens.")
    selectors = {
        "mimeTypes": [item for item in files if "/" in item],
        "extensions": [item for item in files if "/" not in item],
    }
    documents: dict[str, dict[str, Any]] = {
        MCP_SERVER.type: {"transport": "streamable-http"},
        UI_SURFACE.type: {"launcher": True},
        FILE_HANDLER.type: {key: items for key, items in selectors.items() if items},
    }
    source = {"source": "capsule_output", "outputName": address}
    spec = InterfaceSpec(
        type=profile.type,
        version=profile.version,
        document=documents[profile.type] | ({"display": {"title": title}} if title else {}),
        inputs={profile.url_input: {"source": "literal", "value": address} if is_url else source},
        access={
            "visibility": "private" if visit.field("private") else "workspace",
            "resourceUriInput": profile.url_input if "oauth2" in profile.deliveries else None,
        },
    )
    if is_url and (problems := profile.problems(spec, {profile.url_input: address})):
        raise Invalid(f"Clients could not use it: {problems[0]}.")
    return spec


@routes.post("/w/{handle}/interfaces/new")
def declare_interface(visit: Visit, handle: str) -> Response:
    place, capsule = context_named(visit, handle), visit.field("capsule").strip()
    home = place.workspace.id
    with form_errors(visit) as problems:
        visit.read(access.require, Action.WRITE, home)
        owner = visit.read(capsule_search.named, home, capsule).id if capsule else home
        request = InterfaceCreate(
            workspace_id=home,
            name=visit.field("name").strip(),
            owner_ref={"kind": "Capsule" if capsule else "Workspace", "id": owner},
            spec=_spec(visit, has_capsule=bool(capsule)),
        )
        return redirect(f"/interfaces/{visit.write(declare.create, visit.s, request).id}")
    return _form(visit, place, problems)
