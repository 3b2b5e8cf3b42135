"""What the grants and endpoints need of the server that runs them."""

from typing import Any

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import AuthorizationServer, InvalidClientError
from joserfc.jwk import ECKey, KeySet

from takosumi.base.database import Session
from takosumi.ledger.oidc import clients, keys
from takosumi.workflows.issuer import messages
from takosumi.workflows.issuer.models import Client, Request
from takosumi.workflows.services import Services

_ADVICE = {
    "invalid_grant": "It is unknown, expired, used or revoked. Sign in again.",
    "invalid_scope": "A scope is unknown, or is not one that this client may ask for.",
    "invalid_client": "The client is unknown or revoked, or its secret is missing or wrong.",
    "insecure_transport": "The issuer needs HTTPS. Set TAKOSUMI_PUBLIC_URL to an https:// address.",
}


class Server(AuthorizationServer):
    """Lives for one request, inside its transaction."""

    defer_anonymous_errors = False  # errors are never redirected, so none need wait for a sign-in

    def __init__(self, db: Session, s: Services) -> None:
        super().__init__(clients.SCOPES)
        self.db, self.s = db, s

    def query_client(self, client_id: str) -> Client | None:
        if client_id == clients.CLI:
            return Client(clients.CLI)
        row = clients.find_valid(self.db, client_id) if client_id.isprintable() else None
        return Client.of(row) if row else None

    def resolve_signing_key(self, alg: str) -> ECKey:
        return keys.signing_key(self.db, self.s.vault)

    def resolve_jwks(self) -> KeySet:
        """Without the keys of Runs' tokens, which must not pass for an `id_token_hint`."""
        published = keys.published(self.db, self.s.vault)
        return KeySet([ECKey.import_key(key) for key in published if key["alg"] == keys.ALGORITHM])

    def save_token(self, token: dict[str, Any], request: Any) -> None:
        """A token is stored as it is made."""

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""

    def create_oauth2_request(self, request: messages.Message | Request) -> Request:
        return request if isinstance(request, Request) else Request(request, self.s.public_url)

    def handle_response(
        self, status: int | None, body: dict[str, Any] | str | None, headers: list[tuple[str, str]]
    ) -> messages.Answer:
        return messages.Answer(status or 200, body, {} if isinstance(body, dict) else dict(headers))

    def handle_error_response(self, request: Any, error: OAuth2Error) -> messages.Answer:
        """Never a redirect, so the issuer cannot be used to send people elsewhere."""
        code, status = error.error or "invalid_request", error.status_code
        if isinstance(error, InvalidClientError):
            status = 401
        general = code in ("invalid_client", "invalid_scope", "insecure_transport")
        description = _ADVICE[code] if general else error.description or _ADVICE.get(code, code)
        return messages.error(status, code, description)
