"""A person's own page: passkeys, linked identities and sessions."""

from fastapi import Response

from takosumi.ledger.accounts import identities, passkeys, sessions
from takosumi.web.pages.rendering import redirect, render
from takosumi.web.pages.routing import Visit, router
from takosumi.web.routing import COOKIE

routes = router()


@routes.get("/account")
def account_page(visit: Visit, joined: bool = False) -> Response:
    return _page(visit, joined=joined)


@routes.post("/account/link")
def make_link(visit: Visit) -> Response:
    return _page(visit, link=f"{visit.s.public_url}/sign-in/{visit.write(sessions.make_own_link)}")


def _page(visit: Visit, *, joined: bool = False, link: str | None = None) -> Response:
    providers = visit.s.settings.upstream_providers
    return render(
        visit.request,
        "account.html",
        joined=joined,
        link=link,
        passkeys=visit.read(passkeys.list_passkeys),
        passkeys_work=passkeys.supported_at(visit.s.public_url),
        identities=visit.read(identities.list_identities),
        providers=providers,
        labels={provider.issuer.rstrip("/"): provider.label for provider in providers.values()},
        sessions=visit.read(sessions.list_sessions, visit.request.cookies[COOKIE]),
    )


@routes.post("/account/passkeys/{id}/remove")
def remove_passkey(visit: Visit, id: str) -> Response:
    visit.write(passkeys.remove, id)
    return redirect("/account")


@routes.post("/account/identities/{id}/unlink")
def unlink_identity(visit: Visit, id: str) -> Response:
    visit.write(identities.unlink, id)
    return redirect("/account")


@routes.post("/account/sessions/{id}/end")
def end_session(visit: Visit, id: str) -> Response:
    visit.write(sessions.end, id)
    return redirect("/account")


@routes.post("/account/sessions/end-others")
def end_other_sessions(visit: Visit) -> Response:
    visit.write(sessions.end_others, visit.request.cookies[COOKIE])
    return redirect("/account")
