"""The route class of the API. A route made with `router()` cannot forget to authenticate."""

import base64
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, Refusal, Unauthenticated, Unverifiable
from takosumi.base.paging import Window
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import access, accounts
from takosumi.ledger.access import Caller
from takosumi.schemas import codec
from takosumi.schemas.common import ErrorEnvelope
from takosumi.web import bodies
from takosumi.web.errors import NO_STORE
from takosumi.workflows.services import Services

P = ParamSpec("P")
T = TypeVar("T")
PREFIX = "/api/v1"
COOKIE = "takosumi_session"
_SAFE = ("GET", "HEAD")


@dataclass
class _Call:
    """One authenticated request."""

    s: Services
    caller: Caller
    secret: str
    status: int | None = None  # set it to answer otherwise than the route declares

    def read(
        self, use_case: Callable[Concatenate[Session, Caller, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        with self.s.database.read() as db:
            return use_case(db, self.caller, *args, **kw)

    async def read_inline(
        self, use_case: Callable[Concatenate[Session, Caller, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        return await read_inline(self.s, lambda: self.read(use_case, *args, **kw))

    def write(
        self, use_case: Callable[Concatenate[Session, Caller, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        with self.s.database.write() as db:
            return use_case(db, self.caller, *args, **kw)


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def bearer(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() or None if scheme.lower() == "bearer" else None


def presented_secret(request: Request) -> str | None:
    if "authorization" in request.headers:
        return bearer(request)
    return request.headers.get("x-takosumi-account-session") or request.cookies.get(COOKIE)


def call_with_secret(request: Request, secret: str | None) -> _Call:
    if not secret:
        raise Unauthenticated("Send a token in the header `Authorization: Bearer TOKEN`.")
    s = services_of(request)
    with s.database.read() as db:
        return _Call(s, accounts.authenticate(db, secret), secret)


def authenticate(request: Request) -> _Call:
    call = call_with_secret(request, presented_secret(request))
    if "authorization" not in request.headers:
        if call.caller.scopes is not None:
            raise Unauthenticated("A token goes in the Authorization header.")
        if request.method not in _SAFE and request.headers.get("origin") != call.s.public_url:
            raise Forbidden(f"The Origin header must be {call.s.public_url}.", code="csrf_failed")
    return call


async def read_inline(s: Services, read: Callable[[], T]) -> T:
    """For a read of a few rows, or a page of them.

    On SQLite it runs on the event loop: a reader never waits there, and a thread would cost more
    than the read, since it gives up the interpreter's lock at every row.
    """
    if not s.database.is_sqlite:
        return await run_in_threadpool(read)
    s.database.keep_connection()
    return read()


class PublicRoute(APIRoute):
    """Sends what the endpoint returns through our own JSON codec."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        declared = options.get("status_code") or 200
        is_async = inspect.iscoroutinefunction(endpoint)

        @functools.wraps(endpoint)
        async def respond(**arguments: Any) -> Response:
            if is_async:
                result = await endpoint(**arguments)
            else:
                result = await run_in_threadpool(endpoint, **arguments)
            if isinstance(result, Response):
                return result
            status = getattr(arguments.get("call"), "status", None) or declared
            if result is None:
                return Response(status_code=status, headers=NO_STORE)
            return Response(codec.dumps(result), status, NO_STORE, "application/json")

        respond.__signature__ = inspect.signature(endpoint)  # type: ignore[attr-defined]
        del respond.__wrapped__  # FastAPI would follow it, and take this for a blocking function
        super().__init__(path, respond, **options)


class ApiRoute(PublicRoute):
    """Authenticates before the body is read."""

    notes_use = True

    def identify(self, request: Request) -> _Call:
        return self.admit(request, authenticate(request))

    def admit(self, request: Request, call: _Call) -> _Call:
        access.require_scope(call.caller, "read" if request.method in _SAFE else "write")
        if call.caller.token_id and self.notes_use:
            call.s.token_usage.note(call.caller.token_id)
        return call

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        @functools.cache
        def body_model() -> TypeAdapter[Any]:
            annotation: Any = self.body_field and self.body_field.field_info.annotation
            return TypeAdapter(annotation)

        async def guarded(plain: Request) -> Response:
            request = bodies.JsonRequest(plain.scope, plain.receive)
            request.state.call = await read_inline(
                services_of(request), lambda: self.identify(request)
            )
            bodies.check(request.path_params | dict(request.query_params))
            if self.body_field:
                await request.load()
                bodies.refuse_python_names(body_model(), request.document)
            return await handle(request)

        return guarded


class QuietRoute(ApiRoute):
    """Promises to write nothing, not even a token's last use."""

    notes_use = False


class BackendRoute(ApiRoute):
    """OpenTofu's `http` backend can send a token only as a password."""

    def identify(self, request: Request) -> _Call:
        scheme, _, login = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return super().identify(request)
        secret = None
        with suppress(ValueError):
            secret = base64.b64decode(login).decode().partition(":")[2]
        return self.admit(request, call_with_secret(request, secret))


class SessionRoute(ApiRoute):
    def identify(self, request: Request) -> _Call:
        try:
            call = authenticate(request)
        except Unauthenticated as refusal:
            raise Unauthenticated(refusal.message, code="invalid_session") from None
        access.require_session(call.caller)
        return call


class BearerRoute(ApiRoute):
    """For a service that checks a token: nothing ambient counts, and no scope is needed."""

    def identify(self, request: Request) -> _Call:
        with verifying():
            return call_with_secret(request, bearer(request))


@contextmanager
def verifying() -> Iterator[None]:
    try:
        yield
    except TRANSIENT:
        raise Unverifiable("The token cannot be checked just now. Try again shortly.") from None


def refuse_other_parameters(request: Request, *known: str) -> None:
    names = [name for name, _ in request.query_params.multi_items()]
    for name in names:
        if name not in known or names.count(name) > 1:
            message = f"{name[:100]}: is unknown or repeated. This route takes {', '.join(known)}."
            raise Refusal(message, field=name[:100])


def router(tag: str, route_class: type[APIRoute] = ApiRoute) -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        tags=[tag],
        route_class=route_class,
        strict_content_type=False,
        responses={"4XX": {"model": ErrorEnvelope}, "5XX": {"model": ErrorEnvelope}},
    )


async def _call(request: Request) -> _Call:
    call: _Call = request.state.call
    return call


def _window(most: int) -> Callable[..., Coroutine[Any, Any, Window]]:
    async def window(
        limit: Annotated[int, Query(ge=1, description=f"At most {most} are returned.")] = 100,
        cursor: Annotated[str | None, Query(max_length=1024)] = None,
    ) -> Window:
        return Window(min(limit, most), cursor)

    return window


Call = Annotated[_Call, Depends(_call)]
Paged = Annotated[Window, Depends(_window(100))]
LongPaged = Annotated[Window, Depends(_window(500))]
