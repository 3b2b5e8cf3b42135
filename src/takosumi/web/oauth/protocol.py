"""Reading the issuer's messages from HTTP, and sending its answers."""

import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute

from takosumi.base.errors import Refusal
from takosumi.base.retry import TRANSIENT
from takosumi.web import bodies, throttle
from takosumi.web.errors import NO_STORE
from takosumi.workflows.issuer.messages import Answer, Message, error

_FORM_LIMIT = 32 * 1024
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _parameters(encoded: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(encoded.decode(), keep_blank_values=True, errors="strict")
    except ValueError:
        raise Refusal("The parameters are not UTF-8.") from None
    found = dict[str, str]()
    for name, value in pairs:
        shown = f"'{name}'" if re.fullmatch(r"[a-z_]{1,40}", name) else "a parameter"
        if name in found:
            raise Refusal(f"Give {shown} only once.")
        if _CONTROL.search(name + value) or len(value) > 4096:
            raise Refusal(f"The value of {shown} is too long or holds a control character.")
        found[name] = value
    # An empty one counts as left out (RFC 6749, 3.1). But leaving this one out widens the tokens.
    return {name: value for name, value in found.items() if value or name == "workspace_id"}


def _message(request: Request, encoded: bytes) -> Message:
    address = throttle.address_of(request)
    return Message(request.method, request.url.path, request.headers, _parameters(encoded), address)


async def _query(request: Request) -> Message:
    return _message(request, request.scope["query_string"])


async def _form(request: Request) -> Message:
    """The query is not read: a credential in a URL would end up in logs."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/x-www-form-urlencoded":
        raise Refusal("Send a form, as Content-Type: application/x-www-form-urlencoded.")
    return _message(request, b"".join([part async for part in bodies.chunks(request, _FORM_LIMIT)]))


Query = Annotated[Message, Depends(_query)]
Form = Annotated[Message, Depends(_form)]


def send(answer: Answer) -> Response:
    kind = JSONResponse if isinstance(answer.body, dict) else Response
    return kind(answer.body, answer.status, NO_STORE | answer.headers)


class IssuerRoute(APIRoute):
    async def refuse(self, request: Request, status: int, code: str, message: str) -> Response:
        return send(error(status, code, message))

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except throttle.TooMany as refusal:
                response = await self.refuse(request, refusal.status, refusal.code, refusal.message)
                response.headers.update(refusal.headers)
                return response
            except Refusal as refusal:
                code = "invalid_request" if refusal.status == 413 else refusal.code
                return await self.refuse(request, refusal.status, code, refusal.message)
            except TRANSIENT:
                message = "Storage is down. Try again shortly."
                return await self.refuse(request, 503, "temporarily_unavailable", message)

        return answer


class OpenRoute(IssuerRoute):
    """Reads no cookie, so a page of any origin may call it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            response = await handle(request)
            response.headers["Access-Control-Allow-Origin"] = "*"
            return response

        return answer
