"""OutputShares: offering, accepting, declining and revoking."""

from fastapi import Response

from takosumi.base.errors import Invalid
from takosumi.ledger.dependencies import shares
from takosumi.ledger.workspaces import names
from takosumi.schemas.dependencies import OutputShareCreate
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page, window
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router
from takosumi.workflows.dashboard.views import dependency_graph

routes = router()


def _list(visit: Visit, place: WorkspaceContext, problems: FormErrors | None = None) -> Response:
    found = visit.read(shares.list_shares, place.workspace.id, window(visit))
    ids = [
        id
        for share in found.shares
        for id in (share.from_workspace_id, share.to_workspace_id, share.producer_capsule_id)
    ]
    return page(visit, place, "shares", problems, found=found, names=visit.read(names.of, ids))


@routes.get("/w/{handle}/shares")
def shares_page(visit: Visit, handle: str) -> Response:
    return _list(visit, context_named(visit, handle))


def _offer_form(
    visit: Visit, place: WorkspaceContext, producer: str, problems: FormErrors | None = None
) -> Response:
    outputs = visit.read(dependency_graph.applied_outputs, place.workspace.id, producer)
    name = visit.read(names.of, [producer])[producer]
    return page(
        visit, place, "share_offer", problems, producer=producer, name=name, outputs=outputs
    )


@routes.get("/w/{handle}/shares/new")
def offer_page(visit: Visit, handle: str, producer: str = "", producer_name: str = "") -> Response:
    place = context_named(visit, handle)
    if producer:
        return _offer_form(visit, place, producer)
    producers = visit.read(dependency_graph.choices, place.workspace.id, producer_name)
    return page(
        visit, place, "share_producer", producers=producers, most=dependency_graph.MOST_CHOICES
    )


def _request(visit: Visit, place: WorkspaceContext, producer: str) -> OutputShareCreate:
    sensitive = visit.read(dependency_graph.applied_outputs, place.workspace.id, producer)
    chosen = {str(name): sensitive.get(str(name), False) for name in visit.form.getlist("outputs")}
    receiver, reason = visit.field("toWorkspaceId").strip(), visit.field("reason").strip()
    if not chosen:
        raise Invalid("Choose at least one Output.")
    if any(chosen.values()) and not reason:
        raise Invalid("A chosen Output is sensitive. Give a reason to share it all the same.")
    handles = {other.handle: other.id for other in place.others}
    return OutputShareCreate.model_validate(
        {
            "fromWorkspaceId": place.workspace.id,
            "toWorkspaceId": handles.get(receiver, receiver),
            "producerCapsuleId": producer,
            "outputs": [{"name": name, "sensitive": flag} for name, flag in chosen.items()],
            "sensitivePolicy": {"allow": True, "reason": reason} if any(chosen.values()) else None,
        }
    )


@routes.post("/w/{handle}/shares/new")
def offer_share(visit: Visit, handle: str) -> Response:
    place, producer = context_named(visit, handle), visit.field("producer")
    with form_errors(visit) as problems:
        visit.write(shares.create, _request(visit, place, producer))
        return redirect(f"{place.url}/shares?done=offered")
    return _offer_form(visit, place, producer, problems)


@routes.post("/w/{handle}/shares/{id}/accept")
def accept_share(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(shares.approve, id)
        return redirect(f"{place.url}/shares?done=accepted")
    return _list(visit, place, problems)


@routes.post("/w/{handle}/shares/{id}/decline")
def decline_share(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(shares.decline, id)
        return redirect(f"{place.url}/shares?done=declined")
    return _list(visit, place, problems)


@routes.post("/w/{handle}/shares/{id}/revoke")
def withdraw_share(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(shares.revoke, id)
        return redirect(f"{place.url}/shares?done=revoked")
    return _list(visit, place, problems)
