"""Interfaces, their Bindings, and why one is not ready."""

from typing import Any

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.base.paging import Window
from takosumi.ledger import access, interfaces
from takosumi.ledger.access import Action
from takosumi.ledger.interfaces import hosts, intents
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.ledger.workspaces import members
from takosumi.schemas.interfaces import BindingCreate
from takosumi.schemas.profiles import PROFILES
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors, show
from takosumi.web.pages.rendering import local_path, redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import capsule_search
from takosumi.workflows.interfaces import blueprints, declare, people, proofs

routes = router()
_PAGE = 30


def list_context(
    visit: Visit, workspace_id: str, only: interfaces.Filter, cursor: str | None
) -> dict[str, Any]:
    """What interface_list.html shows."""
    caller, window = visit.caller, Window(_PAGE)
    with visit.s.database.read() as db:
        page = interfaces.list_interfaces(db, caller, workspace_id, Window(_PAGE, cursor), only)
        failures = intents.list_failures(db, caller, workspace_id, window, only.owner_id)
        ids = [item.metadata.id for item in page.interfaces]
        owners = [item.metadata.owner_ref.id for item in page.interfaces]
        owners += [item.capsule_id for item in failures.failures]
        return {
            "page": page,
            "failures": failures.failures,
            "tallies": interfaces.count_bindings(db, ids),
            "named": capsule_search.by_id(db, caller, workspace_id, owners),
        }


@routes.get("/w/{handle}/interfaces")
def interfaces_page(visit: Visit, handle: str, cursor: str | None = None) -> Response:
    place = context_named(visit, handle)
    found = list_context(visit, place.workspace.id, interfaces.Filter(), cursor)
    return show(visit, place, "interfaces.html", **found)


@routes.post("/w/{handle}/interfaces/retry")
def retry_blueprint(visit: Visit, handle: str) -> Response:
    workspace_id = context_named(visit, handle).workspace.id
    visit.write(blueprints.retry, visit.s, workspace_id, visit.field("intent"))
    return redirect(local_path(visit.field("return")))


def _people(visit: Visit, workspace_id: str) -> list[tuple[str, str | None]]:
    team = visit.read(members.list_members, workspace_id)
    return [(member.account_id, member.email) for member in team if member.status == "active"]


def _interface(
    visit: Visit, id: str, problems: FormErrors, cursor: str | None = None, checked: bool = False
) -> Response:
    caller = visit.caller
    with visit.s.database.read() as db:
        row = interfaces.load(db, caller, id, None)
        page = people.list_bindings(db, caller, visit.s, id, Window(100, cursor))
        capsule_ids = [*row.capsule_ids.split(), *(b.spec.subject_ref.id for b in page.bindings)]
        found: dict[str, Any] = {
            "named": capsule_search.by_id(db, caller, row.workspace_id, capsule_ids),
            "proof": proofs.pending_proof(db, caller, visit.s, id),
        }
    return show(
        visit,
        context_of(visit, row.workspace_id),
        "interface.html",
        status=problems.status,
        interface=interfaces.view(row),
        profile=PROFILES.get((row.type, row.version)),
        page=page,
        people=_people(visit, row.workspace_id),
        problems=problems,
        typed=visit.form,
        checked=checked,
        blocked="blocked" in visit.request.query_params,
        well_known=hosts.WELL_KNOWN,
        **found,
    )


@routes.get("/interfaces/{id}")
def interface_page(
    visit: Visit, id: str, cursor: str | None = None, checked: bool = False
) -> Response:
    return _interface(visit, id, FormErrors(), cursor, checked)


@routes.post("/interfaces/{id}/retire")
def retire_interface(visit: Visit, id: str) -> Response:
    visit.write(declare.retire, visit.s, id, visit.field("etag"))
    return redirect(f"/interfaces/{id}")


def _member(visit: Visit, workspace_id: str, field: str) -> str:
    if visit.field(field) not in dict(_people(visit, workspace_id)):
        raise Invalid("Choose one of the Workspace's members.")
    return visit.field(field)


def _subject(visit: Visit, workspace_id: str) -> dict[str, str]:
    other = visit.field("other").strip()
    if other and visit.field("kind") == "Capsule":
        return {"kind": "Capsule", "id": visit.read(capsule_search.named, workspace_id, other).id}
    if other:
        return {"kind": "ServiceAccount", "id": other}
    return {"kind": "Principal", "id": _member(visit, workspace_id, "member")}


@routes.post("/interfaces/{id}/bindings")
def grant_binding(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        interface = visit.read(access.load, Action.WRITE, InterfaceRow, id)
        request = BindingCreate(
            subject_ref=_subject(visit, interface.workspace_id),
            permissions=visit.field("permissions").replace(",", " ").split(),
            delivery={"type": visit.field("delivery")},
        )
        # The API takes any, as the spec asks. Typed by hand, another is a slip that grants nothing.
        profile = PROFILES.get((interface.type, interface.version))
        if profile and request.permissions != [profile.permission]:
            raise Invalid(f"This type of Interface knows only the permission {profile.permission}.")
        visit.write(people.create_binding, visit.s, id, request)
        return redirect(f"/interfaces/{id}")
    return _interface(visit, id, problems)


@routes.post("/interfaces/{id}/bindings/revoke")
def revoke_binding(visit: Visit, id: str) -> Response:
    visit.write(people.revoke_binding, visit.s, id, visit.field("binding"))
    return redirect(f"/interfaces/{id}")


@routes.post("/interfaces/{id}/revocations")
def revoke_person(visit: Visit, id: str) -> Response:
    with form_errors(visit) as problems:
        home = visit.read(access.load, Action.WRITE, InterfaceRow, id).workspace_id
        visit.write(people.revoke_person, visit.s, id, _member(visit, home, "person"))
        return redirect(f"/interfaces/{id}")
    return _interface(visit, id, problems)


@routes.post("/interfaces/{id}/host-proof")
def check_host(visit: Visit, id: str) -> Response:
    proof = proofs.check_now(visit.s, visit.caller, id)
    return redirect(f"/interfaces/{id}?checked=true{'&blocked=true' if proof.blocked else ''}")


@routes.post("/interfaces/{id}/host-grant")
def grant_host(visit: Visit, id: str) -> Response:
    visit.write(proofs.grant, visit.s, id, True)
    return redirect(f"/interfaces/{id}")
