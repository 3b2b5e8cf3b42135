"""Signing in and out."""

from typing import Annotated

from fastapi import Query, Response

from takosumi.base.errors import NotFound
from takosumi.ledger import accounts
from takosumi.ledger.accounts import passkeys, sessions, tickets
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.web import cookies, throttle
from takosumi.web.pages.rendering import local_path, redirect, render
from takosumi.web.pages.routing import PublicPage, Visit, router
from takosumi.web.routing import COOKIE

routes = router(PublicPage)
Return = Annotated[str, Query(alias="return")]


def _spent() -> NotFound:
    return NotFound("This link was already used or has expired. Ask an operator for a new one.")


@routes.get("/sign-in")
def sign_in_page(visit: Visit, back: Return = "/", prompt: str = "") -> Response:
    if visit.account and prompt != "login":  # an app may ask for a fresh sign-in
        return redirect(local_path(back))
    return render(
        visit.request,
        "sign-in.html",
        back=local_path(back),
        providers=visit.s.settings.upstream_providers,
        passkeys_work=passkeys.supported_at(visit.s.public_url),
    )


@routes.get("/sign-in/{secret}")
def link_page(visit: Visit, secret: str) -> Response:
    """Spends nothing: chat programs and mail scanners open links too."""
    with visit.s.database.read() as db:
        if (ticket := tickets.peek(db, "link", secret)) is None:
            raise _spent()
        email = db.get(AccountRow, ticket.account_id).email
    return render(visit.request, "link.html", email=email)


@routes.post("/sign-in/{secret}", dependencies=[throttle.limit("sign-in")])
def use_link(visit: Visit, secret: str) -> Response:
    with visit.s.database.write() as db:
        ticket = tickets.spend(db, "link", secret)
        if ticket is None or ticket.account_id is None:
            raise _spent()
        session = sessions.start(db, ticket.account_id, "link", cookies.browser_of(visit.request))
    return cookies.with_session(visit.request, redirect("/"), session)


@routes.post("/sign-out")
def sign_out(visit: Visit) -> Response:
    if visit.session:
        with visit.s.database.write() as db:
            accounts.end_session(db, visit.request.cookies[COOKIE])
    response = redirect(local_path(visit.field("return") or "/sign-in"))
    cookies.set_cookie(visit.request, response, COOKIE, "", 0)
    return response
