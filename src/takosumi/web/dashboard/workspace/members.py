"""Members, their roles, and invitations."""

from fastapi import Response

from takosumi.ledger.workspaces import invitations, members
from takosumi.schemas.people import InvitationCreate
from takosumi.schemas.workspaces import MemberPatch
from takosumi.web.dashboard.frame import FormErrors, WorkspaceContext, context_named, form_errors
from takosumi.web.dashboard.workspace.forms import page
from takosumi.web.pages.rendering import redirect
from takosumi.web.pages.routing import Visit, router

routes = router()


def _list(
    visit: Visit,
    place: WorkspaceContext,
    problems: FormErrors | None = None,
    invited: tuple[str, str] | None = None,
) -> Response:
    id = place.workspace.id
    return page(
        visit,
        place,
        "members",
        problems,
        members=[one for one in visit.read(members.list_members, id) if one.status == "active"],
        invitations=visit.read(invitations.list_open, id) if place.can_write else [],
        invited=invited,
    )


@routes.get("/w/{handle}/members")
def members_page(visit: Visit, handle: str) -> Response:
    return _list(visit, context_named(visit, handle))


@routes.post("/w/{handle}/members/{subject}/role")
def change_role(visit: Visit, handle: str, subject: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        patch = MemberPatch.model_validate({"role": visit.field("to")})
        visit.write(members.change_role, place.workspace.id, subject, patch)
        return redirect(f"{place.url}/members?done=changed")
    return _list(visit, place, problems)


@routes.post("/w/{handle}/members/{subject}/remove")
def remove_member(visit: Visit, handle: str, subject: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(members.remove, place.workspace.id, subject)
        has_left = subject == visit.caller.account_id
        return redirect("/" if has_left else f"{place.url}/members?done=removed")
    return _list(visit, place, problems)


@routes.post("/w/{handle}/invitations")
def invite_person(visit: Visit, handle: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        request = InvitationCreate.model_validate({k: visit.field(k) for k in ("email", "role")})
        invitation, secret = visit.write(
            invitations.create, place.workspace.id, request, visit.s.settings.account_inviters
        )
        link = f"{visit.s.public_url}/invitations/{secret}"
        return _list(visit, place, invited=(invitation.email, link))
    return _list(visit, place, problems)


@routes.post("/w/{handle}/invitations/{id}/revoke")
def revoke_invitation(visit: Visit, handle: str, id: str) -> Response:
    place = context_named(visit, handle)
    with form_errors(visit) as problems:
        visit.write(invitations.revoke, place.workspace.id, id)
        return redirect(f"{place.url}/members?done=withdrawn")
    return _list(visit, place, problems)
