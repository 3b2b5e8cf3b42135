"""The authorization endpoint: who is there, what they must still do, and the way back."""

import time
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import urlencode

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import AuthorizationSessionMixin

from takosumi.ledger import accounts, oidc
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.workflows.issuer.grants import CodeGrant
from takosumi.workflows.issuer.messages import Answer, ConsentRequest, Message, Redirect
from takosumi.workflows.issuer.models import ResourceOwner
from takosumi.workflows.issuer.server import Server

# When a fresh sign-in was asked for. Forging it gains nothing: `auth_time` stays true.
_ASKED_AT = "takosumi_asked_at"


@dataclass
class _Visit(AuthorizationSessionMixin):
    person: ResourceOwner | None
    answered: bool

    def get_user(self) -> ResourceOwner | None:
        return self.person

    def get_request_time(self, request: Any) -> float | None:
        asked_at = request.payload.data.get(_ASKED_AT, "")
        return int(asked_at) if asked_at.isdecimal() and len(asked_at) < 12 else None

    def get_interaction_time(self, request: Any, interaction: str) -> float | None:
        signed_in = self.person and interaction == "login"
        return self.person.signed_in_at.timestamp() if self.person and signed_in else None

    def is_interaction_done(self, request: Any, interaction: str) -> bool:
        """A browser holds one account, and only `is_consent_needed` brings up the consent page."""
        return interaction != "login" or super().is_interaction_done(request, interaction)

    def is_consent_needed(self, request: Any) -> bool:
        """A repository's code would act in the person's name. The operator vouches for the rest."""
        writes = "capsules:write" in request.scope.split()
        return bool(request.client.capsule_id and writes and not self.answered)


def _person(server: Server, secret: str | None, client_id: str) -> ResourceOwner | None:
    session = accounts.session_of(server.db, secret or "")
    if session is None:
        return None
    client = server.query_client(client_id)
    capsule_id = client.capsule_id if client else None
    principal_id = oidc.principal_id(server.s.vault, capsule_id, session.account_id)
    return ResourceOwner(session.account_id, principal_id, session.created_at)


def _to_sign_in(message: Message, person: ResourceOwner | None) -> Redirect:
    parameters = message.parameters
    if "max_age" in parameters or "login" in parameters.get("prompt", "").split():
        parameters = parameters | {_ASKED_AT: str(int(time.time()))}
    query = {"return": f"/oauth/authorize?{urlencode(parameters)}"}
    query |= {"prompt": "login"} if person else {}
    return Redirect(302, f"/sign-in?{urlencode(query)}")


def _consent_request(server: Server, grant: CodeGrant, message: Message) -> ConsentRequest:
    db, request = server.db, grant.request
    workspace_id, role = grant.verified_workspace()
    return ConsentRequest(
        email=db.get(AccountRow, request.user.account_id).email,
        capsule=db.get(CapsuleRow, request.client.capsule_id).name,
        workspace=db.get(WorkspaceRow, workspace_id).handle,
        role=role or "",
        scopes=(request.scope or "").split(),
        parameters=message.parameters,
    )


def _refusal(server: Server, grant: CodeGrant) -> Redirect:
    """The one error that goes back to the client: the person has seen where it leads."""
    state = grant.request.payload.state
    answer = {"error": "access_denied", "iss": server.s.public_url} | (
        {"state": state} if state else {}
    )
    uri = grant.request.payload.redirect_uri or ""
    return Redirect(303, f"{uri}{'&' if '?' in uri else '?'}{urlencode(answer)}")


def authorize(
    server: Server, message: Message, secret: str | None, allowed: bool | None = None
) -> Answer | Redirect | ConsentRequest:
    """`allowed` is the person's answer on the consent page."""
    scope = message.parameters.get("scope", "").strip() or "openid"
    complete = replace(message, parameters=message.parameters | {"scope": scope})
    person = _person(server, secret, message.parameters.get("client_id", ""))
    try:
        visit = _Visit(person, answered=allowed is not None)
        grant = cast(CodeGrant, server.get_consent_grant(complete, session=visit))
        if "login" in grant.interactions:
            return _to_sign_in(message, person)
        if "consent" in grant.interactions:
            return _consent_request(server, grant, message)
    except OAuth2Error as error:
        return server.handle_error_response(message, error)
    if allowed is False:
        return _refusal(server, grant)
    answer: Answer = server.create_authorization_response(grant.request, person, grant)
    is_found = answer.status == 303 and message.method == "GET"
    return replace(answer, status=302) if is_found else answer
