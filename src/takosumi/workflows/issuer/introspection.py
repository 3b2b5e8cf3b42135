"""Asking what a token stands for, and ending it: UserInfo, introspection and revocation."""

from contextlib import suppress
from functools import partial
from typing import Any

from authlib.oauth2.rfc6749 import InvalidRequestError, OAuth2Response
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7662 import IntrospectionEndpoint

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, Unauthenticated
from takosumi.ledger import access, accounts, oidc
from takosumi.ledger.access.oauth import grant_is_live
from takosumi.ledger.interfaces import tokens as interface_tokens
from takosumi.workflows.issuer.models import AUTH_METHODS, Client
from takosumi.workflows.issuer.server import Server
from takosumi.workflows.services import Services


def _personal(db: Session, secret: str) -> dict[str, Any] | None:
    with suppress(Unauthenticated, Forbidden):
        caller = accounts.authenticate(db, secret)
        bound = caller.workspace_id
        if caller.token_id and (not bound or access.role_of(db, caller.account_id, bound)):
            claims: dict[str, Any] = {"sub": caller.account_id}
            claims["scope"] = " ".join(caller.scopes or ())
            if caller.expires_at:  # a service may keep the answer until then
                claims["exp"] = oidc.epoch_seconds(caller.expires_at)
            # Without it, a service would take a token for one Workspace as good for all.
            return claims | ({"takosumi": {"workspace_id": bound}} if bound else {})
    return None


def _of_interface(db: Session, s: Services, secret: str) -> dict[str, Any] | None:
    return interface_tokens.claims(db, secret, partial(oidc.principal_id, s.vault))


def user_info(s: Services, secret: str) -> dict[str, Any]:
    """Takes no write lock, unless there is an invalid grant to revoke."""
    with s.database.read() as db:
        found = oidc.find_token(db, secret)
        if found is None:
            if claims := _of_interface(db, s, secret) or _personal(db, secret):
                return {name: claims[name] for name in claims if name not in ("client_id", "exp")}
        elif grant_is_live(db, found[1].id):
            if found[0].use == oidc.ACCESS and oidc.is_usable(found[0]):
                return oidc.user_info(db, *found)
            found = None
    if found and not found[1].revoked_at:
        with s.database.write() as db:
            oidc.validate_or_revoke(db, found[1])
    raise Unauthenticated("The token is missing, unknown, expired or revoked.")


def _presented(request: Any) -> str:
    if not request.form.get("token"):
        raise InvalidRequestError("Missing 'token' in request.")
    return str(request.form["token"])


class Introspection(IntrospectionEndpoint):
    CLIENT_AUTH_METHODS = ["client_secret_basic", "client_secret_post"]
    server: Server

    def authenticate_token(self, request: Any, client: Client) -> dict[str, Any] | None:
        db, secret = self.server.db, _presented(request)
        if found := oidc.find_token(db, secret):
            token, grant = found
            if not (
                grant.client_id == client.id
                and oidc.is_usable(token)
                and oidc.validate_or_revoke(db, grant)
            ):
                return None
            times = {
                "iat": oidc.epoch_seconds(token.created_at),
                "exp": oidc.epoch_seconds(token.expires_at),
            }
            claims = oidc.user_info(db, token, grant)
            return claims | times | {"client_id": client.id, "token_use": token.use}
        if offered := _of_interface(db, self.server.s, secret):
            # A service must say who it is, so that it cannot take another's token for its own.
            return offered if request.form.get("resource") == offered["aud"] else None
        if personal := _personal(db, secret):
            return personal | {"token_use": "personal_access"}
        return None

    def create_introspection_payload(self, token: Any) -> dict[str, Any]:
        return {"active": True, "iss": self.server.s.public_url, **token}


class Revocation(RevocationEndpoint):
    CLIENT_AUTH_METHODS = AUTH_METHODS
    server: Server

    def create_endpoint_response(self, request: Any) -> Any:
        """The answer is the same for any token, another client's too, so it tells nothing."""
        client, db = self.authenticate_endpoint_client(request), self.server.db
        interface_tokens.revoke(db, secret := _presented(request))
        found = oidc.find_token(db, secret)
        if found and found[1].client_id == client.id:
            if found[0].use == oidc.REFRESH:
                oidc.revoke_grant(db, found[1])
            else:
                oidc.revoke_token(db, found[0])
        return OAuth2Response(200)
