"""The page behind an invitation's link."""

from fastapi import Response

from takosumi.ledger import accounts
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.ledger.workspaces import invitations
from takosumi.web import cookies, throttle
from takosumi.web.pages.rendering import redirect, render
from takosumi.web.pages.routing import PublicPage, Visit, router, sign_in_url
from takosumi.workflows.people import sign_in

routes = router(PublicPage)


@routes.get("/invitations/{secret}")
def invitation_page(visit: Visit, secret: str) -> Response:
    with visit.s.database.read() as db:
        invitation = invitations.find(db, secret)
        return render(
            visit.request,
            "invitation.html",
            invitation=invitation,
            workspace=db.get(WorkspaceRow, invitation.workspace_id),
            inviter=db.get(AccountRow, invitation.invited_by).email,
            has_account=accounts.find_by_email(db, invitation.email) is not None,
            providers=visit.s.settings.upstream_providers,
            sign_in=sign_in_url(f"/invitations/{secret}"),
        )


@routes.post("/invitations/{secret}", dependencies=[throttle.limit("sign-in")])
def accept_invitation(visit: Visit, secret: str) -> Response:
    session = sign_in.with_invitation(
        visit.s, secret, visit.account, cookies.browser_of(visit.request)
    )
    response = redirect("/account?joined=true")
    return cookies.with_session(visit.request, response, session) if session else response
