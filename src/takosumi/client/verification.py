"""For an app that offers an Interface: checking the token that a call comes with."""

from dataclasses import dataclass

import httpx2
from pydantic import BaseModel

from takosumi.client.transport import ApiError, Transport, Unreachable


class InvalidToken(Exception):
    """The call must be refused, with 401."""


@dataclass(frozen=True)
class InterfaceCaller:
    """Who calls. The Capsule is None for a static client."""

    person_id: str
    role: str
    workspace_id: str
    capsule_id: str | None
    capsule_name: str | None


class _Facts(BaseModel):
    person_id: str
    role: str
    workspace_id: str
    caller_capsule_id: str | None = None
    caller_capsule_name: str | None = None


class _UserInfo(Transport):
    def caller(self, resource: str, permission: str) -> InterfaceCaller:
        try:
            response = self._http.get(f"{self.url}/oauth/userinfo")
        except httpx2.RequestError as error:
            raise Unreachable(f"Cannot reach {self.url}: {error or 'it timed out'}") from error
        if response.status_code == 401:
            raise InvalidToken("The token is unknown, expired or revoked.")
        try:
            claims = dict(response.json())
            if not response.is_success:
                raise ApiError(response.status_code, claims["error"], claims["error_description"])
            # UserInfo also answers for access tokens, and for those of any other Interface.
            given = claims.get("token_use"), claims.get("aud"), claims["scope"]
            if given != ("interface_oauth", resource, permission):
                raise InvalidToken(f'The token does not give "{permission}" at {resource}.')
            facts = _Facts.model_validate(claims["takosumi"])
        except (ValueError, TypeError, KeyError):
            raise self._foreign(response) from None
        return InterfaceCaller(
            facts.person_id,
            facts.role,
            facts.workspace_id,
            facts.caller_capsule_id,
            facts.caller_capsule_name,
        )


def verify_interface_token(
    issuer: str, token: str, *, resource: str, permission: str, timeout: float = 10
) -> InterfaceCaller:
    """Who calls with this token, if it gives `permission` at `resource`, the app's own URL.

    Raises InvalidToken if it does not, and Unreachable or ApiError if Takosumi cannot say.
    Ask for each call, so that a revocation counts at once.
    """
    if not (0 < len(token) <= 4096 and token.isascii() and token.isprintable()):
        raise InvalidToken("That is not a token.")
    with _UserInfo(issuer, token, timeout=timeout) as takosumi:
        return takosumi.caller(resource, permission)
