"""Signing in and out."""

from typing import Annotated

from fastapi import Query, Response

from takosumi.ledger.accounts import passkeys, sessions
from takosumi.web import cookies, throttle
from takosumi.web.pages.rendering import local_path, redirect, render
from takosumi.web.pages.routing import PublicPage, Visit, router
from takosumi.web.routing import COOKIE
from takosumi.workflows.people import sign_in

routes = router(PublicPage)
Return = Annotated[str, Query(alias="return")]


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
    return render(visit.request, "link.html", email=sign_in.email_of_link(visit.s, secret))


@routes.post("/sign-in/{secret}", dependencies=[throttle.limit("sign-in")])
def use_link(visit: Visit, secret: str) -> Response:
    session = sign_in.with_link(visit.s, secret, cookies.browser_of(visit.request))
    return cookies.with_session(visit.request, redirect("/"), session)


@routes.post("/sign-out")
def sign_out(visit: Visit) -> Response:
    if visit.session:
        visit.write(sessions.end_current, visit.request.cookies[COOKIE])
    response = redirect(local_path(visit.field("return") or "/sign-in"))
    cookies.set_cookie(visit.request, response, COOKIE, "", 0)
    return response
