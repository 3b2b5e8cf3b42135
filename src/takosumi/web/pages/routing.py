"""The route classes of pages. A page made with `router()` cannot forget the session or Origin."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urlencode

import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import FormData
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from python_multipart.exceptions import FormParserError
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException

from takosumi.base.database import Session
from takosumi.base.errors import (
    Conflict,
    Failure,
    Refusal,
    Unauthenticated,
    UnsupportedMediaType,
    Unverifiable,
)
from takosumi.base.retry import TRANSIENT, safe_summary
from takosumi.ledger import accounts
from takosumi.ledger.access import Caller
from takosumi.ledger.tables.accounts import AccountRow, SessionRow
from takosumi.web import bodies, throttle
from takosumi.web.cookies import check_origin
from takosumi.web.pages import once
from takosumi.web.pages.rendering import current_path, local_path, redirect, render, translate
from takosumi.web.routing import COOKIE, services_of
from takosumi.workflows.services import Services

P = ParamSpec("P")
T = TypeVar("T")
FORM_LIMIT = 32 * 1024
_FORM, _UPLOAD = "application/x-www-form-urlencoded", "multipart/form-data"
log = structlog.get_logger()


@dataclass
class _Visit:
    """One request for a page, by someone who may be signed in."""

    request: Request
    s: Services
    session: SessionRow | None
    account: AccountRow | None
    form: FormData = field(default_factory=FormData)

    @property
    def caller(self) -> Caller:
        """Asking for it sends a stranger to sign in."""
        if self.account is None or self.session is None:
            raise Unauthenticated("Sign in first.", code="invalid_session")
        return Caller(self.account.id, self.account.is_operator, expires_at=self.session.expires_at)

    def field(self, name: str) -> str:
        return str(self.form.get(name, ""))

    def read(
        self, use_case: Callable[Concatenate[Session, Caller, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        with self.s.database.read() as db:
            return use_case(db, self.caller, *args, **kw)

    def write(
        self, use_case: Callable[Concatenate[Session, Caller, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        with self.s.database.write() as db:
            return use_case(db, self.caller, *args, **kw)


def visit_of(request: Request) -> _Visit:
    """Only a session counts in the cookie, never a token. It blocks on the database."""
    s, session, account = services_of(request), None, None
    if secret := request.cookies.get(COOKIE):
        with s.database.read() as db:
            session = accounts.session_of(db, secret)
            account = db.get(AccountRow, session.account_id) if session else None
    visit = request.state.visit = _Visit(request, s, session, account)
    return visit


def sign_in_url(back: str) -> str:
    return "/sign-in" if back == "/" else f"/sign-in?{urlencode({'return': back})}"


def _came_from(request: Request) -> str:
    """A form cannot be sent again by a redirect, so the way back is the page that it was on."""
    url, referer = services_of(request).public_url, request.headers.get("referer", "")
    return local_path(referer.removeprefix(url)) if referer.startswith(f"{url}/") else "/"


def refusal_page(request: Request, refusal: Refusal) -> Response:
    message, back = translate(request, refusal.message), _came_from(request)
    response = render(
        request, "refusal.html", status=refusal.status, refusal=refusal, message=message, back=back
    )
    if isinstance(refusal, throttle.TooMany):
        response.headers.update(refusal.headers)
    return response


class _FormRequest(Request):
    """Hands FastAPI a form that is already read, within the limit."""

    limit = 0

    async def load(self, limit: int, file_limit: int) -> FormData:
        kind = self.headers.get("content-type", "").partition(";")[0]
        is_upload = kind == _UPLOAD and file_limit > 0
        self.limit = limit + file_limit * is_upload
        if not (kind == _FORM or is_upload):
            if any([chunk async for chunk in self.stream()]):
                raise UnsupportedMediaType("This address takes only the form of its own page.")
            return FormData()
        try:
            form = await self.form(max_files=1, max_fields=5000, max_part_size=limit)
        except (HTTPException, MultiPartException, FormParserError):
            raise Refusal("The address or form is incomplete. Go back and try again.") from None
        for name, value in form.multi_items():
            bodies.check({name: value})
        return form

    async def stream(self) -> AsyncGenerator[bytes, None]:
        async for chunk in bodies.chunks(Request(self.scope, self.receive), self.limit):
            yield chunk


class PublicPage(APIRoute):
    """Open to strangers, within a rate limit."""

    needs_session = False
    form_limit = FORM_LIMIT
    takes_state = False

    async def _admit(self, request: _FormRequest) -> tuple[_Visit, FormData]:
        visit = await run_in_threadpool(visit_of, request)
        if visit.account is None:
            throttle.check(request, "pages", throttle.READS)
        bodies.check(request.path_params | dict(request.query_params))
        if request.method != "GET":
            check_origin(request)
        if self.needs_session and visit.account is None:
            raise Unauthenticated("Sign in first.")
        form = FormData()
        if request.method != "GET":
            file_limit = visit.s.settings.limits.state_size if self.takes_state else 0
            form = await request.load(self.form_limit, file_limit)
            visit.form = once.without_key(form)
        return visit, form

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(plain: Request) -> Response:
            request = _FormRequest(plain.scope, plain.receive)
            try:
                visit, form = await self._admit(request)
                # The first click on a public page may be the one that signs its sender in or out.
                sender = visit.caller.account_id if self.needs_session else None
                return await once.answer_once(
                    visit.s, request, form, sender, lambda: handle(request)
                )
            except Unauthenticated:
                back = current_path(request) if request.method == "GET" else _came_from(request)
                return redirect(sign_in_url(back))
            except Refusal as error:
                refusal = error
            except Failure as error:
                refusal = Conflict(str(error))
            except RequestValidationError:
                refusal = Refusal("The address or form is incomplete. Go back and try again.")
            except TRANSIENT as error:
                log.warning("Storage is unavailable", error=safe_summary(error))
                refusal = Unverifiable("The server's storage is unavailable. Try again shortly.")
            finally:
                await request.close()
            return refusal_page(request, refusal)

        return guarded


class Page(PublicPage):
    needs_session = True


class LargePage(Page):
    """For forms that hold variables or credentials."""

    form_limit = bodies.JSON_LIMIT


class UploadPage(LargePage):
    """Its form may be multipart, with one file as large as a state."""

    takes_state = True


def router(route_class: type[PublicPage] = Page) -> APIRouter:
    return APIRouter(route_class=route_class, include_in_schema=False)


async def _visit(request: Request) -> _Visit:
    visit: _Visit = request.state.visit
    return visit


Visit = Annotated[_Visit, Depends(_visit)]
