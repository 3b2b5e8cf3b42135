"""What the layout itself links to: static files and the language switch."""

from functools import cache
from mimetypes import guess_type
from typing import Any

from fastapi import APIRouter, Request, Response

from takosumi.base.errors import NotFound, Refusal
from takosumi.web import throttle
from takosumi.web.cookies import set_cookie
from takosumi.web.pages import assets, language
from takosumi.web.pages.rendering import local_path, redirect, translate
from takosumi.web.pages.routing import PublicPage, Visit, refusal_page, router
from takosumi.web.routing import PREFIX

routes = router(PublicPage)
files = APIRouter(include_in_schema=False, dependencies=[throttle.limit("static", throttle.READS)])
_YEAR = 365 * 24 * 3600


@routes.post("/language")
async def choose_language(visit: Visit) -> Response:
    response = redirect(local_path(visit.field("return")))
    if (chosen := visit.field("language")) in language.LANGUAGES:
        set_cookie(visit.request, response, language.COOKIE, chosen, _YEAR)
    return response


@cache
def _static_files() -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in assets.STATIC.items()}


@files.get("/static/{name}")
async def static_file(request: Request, name: str) -> Response:
    if name not in _static_files():
        raise NotFound("There is no such file.")
    # The layout's links carry the file's digest.
    keep = f"public, max-age={_YEAR}, immutable" if "v" in request.query_params else "no-cache"
    headers = {"Cache-Control": keep, "X-Content-Type-Options": "nosniff"}
    return Response(_static_files()[name], headers=headers, media_type=guess_type(name)[0])


def _is_a_person(request: Request) -> bool:
    wants_html = "text/html" in request.headers.get("accept", "")
    return wants_html and not request.url.path.startswith(PREFIX)


async def failed(as_json: Any, request: Request, error: Exception) -> Response:
    answer: Response = await as_json(request, error)  # it logs the failure
    if not _is_a_person(request):
        return answer
    message = translate(request, "The server failed. Give this id to its operator:")
    refusal = Refusal(f"{message} {request.scope['request_id']}")
    refusal.status = answer.status_code
    return refusal_page(request, refusal)


async def not_found(as_json: Any, request: Request, error: Exception) -> Response:
    """A person who mistypes an address gets a page; a program gets the API's envelope."""
    if _is_a_person(request):
        return refusal_page(request, NotFound("There is no page at this address."))
    answer: Response = await as_json(request, error)
    return answer
