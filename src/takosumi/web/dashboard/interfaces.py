"""Interfaces, their Bindings, and why one is not ready."""

from typing import Any

from fastapi import Response

from takosumi.base.paging import Window
from takosumi.ledger import interfaces
from takosumi.ledger.interfaces import hosts, intents
from takosumi.ledger.workspaces import members
from takosumi.schemas.interfaces import BindingCreate
from takosumi.schemas.profiles import PROFILES
from takosumi.web.dashboard.frame import FormErrors, context_named, context_of, form_errors, show
from takosumi.web.pages.rendering import local_path, redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import capsule_search
from takosumi.workflows.interfaces import blueprints, declare, proofs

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


def _interface(
    visit: Visit, id: str, problems: FormErrors, cursor: str | None = None, checked: bool = False
) -> Response:
    caller = visit.caller
    with visit.s.database.read() as db:
        row = interfaces.load(db, caller, id, None)
        page = interfaces.list_bindings(db, caller, id, Window(100, cursor), None)
        capsule_ids = [*row.capsule_ids.split(), *(b.spec.subject_ref.id for b in page.bindings)]
        team = members.list_members(db, caller, row.workspace_id)
        found: dict[str, Any] = {
            "named": capsule_search.by_id(db, caller, row.workspace_id, capsule_ids),
            "proof": proofs.pending_proof(db, caller, visit.s, id),
            "people": [(m.account_id, m.email) for m in team if m.status == "active"],
        }
    return show(
        visit,
        context_of(visit, row.workspace_id),
        "interface.html",
        status=problems.status,
        interface=interfaces.view(row),
        profile=PROFILES.get((row.type, row.version)),
        page=page,
        problems=problems,
        typed=visit.form,
        checked=checked,
        well_known=hosts.WELL_KNOWN,
        **found,
    )


@routes.get("/interfaces/{id}")
def interface_page(
    visit: Visit, id: str, cursor: str | None = None, checked: bool = False
) -> Response:
    return _interface(visit, id, FormErrors(), cursor, checked)


@routes.post("/interfaces/{id}/bindings")
def grant_binding(visit: Visit, id: str) -> Response:
    other = visit.field("other").strip()
    kind = visit.field("kind") if other else "Principal"
    with form_errors(visit) as problems:
        request = BindingCreate(
            subject_ref={"kind": kind, "id": other or visit.field("member")},
            permissions=visit.field("permissions").replace(",", " ").split(),
            delivery={"type": visit.field("delivery")},
        )
        visit.write(declare.create_binding, visit.s, id, request)
        return redirect(f"/interfaces/{id}")
    return _interface(visit, id, problems)


@routes.post("/interfaces/{id}/bindings/revoke")
def revoke_binding(visit: Visit, id: str) -> Response:
    visit.write(declare.revoke_binding, id, visit.field("binding"))
    return redirect(f"/interfaces/{id}")


@routes.post("/interfaces/{id}/host-proof")
def check_host(visit: Visit, id: str) -> Response:
    proofs.check_now(visit.s, visit.caller, id)
    return redirect(f"/interfaces/{id}?checked=true")


@routes.post("/interfaces/{id}/host-grant")
def grant_host(visit: Visit, id: str) -> Response:
    visit.write(proofs.grant, visit.s, id, True)
    return redirect(f"/interfaces/{id}")
