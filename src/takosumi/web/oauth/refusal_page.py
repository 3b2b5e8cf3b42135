"""A refused sign-in as a page for a person. A program gets OAuth's JSON, with the same status."""

from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from takosumi.base.retry import TRANSIENT
from takosumi.web.oauth.protocol import IssuerRoute
from takosumi.web.pages.rendering import render
from takosumi.web.pages.routing import visit_of


def is_wanted(request: Request) -> bool:
    as_page = request.headers.get("sec-fetch-dest", "document") == "document"
    return as_page and "text/html" in request.headers.get("accept", "")


def show(request: Request, status: int, code: str, message: str) -> Response:
    """It has no link to the app: the address that it would lead to may be anyone's."""
    if status != 429:  # the limit is there to spare the database
        with suppress(*TRANSIENT):
            visit_of(request)
    return render(request, "sign_in_refused.html", status=status, code=code, message=message)


class VisitedRoute(IssuerRoute):
    """One that people are sent to."""

    async def refuse(self, request: Request, status: int, code: str, message: str) -> Response:
        if is_wanted(request):
            return await run_in_threadpool(show, request, status, code, message)
        return await super().refuse(request, status, code, message)
