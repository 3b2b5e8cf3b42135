"""The code and refresh grants. `request.user` is a ResourceOwner at authorize, then a grant."""

from typing import Any

from authlib.oauth2.rfc6749 import (
    AccessDeniedError,
    AuthorizationCodeGrant,
    InvalidRequestError,
    RefreshTokenGrant,
    UnauthorizedClientError,
)
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oidc.core import OpenIDCode, OpenIDToken, UserInfo

from takosumi.base.errors import Conflict, Unverifiable
from takosumi.ledger import access, oidc
from takosumi.ledger.oidc import keys
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.oidc import GrantRow
from takosumi.schemas.workspaces import Role
from takosumi.workflows.interfaces import consumers
from takosumi.workflows.issuer.models import AUTH_METHODS, Client, Code, ResourceOwner, Token
from takosumi.workflows.issuer.server import Server


def _tokens(server: Server, grant: GrantRow, scope: str | None) -> dict[str, Any]:
    """A refresh may narrow its access token. The refresh token keeps all that was granted."""
    scopes = list(dict.fromkeys((scope or "").split())) or grant.scopes
    answer = {
        "access_token": oidc.issue_token(server.db, grant.id, oidc.ACCESS, scopes),
        "token_type": "Bearer",
        "expires_in": oidc.LIFE[oidc.ACCESS].seconds,
        "scope": " ".join(scopes),
    }
    if "offline_access" in grant.scopes:
        answer["refresh_token"] = oidc.issue_token(server.db, grant.id, oidc.REFRESH, grant.scopes)
    return answer


class CodeGrant(AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: Server

    def query_authorization_client(self) -> Client:
        if not self.request.payload.client_id:
            raise InvalidRequestError("Missing 'client_id' in request.")
        if client := self.server.query_client(self.request.payload.client_id):
            return client
        raise UnauthorizedClientError(
            "This client is unknown or revoked. A Capsule's exists once its plan is applied."
        )

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        parameters = self.request.payload.data
        workspace_id = parameters.get("workspace_id")
        if workspace_id is not None and (not workspace_id.strip() or len(workspace_id) > 256):
            raise InvalidRequestError("'workspace_id' must be 1 to 256 characters, or left out.")
        if parameters.get("response_mode", "query") != "query":
            raise InvalidRequestError("The only 'response_mode' is 'query'.")

    def verified_workspace(self) -> tuple[str | None, Role | None]:
        """The Workspace that the tokens are bound to, and the person's live role in it."""
        db, asked = self.server.db, self.request.payload.data.get("workspace_id")
        capsule = db.find(CapsuleRow, self.request.client.capsule_id)
        workspace_id = capsule.workspace_id if capsule else asked
        if workspace_id is None:
            return None, None
        role = access.role_of(db, self.request.user.account_id, workspace_id)
        if role is None or asked not in (None, workspace_id):
            raise AccessDeniedError(
                "You are not a member of this Workspace, or the app belongs to another. "
                "Ask an owner of the app's Workspace to add you.",
                status_code=403,
            )
        return workspace_id, role

    def save_authorization_code(self, code: str, request: Any) -> None:
        db, client, person = self.server.db, request.client, request.user
        workspace_id, role = self.verified_workspace()
        if client.capsule_id:
            try:
                consumers.grant(
                    db, self.server.s, client.capsule_id, person.principal_id, person.account_id
                )
            except Conflict as unmet:
                # Not an OAuth error, which would commit the Bindings made so far.
                raise Unverifiable(unmet.message, code="temporarily_unavailable") from None
        oidc.create_grant(
            db,
            code,
            client_id=client.id,
            account_id=person.account_id,
            principal_id=person.principal_id,
            workspace_id=workspace_id,
            role=role,
            scopes=request.scope.split(),
            redirect_uri=request.payload.redirect_uri,
            code_challenge=request.payload.data["code_challenge"],
            nonce=request.payload.data.get("nonce"),
            authenticated_at=person.signed_in_at,
        )

    def query_authorization_code(self, code: str, client: Client) -> Code | None:
        grant = oidc.lock_by_code(self.server.db, code, client.id)
        fresh = (
            grant and grant.redeemed_at is None and oidc.validate_or_revoke(self.server.db, grant)
        )
        return Code(grant) if grant and fresh else None

    def revoke_authorization_code_tokens(self, code: str, client: Client) -> None:
        if grant := oidc.lock_by_code(self.server.db, code, client.id):
            oidc.revoke_grant(self.server.db, grant)

    def delete_authorization_code(self, authorization_code: Code) -> None:
        oidc.mark_redeemed(self.server.db, authorization_code.grant)

    def authenticate_user(self, authorization_code: Code) -> GrantRow:
        return authorization_code.grant

    def generate_token(self, user: Any = None, scope: str | None = None, *_: Any, **__: Any) -> Any:
        return _tokens(self.server, user, scope)


class RefreshGrant(RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: Server

    def authenticate_refresh_token(self, refresh_token: str) -> Token | None:
        found = oidc.find_token(self.server.db, refresh_token)
        if found and found[0].use == oidc.REFRESH and oidc.is_usable(found[0]):
            return Token(*found) if oidc.validate_or_revoke(self.server.db, found[1]) else None
        return None

    def revoke_refresh_token_tokens(self, refresh_token: str, client: Client) -> None:
        """Two parties hold a token that comes twice, and we cannot tell which is the thief."""
        found = oidc.find_token(self.server.db, refresh_token)
        if found and found[0].use == oidc.REFRESH and found[1].client_id == client.id:
            oidc.revoke_grant(self.server.db, found[1])

    def revoke_old_credential(self, refresh_token: Token) -> None:
        oidc.revoke_token(self.server.db, refresh_token.row)

    def authenticate_user(self, refresh_token: Token) -> GrantRow:
        return refresh_token.grant

    def generate_token(self, user: Any = None, scope: str | None = None, *_: Any, **__: Any) -> Any:
        return _tokens(self.server, user, scope)


class Pkce(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: Any) -> bool:
        return True


class IdToken(OpenIDToken):
    DEFAULT_EXPIRES_IN = oidc.LIFE[oidc.ACCESS].seconds
    server: Server

    def get_client_algorithm(self, client: Client) -> str:
        return keys.ALGORITHM

    def get_client_claims(self, client: Client) -> dict[str, Any]:
        return {"iss": self.server.s.public_url}

    def get_compatible_claims(self, request: Any) -> dict[str, Any]:
        """After a refresh too, `auth_time` is when the person signed in."""
        signed_in = oidc.epoch_seconds(request.user.authenticated_at)
        return super().get_compatible_claims(request) | {"auth_time": signed_in}

    def generate_user_info(self, user: Any, scope: str, claims: dict[str, Any] | None) -> UserInfo:
        return UserInfo(oidc.identity_claims(self.server.db, user, scope.split()))


class OpenId(IdToken, OpenIDCode):
    def exists_nonce(self, nonce: str, request: Any) -> bool:
        """The client checks its own nonce. A person who reloads the page sends it twice."""
        return False

    def generate_user_info(self, user: Any, scope: str, claims: dict[str, Any] | None) -> UserInfo:
        if isinstance(user, ResourceOwner):  # to be compared with an `id_token_hint`
            return UserInfo(sub=user.principal_id)
        return super().generate_user_info(user, scope, claims)
