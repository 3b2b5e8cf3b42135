"""Where a person confirms `takosumi login`."""

from fastapi import Response

from takosumi.base.errors import NotFound
from takosumi.ledger.oidc import devices
from takosumi.web import throttle
from takosumi.web.pages.rendering import render, translate
from takosumi.web.pages.routing import Visit, router

routes = router()
_GUESSES = throttle.limit("user code", 30)


def _ask_again(visit: Visit, user_code: str, refusal: NotFound) -> Response:
    problem = translate(visit.request, refusal.message)
    return render(visit.request, "device.html", status=404, user_code=user_code, problem=problem)


@routes.get("/oauth/device", dependencies=[_GUESSES])
def device(visit: Visit, user_code: str = "") -> Response:
    """Opening the address confirms nothing: anyone can send a link."""
    if not user_code:
        return render(visit.request, "device.html", user_code="", problem=None)
    try:
        with visit.s.database.read() as db:
            asked = devices.find_pending(db, user_code)
    except NotFound as refusal:
        return _ask_again(visit, user_code, refusal)
    elsewhere = asked.address != throttle.address_of(visit.request)
    return render(
        visit.request, "device_confirm.html", user_code=user_code, asked=asked, elsewhere=elsewhere
    )


@routes.post("/oauth/device", dependencies=[_GUESSES])
def answer_device(visit: Visit) -> Response:
    user_code, approved = visit.field("user_code"), visit.field("decision") == "allow"
    try:
        visit.write(devices.decide, user_code, approved=approved)
    except NotFound as refusal:
        return _ask_again(visit, user_code, refusal)
    return render(visit.request, "device_done.html", approved=approved)
