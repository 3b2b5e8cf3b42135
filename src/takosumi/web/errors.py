"""Every failure leaves in the spec's envelope, and none repeats a value that was sent."""

from collections.abc import Mapping
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path

from takosumi.base.errors import Conflict, Failure, Refusal
from takosumi.base.retry import TRANSIENT, safe_summary
from takosumi.schemas import codec
from takosumi.schemas.common import Error, ErrorEnvelope
from takosumi.schemas.problems import describe

log = structlog.get_logger()
NO_STORE = {"Cache-Control": "no-store", "Pragma": "no-cache"}


def _answer(status: int, error: Error, headers: Mapping[str, str] | None = None) -> Response:
    all_headers = NO_STORE | dict(headers or {})
    if status == 401:
        all_headers["WWW-Authenticate"] = f'Bearer error="{error.code}"'
    body = codec.dumps(ErrorEnvelope(error=error))
    return Response(body, status, all_headers, media_type="application/json")


def _field_problem(problem: Any) -> tuple[str, str]:
    field = ".".join(str(part)[:100] for part in problem["loc"][1:]) or "body"
    wording = {
        "missing": "is required",
        "extra_forbidden": "is not a known field",
        "model_attributes_type": "must be a JSON object",
    }
    return field, wording.get(problem["type"], describe(problem))


def refusal_of(error: RequestValidationError, kind: type[Refusal] = Refusal) -> Refusal:
    problems = list(map(_field_problem, error.errors()[:10]))
    return kind("; ".join(f"{field}: {what}" for field, what in problems), field=problems[0][0])


def _allowed_methods(request: Request) -> str:
    methods = {
        method
        for route in iter_route_contexts(request.app.routes)
        if "absent" not in (getattr(route, "tags", None) or ())
        and compile_path(route.path or "/")[0].match(request.url.path)
        for method in route.methods or ()
    }
    return ", ".join(sorted(methods))


async def _handle(request: Request, error: Exception) -> Response:
    request_id, headers = request.scope["request_id"], dict[str, str]()
    details: dict[str, Any] | None = None
    if isinstance(error, Failure):
        error = Conflict(str(error), reason=error.code)
    if isinstance(error, RequestValidationError):
        error = refusal_of(error)
    if isinstance(error, Refusal):
        status, code, message, details = error.status, error.code, error.message, error.details
        headers = getattr(error, "headers", {})
    elif isinstance(error, HTTPException) and error.status_code == 405:
        headers = {"Allow": _allowed_methods(request)}
        status, code, message = 405, "method_not_allowed", f"This route takes {headers['Allow']}."
    elif isinstance(error, HTTPException) and error.status_code == 404:
        status, code, message = 404, "not_found", "There is no such route. See /openapi.json."
    elif isinstance(error, HTTPException | ClientDisconnect):
        status, code, message = 400, "invalid_request", "The request could not be read."
    elif isinstance(error, TRANSIENT):
        log.warning("Storage is unavailable", error=safe_summary(error))
        status, code, headers = 503, "feature_unavailable", {"Retry-After": "2"}
        message = "The server's database, storage or disk is unavailable. Try again shortly."
    else:
        log.error("A request failed", error=safe_summary(error))
        status, code = 500, "internal_error"
        message = "The server failed. Give this request's id to its operator."
    body = Error(code=code, message=message, request_id=request_id, details=details or None)
    return _answer(status, body, headers)


def install(app: FastAPI) -> None:
    expected = (Refusal, Failure, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*expected, *TRANSIENT, Exception):
        app.add_exception_handler(kind, _handle)
