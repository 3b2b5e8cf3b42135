"""Who may ask for a sign-in: the operator's static clients, and Capsules."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid, NotFound
from takosumi.base.ids import digest, new_secret, now
from takosumi.base.network import is_loopback
from takosumi.ledger import activity
from takosumi.ledger.access.oauth import client_is_valid, end_grants
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.capsules import OidcClient

IDENTITY_SCOPES = ("openid", "profile", "email", "offline_access")
SCOPES = (*IDENTITY_SCOPES, "capsules:read", "capsules:write")
CLI = "takosumi-cli"


def _change(db: Session, old: ClientRow, redirect_uris: list[str], scopes: list[str]) -> None:
    """Ends the sign-ins that hold a scope which the client loses."""
    db.update(ClientRow, old.id, redirect_uris=redirect_uris, scopes=scopes)
    held = sa.type_coerce(GrantRow.scopes, sa.Text)
    for scope in set(old.scopes) - set(scopes):
        end_grants(db, GrantRow.client_id == old.id, held.contains(f'"{scope}"', autoescape=True))


def _revoke(db: Session, client: ClientRow) -> None:
    db.update(ClientRow, client.id, revoked_at=now())
    if capsule := db.find(CapsuleRow, client.capsule_id):
        activity.record(db, None, "capsule.oidc_client_revoked", capsule, clientId=client.id)


def find_valid(db: Session, client_id: str) -> ClientRow | None:
    """One that is no longer valid is revoked."""
    client = db.find(ClientRow, client_id)
    if client and not client.revoked_at and not client_is_valid(db, client):
        # Again under the lock: an apply may just have registered it anew.
        client = db.get(ClientRow, client_id, lock=True)
        if not client.revoked_at and not client_is_valid(db, client):
            _revoke(db, client)
            return None
    return client if client and not client.revoked_at else None


def register(db: Session, run: RunRow, capsule: CapsuleRow, asked: OidcClient) -> None:
    """For the transaction that claims `run`. People who are signed in stay so."""
    old = db.find(ClientRow, asked.client_id, lock=True)
    if old and old.capsule_id != capsule.id:
        raise Conflict(
            f"The client id {old.id} is taken by another client. Install the Capsule again.",
            reason="oidc_client_taken",
        )
    was_valid, uris = old is not None and client_is_valid(db, old), [asked.redirect_uri]
    if old is None:
        db.insert(
            ClientRow,
            id=asked.client_id,
            capsule_id=capsule.id,
            redirect_uris=uris,
            scopes=asked.scopes,
            manifest_digest=asked.manifest_digest,
            run_id=run.id,
        )
    else:
        if not was_valid:
            end_grants(db, GrantRow.client_id == old.id)
        _change(db, old, uris, asked.scopes)
        db.update(
            ClientRow, old.id, manifest_digest=asked.manifest_digest, run_id=run.id, revoked_at=None
        )
    if not (old and was_valid and (old.redirect_uris, old.scopes) == (uris, asked.scopes)):
        facts = {"clientId": asked.client_id, "scopes": asked.scopes}
        activity.record(
            db, run.applied_by, "capsule.oidc_client_registered", capsule, run.id, **facts
        )


def _is_redirect_uri(uri: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(uri)
        host = parts.hostname or ""
        safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
        plain = re.fullmatch(r"[!-~]{1,2048}", uri) and not re.search(r"[#*\\]", uri)
        return bool(safe and plain and host and "@" not in parts.netloc and parts.port != 0)
    return False


def _checked(redirect_uris: list[str], scopes: list[str]) -> tuple[list[str], list[str]]:
    if not all(map(_is_redirect_uri, redirect_uris)):
        raise Invalid(
            "A redirect URI must be a whole https:// address (http:// only on loopback), "
            "without a user name, a wildcard or a fragment."
        )
    wanted = [word for scope in scopes for word in scope.replace(",", " ").split()]
    if unknown := set(wanted) - set(SCOPES):
        raise Invalid(f'There is no scope "{min(unknown)}". Choose from {", ".join(SCOPES)}.')
    allowed = [scope for scope in SCOPES if scope in ("openid", *(wanted or IDENTITY_SCOPES))]
    return list(dict.fromkeys(redirect_uris)), allowed


def add_static(
    db: Session, client_id: str, redirect_uris: list[str], scopes: list[str], *, public: bool
) -> str | None:
    """Returns the secret of a confidential client."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", client_id):
        raise Invalid("A client id is up to 64 letters, digits, dots, dashes and underscores.")
    if client_id.startswith(("tsub_", "psub_")):
        raise Invalid("A client id must not look like a person's id. Choose another.")
    if public and not redirect_uris:
        raise Invalid("A public client can only sign people in. Give it a --redirect-uri.")
    uris, scopes = _checked(redirect_uris, scopes)
    if (
        client_id == CLI
        or db.insert_new(ClientRow, id=client_id, redirect_uris=uris, scopes=scopes) is None
    ):
        raise Conflict(f'There is a client "{client_id}" already. Choose another id.')
    activity.record_for_account(db, None, "operator.client_added", None, client=client_id)
    return None if public else _give_secret(db, client_id)


def _give_secret(db: Session, client_id: str) -> str:
    secret = new_secret("takcs")
    db.update(ClientRow, client_id, secret_digest=digest(secret.encode()))
    return secret


def _static(db: Session, client_id: str) -> ClientRow:
    client = db.find(ClientRow, client_id, lock=True)
    if client is None:
        raise NotFound(f'There is no client "{client_id}". See `takosumi admin client list`.')
    if client.capsule_id:
        raise Conflict(f"This client belongs to Capsule {client.capsule_id}. Change its manifest.")
    return client


def change_static(db: Session, client_id: str, redirect_uris: list[str], scopes: list[str]) -> None:
    """A list that is left empty stays as it is."""
    old = _static(db, client_id)
    _change(db, old, *_checked(redirect_uris or old.redirect_uris, scopes or old.scopes))
    facts = {
        "client": client_id,
        "redirectUris": " ".join(redirect_uris),
        "scopes": " ".join(scopes),
    }
    activity.record_for_account(db, None, "operator.client_changed", None, **facts)


def replace_secret(db: Session, client_id: str) -> str:
    if _static(db, client_id).secret_digest is None:
        raise Conflict(f'"{client_id}" is a public client, which has no secret.')
    activity.record_for_account(db, None, "operator.client_secret_replaced", None, client=client_id)
    return _give_secret(db, client_id)


def remove_static(db: Session, client_id: str) -> None:
    client = _static(db, client_id)
    db.delete(GrantRow, GrantRow.client_id == client.id)
    db.delete(ClientRow, ClientRow.id == client.id)
    activity.record_for_account(db, None, "operator.client_removed", None, client=client_id)


def list_clients(db: Session) -> list[ClientRow]:
    rows = db.all(sa.select(ClientRow).order_by(ClientRow.created_at, ClientRow.id))
    return [client for client in rows if client_is_valid(db, client)]
