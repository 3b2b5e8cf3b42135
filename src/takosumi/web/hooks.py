"""The Source webhook. It is a hint: what changed is asked of Git, or of the forge."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.datastructures import Headers

from takosumi.base.settings import MiB
from takosumi.integrations.forges import FORGES
from takosumi.ledger import sources
from takosumi.schemas.common import ErrorEnvelope
from takosumi.schemas.sources import WebhookDelivery
from takosumi.web import bodies, throttle
from takosumi.web.api.parameters import SourceId
from takosumi.web.errors import NO_STORE
from takosumi.web.routing import PublicRoute, bearer, services_of
from takosumi.workflows.source_webhook import receive

routes = APIRouter(
    tags=["hooks"], route_class=PublicRoute, dependencies=[throttle.limit("hooks", throttle.READS)]
)

_LARGEST_BODY = 25 * MiB  # the most that GitHub sends
_LARGEST_PULL_REQUEST = 5 * MiB  # it is held in memory
_FRESH_SECONDS = 300
_FORGES = [forge.webhook for forge in FORGES.values()]
_SIGNATURES = [name for forge in _FORGES for name in forge.signatures]
_TOKENS = [name for forge in _FORGES for name in forge.tokens]
_PULL_REQUEST_EVENTS = {
    name: forge.pull_request_events for forge in _FORGES for name in forge.events
}
# The signed one first. Both standard ones stay the same across retries.
_DELIVERY_IDS = [
    "webhook-id",
    "idempotency-key",
    *(n for forge in _FORGES for n in forge.delivery_ids),
]
_REFUSAL = {"description": "A wrong secret", "content": {"application/json": {"schema": {}}}}


def _matches(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(), expected.encode())


@dataclass(frozen=True)
class _Signed:
    """What a call offers as signatures, and how the right one is made from its body."""

    offered: list[str]
    mac: hmac.HMAC
    spell: Callable[[bytes], str]

    def is_right(self) -> bool:
        return any(_matches(given, self.spell(self.mac.digest())) for given in self.offered)


def _signed(headers: Headers, secret: str) -> _Signed:
    if not secret.startswith("whsec_"):
        offered = [headers[name].removeprefix("sha256=") for name in _SIGNATURES if name in headers]
        return _Signed(offered, hmac.new(secret.encode(), digestmod="sha256"), bytes.hex)
    # GitLab's signing token follows Standard Webhooks, whose libraries need the body in memory.
    id, sent = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    is_fresh = sent.isdecimal() and abs(float(sent) - time.time()) <= _FRESH_SECONDS
    return _Signed(
        headers.get("webhook-signature", "").split() if is_fresh else [],
        hmac.new(b64decode(secret.removeprefix("whsec_")), f"{id}.{sent}.".encode(), "sha256"),
        lambda digest: f"v1,{b64encode(digest).decode()}",
    )


async def _authentic_event(request: Request, secret: str) -> bytes | None:
    """None without the secret. Empty unless it is about a pull request."""
    headers = request.headers
    is_kept = any(headers.get(name) in events for name, events in _PULL_REQUEST_EVENTS.items())
    is_shown = any(
        _matches(given, secret) for given in (bearer(request), *map(headers.get, _TOKENS))
    )
    signed, event = _signed(headers, secret), bytearray()
    if is_kept if is_shown else signed.offered:
        limit = _LARGEST_PULL_REQUEST if is_kept else _LARGEST_BODY
        async for chunk in bodies.chunks(request, limit):
            signed.mac.update(chunk)
            event += chunk if is_kept else b""
    return bytes(event) if is_shown or signed.is_right() else None


@routes.post(
    "/hooks/sources/{sourceId}",
    status_code=202,
    response_model=WebhookDelivery,
    responses={401: _REFUSAL, "4XX": {"model": ErrorEnvelope}},
)
async def source_webhook(request: Request, id: SourceId) -> WebhookDelivery | Response:
    """Takes the hook secret as a bearer token, or as GitHub, GitLab and Gitea send it."""
    s = services_of(request)
    bodies.check(request.path_params)

    def read_secret() -> str | None:
        with s.database.read() as db:
            return sources.hook_secret(db, s.vault, id)

    secret = await run_in_threadpool(read_secret)
    if secret is None or (event := await _authentic_event(request, secret)) is None:
        headers = NO_STORE | {"WWW-Authenticate": "Bearer"}
        return Response(b'{"error":"unauthenticated"}', 401, headers, "application/json")
    delivery_id = next(filter(None, map(request.headers.get, _DELIVERY_IDS)), None)
    return await run_in_threadpool(receive, s, id, delivery_id, event)
