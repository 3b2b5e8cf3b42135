"""The issuer's endpoints: Authlib's parts, put together for one request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from authlib.oauth2.rfc9207 import IssuerParameter

from takosumi.ledger.oidc import keys
from takosumi.ledger.tables.oidc import Jwk
from takosumi.workflows.issuer import authorization, device, grants, introspection
from takosumi.workflows.issuer.messages import Answer, ConsentRequest, Endpoint, Message, Redirect
from takosumi.workflows.issuer.server import Server
from takosumi.workflows.services import Services

_ENDPOINTS: list[Any] = [
    introspection.Introspection,
    introspection.Revocation,
    device.DeviceAuthorization,
]


class _IssuerParameter(IssuerParameter):
    def __init__(self, url: str) -> None:
        self._url = url

    def get_issuer(self) -> str:
        return self._url


@contextmanager
def _transaction(s: Services) -> Iterator[Server]:
    """An OAuth error is an answer and commits, so that a replay's revocation is kept."""
    with s.database.write() as db:
        server = Server(db, s)
        server.register_grant(grants.CodeGrant, [grants.Pkce(), grants.OpenId()])
        server.register_grant(grants.RefreshGrant, [grants.IdToken()])
        server.register_grant(device.DeviceGrant)
        server.register_extension(_IssuerParameter(s.public_url))
        for endpoint in _ENDPOINTS:
            server.register_endpoint(endpoint)
        yield server


def authorize(
    s: Services, message: Message, session_secret: str | None, allowed: bool | None = None
) -> Answer | Redirect | ConsentRequest:
    with _transaction(s) as server:
        return authorization.authorize(server, message, session_secret, allowed)


def handle(s: Services, endpoint: Endpoint, message: Message) -> Answer:
    with _transaction(s) as server:
        answer: Answer = (
            server.create_token_response(message)
            if endpoint == "token"
            else server.create_endpoint_response(endpoint, message)
        )
        return answer


def jwks(s: Services) -> list[Jwk]:
    with s.database.write() as db:  # the first call makes the keys
        return keys.published(db, s.vault)
