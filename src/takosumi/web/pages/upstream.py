"""The trip to an upstream provider and back."""

from fastapi import Request, Response

from takosumi.base.errors import Forbidden
from takosumi.ledger.accounts import identities
from takosumi.web import cookies, throttle
from takosumi.web.pages.rendering import local_path, redirect, render
from takosumi.web.pages.routing import PublicPage, Visit, router
from takosumi.web.pages.signin import Return
from takosumi.workflows.people import sign_in, upstream

routes = router(PublicPage)
routes.dependencies.append(throttle.limit("sign-in"))
_COOKIE = "takosumi_upstream"


def _with_cookie(request: Request, response: Response, secret: str) -> Response:
    cookies.set_cookie(request, response, _COOKIE, secret, int(upstream.LIFE.total_seconds()))
    return response


@routes.get("/oauth/upstream/authorize")
def sign_in_upstream(visit: Visit, provider: str, back: Return = "/") -> Response:
    """Someone who is signed in comes here only when an app has asked for a fresh sign-in."""
    url, secret = upstream.begin(visit.s, provider, local_path(back), afresh=bool(visit.account))
    return _with_cookie(visit.request, redirect(url), secret)


@routes.post("/account/identities")
def link_identity(visit: Visit) -> Response:
    """A page that moves on, not a redirect: form-action would have to name every later hop."""
    provider = visit.field("provider")
    url, secret = upstream.begin(visit.s, provider, "/account", visit.caller.account_id)
    label = upstream.provider_of(visit.s, provider).label
    response = render(visit.request, "leaving.html", url=url, label=label)
    response.headers["Refresh"] = f"0; url={url}"
    return _with_cookie(visit.request, response, secret)


@routes.get(upstream.CALLBACK)
def upstream_callback(visit: Visit) -> Response:
    s, request = visit.s, visit.request
    ticket, person = upstream.finish(s, request.cookies.get(_COOKIE, ""), request.query_params)
    response = redirect(upstream.return_path(s, ticket))
    cookies.set_cookie(request, response, _COOKIE, "", 0)
    if ticket.account_id:
        if visit.account is None or visit.account.id != ticket.account_id:
            raise Forbidden("You signed out while linking the provider. Sign in and start again.")
        visit.write(identities.link, person)
        return response
    session = sign_in.with_provider(s, ticket, person, cookies.browser_of(request))
    return cookies.with_session(request, response, session)
