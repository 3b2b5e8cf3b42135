"""Tokens for calling an Interface. They last a minute, and less if anything behind them changes."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, NotFound, PreconditionFailed
from takosumi.base.ids import digest, new_secret, now
from takosumi.ledger import access, activity, interfaces
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.access.oauth import app_caller, grant_is_live
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow, InterfaceTokenRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow
from takosumi.ledger.tables.workspaces import MemberRow
from takosumi.schemas.interfaces import InterfaceToken
from takosumi.schemas.profiles import why_no_tokens
from takosumi.schemas.selection import full_name

_LIFE = 60


def _member(db: Session, account_id: str, workspace_id: str) -> MemberRow | None:
    return db.first(
        sa.select(MemberRow).filter_by(
            account_id=account_id, workspace_id=workspace_id, status="active"
        )
    )


def mint(db: Session, caller: Caller, id: str, permission: str) -> InterfaceToken:
    workspace_id = access.load(db, caller, Action.READ, InterfaceRow, id).workspace_id
    interfaces.lock(db, workspace_id)
    interface, member = db.get(InterfaceRow, id), _member(db, caller.account_id, workspace_id)
    if caller.oauth is None or member is None:
        raise Forbidden("Only an app's OAuth access token can ask for an Interface token.")
    interfaces.require_runtime_rules(caller, permission)
    held = interfaces.live_bindings(
        db, BindingRow.interface_id == id, interfaces.held_by(caller.oauth.principal_id)
    )
    binding = next(
        (b for b in held if permission in b.permissions and b.delivery.type == "oauth2"), None
    )
    if binding and binding.conditions[0].reason == "OAuthResourceUnauthorized":
        raise PreconditionFailed("The Interface's owner has not shown that it controls its host.")
    # Format 1 may hold a Ready Binding that the Interface's profile does not allow.
    if binding is None or binding.phase != "Ready" or why_no_tokens(interface.spec):
        raise NotFound(f'Interface {id} has no Ready oauth2 Binding that gives you "{permission}".')
    secret = new_secret("taksrv")
    db.delete(
        InterfaceTokenRow,
        InterfaceTokenRow.binding_id == binding.id,
        InterfaceTokenRow.expires_at <= now(),
    )
    token = db.insert(
        InterfaceTokenRow,
        id=digest(secret.encode()),
        binding_id=binding.id,
        permission=permission,
        account_id=caller.account_id,
        member_changed_at=member.updated_at,
        grant_id=caller.oauth.id,
        client_id=caller.oauth.client_id,
        scopes=list(caller.scopes or ()),
        expires_at=now() + timedelta(seconds=_LIFE),
    )
    facts: dict[str, Any] = {"interfaceId": id, "permission": permission}
    activity.record(db, caller.account_id, "interface_token.issued", binding, **facts)
    return InterfaceToken(
        access_token=secret,
        expires_in=_LIFE,
        expires_at=token.expires_at,
        scope=permission,
        resource=interface.resource_uri,
    )


def _live(db: Session, secret: str) -> tuple[InterfaceTokenRow, BindingRow, InterfaceRow] | None:
    """A change to the Binding or its Interface has deleted the token's row."""
    token = db.find(InterfaceTokenRow, digest(secret.encode()))
    if token is None or token.expires_at <= now():
        return None
    binding = db.get(BindingRow, token.binding_id)
    member = _member(db, token.account_id, binding.workspace_id)
    if member is None or member.updated_at != token.member_changed_at:
        return None
    if not grant_is_live(db, token.grant_id):
        return None
    return token, binding, db.get(InterfaceRow, binding.interface_id)


def claims(db: Session, secret: str, pairwise: Callable[[str, str], str]) -> dict[str, Any] | None:
    """`pairwise` gives the id by which a Capsule, or an Interface without one, knows an account."""
    if (found := _live(db, secret)) is None:
        return None
    token, binding, interface = found
    owner = {"capsule_id": interface.owner_id} if interface.owner_kind == "Capsule" else {}
    app = db.find(CapsuleRow, db.get(ClientRow, token.client_id).capsule_id)
    caller = {"caller_capsule_id": app.id, "caller_capsule_name": full_name(app)} if app else {}
    # Not the Binding's subject, by which all the apps that one caller calls could match people.
    person = pairwise(owner.get("capsule_id", interface.id), token.account_id)
    return {
        "sub": person,
        "aud": interface.resource_uri,
        "scope": token.permission,
        "token_use": "interface_oauth",
        "client_id": token.client_id,
        "exp": int(token.expires_at.timestamp()),
        "takosumi": owner
        | caller
        | {
            "person_id": person,
            "role": access.role_of(db, token.account_id, interface.workspace_id),
            "workspace_id": interface.workspace_id,
            "interface_id": interface.id,
            "interface_binding_id": binding.id,
            "interface_resolved_revision": interface.resolved_revision,
        },
    }


def authenticate(db: Session, secret: str, audience: str | None, permission: str) -> Caller | None:
    """For an Interface that this server itself offers. It may do no more than its sign-in could."""
    if (found := _live(db, secret)) is None:
        return None
    token, _, interface = found
    if (interface.resource_uri, token.permission) != (audience, permission):
        return None
    return app_caller(db, db.get(GrantRow, token.grant_id), tuple(token.scopes), token.expires_at)


def revoke(db: Session, secret: str) -> None:
    db.delete(InterfaceTokenRow, InterfaceTokenRow.id == digest(secret.encode()))
