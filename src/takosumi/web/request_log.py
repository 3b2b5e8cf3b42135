"""The one middleware: it gives each request an id, counts it, and logs it."""

import re
from collections.abc import Callable
from time import perf_counter

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bind_contextvars

from takosumi.base.ids import new_id

log = structlog.get_logger()
Count = Callable[[str, str, int, float], None]  # method, route, status and seconds
_READS = {"GET", "HEAD"}
_METHODS = {*_READS, "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_RUN_ID = re.compile(r"run_[0-9a-f]{24}")
_UUID_OR_ULID = re.compile(
    rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-hjkmnp-tv-z]{26}", re.I
)


def _request_id(scope: Scope) -> str:
    headers = dict(scope["headers"])
    given = headers.get(b"x-request-id") or headers.get(b"x-correlation-id")
    return given.decode() if given and _UUID_OR_ULID.fullmatch(given) else new_id("req")


class RequestLog:
    """Paths and queries can hold one-time secrets, so only a route's template leaves here."""

    def __init__(self, app: ASGIApp, count: Count | None, *, logs_reads: bool) -> None:
        self._app, self._count, self._logs_reads = app, count, logs_reads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = perf_counter()
        scope["request_id"] = request_id = _request_id(scope)
        bind_contextvars(request_id=request_id)  # each request is a task, with its own context

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                stamp = b"x-request-id", request_id.encode()
                message["headers"] = [*message.get("headers", ()), stamp]
                self._note(scope, message["status"], perf_counter() - start)
            await send(message)

        return await self._app(scope, receive, answer)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "unmatched")
        if self._count:
            self._count(method, route, status, seconds)
        if status < 400 and method in _READS and not self._logs_reads:
            return
        facts = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        for value in scope.get("path_params", {}).values():
            if _RUN_ID.fullmatch(str(value)):
                facts["run_id"] = value
        if client := scope.get("client"):
            facts["client"] = client[0]
        (log.warning if status >= 500 else log.info)("Request", **facts)
