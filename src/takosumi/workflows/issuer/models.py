"""Our rows and requests, in the shapes that Authlib asks for."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from authlib.oauth2.rfc6749 import (
    AuthorizationCodeMixin,
    ClientMixin,
    OAuth2Payload,
    OAuth2Request,
    TokenMixin,
)
from authlib.oauth2.rfc8628 import DEVICE_CODE_GRANT_TYPE

from takosumi.base.ids import digest
from takosumi.ledger import oidc
from takosumi.ledger.oidc import clients
from takosumi.ledger.tables.oidc import ClientRow, GrantRow, OAuthTokenRow
from takosumi.workflows.issuer.messages import Message

AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]


class _Payload(OAuth2Payload):
    def __init__(self, parameters: dict[str, str]) -> None:
        self._parameters = parameters

    @property
    def data(self) -> Mapping[str, Any]:
        return self._parameters

    @property
    def datalist(self) -> Mapping[str, list[Any]]:
        return {name: [value] for name, value in self._parameters.items()}


class Request(OAuth2Request):
    def __init__(self, message: Message, issuer_url: str) -> None:
        super().__init__(message.method, issuer_url + message.path, headers=message.headers)
        self.payload, self.address = _Payload(message.parameters), message.address

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


@dataclass
class Client(ClientMixin):
    id: str
    scopes: list[str] = field(default_factory=list)
    redirect_uris: list[str] = field(default_factory=list)
    secret_digest: str | None = None
    capsule_id: str | None = None

    @classmethod
    def of(cls, row: ClientRow) -> "Client":
        return cls(row.id, row.scopes, row.redirect_uris, row.secret_digest, row.capsule_id)

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> None:
        return None

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return redirect_uri in self.redirect_uris

    def get_allowed_scope(self, scope: str | None) -> str | None:
        """None refuses. A scope is never dropped silently."""
        wanted = dict.fromkeys((scope or "").split())
        return " ".join(wanted) if wanted.keys() <= set(self.scopes) else None

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(digest(client_secret.encode()), self.secret_digest or "")

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (self.secret_digest is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return (grant_type == DEVICE_CODE_GRANT_TYPE) == (self.id == clients.CLI)


@dataclass(frozen=True)
class ResourceOwner:
    account_id: str
    principal_id: str  # as the client that asks knows them
    signed_in_at: datetime


@dataclass
class Code(AuthorizationCodeMixin):
    grant: GrantRow
    code_challenge_method = "S256"

    @property
    def code_challenge(self) -> str:
        return self.grant.code_challenge

    def get_redirect_uri(self) -> str:
        return self.grant.redirect_uri

    def get_scope(self) -> str:
        return " ".join(self.grant.scopes)

    def get_nonce(self) -> str | None:
        return self.grant.nonce

    def get_auth_time(self) -> int:
        return oidc.epoch_seconds(self.grant.authenticated_at)

    def get_acr(self) -> None:
        return None

    def get_amr(self) -> None:
        return None


@dataclass
class Token(TokenMixin):
    row: OAuthTokenRow
    grant: GrantRow

    def check_client(self, client: Client) -> bool:
        return client.id == self.grant.client_id

    def get_scope(self) -> str:
        return " ".join(self.row.scopes)
