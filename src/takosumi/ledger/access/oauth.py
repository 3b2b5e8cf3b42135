"""Whether a client and a sign-in to it still stand. It is asked again at every use."""

from datetime import datetime

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.ledger.access import Caller, OAuthGrant, role_of
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow, OAuthTokenRow
from takosumi.ledger.tables.runs import RunRow


def _config_in_force(db: Session, client: ClientRow, capsule: CapsuleRow) -> ConfigRow:
    """A Capsule points to a new InstallConfig once it is planned, but runs the applied one."""
    registered, applied = db.get(RunRow, client.run_id), db.find(RunRow, capsule.applied_run_id)
    runs = [run for run in (registered, applied) if run and run.apply_started_at]
    newest = max(runs, key=lambda run: run.apply_started_at or run.created_at)
    return db.get(ConfigRow, newest.install_config_id)


def client_is_valid(db: Session, client: ClientRow) -> bool:
    if client.revoked_at or client.capsule_id is None:
        return not client.revoked_at
    capsule = db.get(CapsuleRow, client.capsule_id)
    if capsule.status in ("destroyed", "disabled"):
        return False
    asked = _config_in_force(db, client, capsule).settings.oidc_client
    return bool(
        asked and (asked.client_id, asked.manifest_digest) == (client.id, client.manifest_digest)
    )


def grant_is_valid(db: Session, grant: GrantRow) -> bool:
    if grant.revoked_at or grant.expires_at <= now():
        return False
    client = db.get(ClientRow, grant.client_id)
    return (
        client_is_valid(db, client)
        and not db.get(AccountRow, grant.account_id).disabled_at
        and set(grant.scopes) <= set(client.scopes)
        and not (grant.workspace_id and role_of(db, grant.account_id, grant.workspace_id) is None)
    )


def grant_is_live(db: Session, grant_id: str) -> bool:
    grant = db.find(GrantRow, grant_id)
    return grant is not None and grant_is_valid(db, grant)


def end_grants(db: Session, *where: sa.ColumnElement[bool]) -> None:
    """For a change that can be undone: undoing it must not bring the sign-ins back."""
    db.update_where(GrantRow, sa.and_(GrantRow.revoked_at.is_(None), *where), revoked_at=now())


def app_caller(db: Session, grant: GrantRow, scopes: tuple[str, ...], until: datetime) -> Caller:
    """An app never has an operator's standing, whoever signed in to it."""
    client = db.get(ClientRow, grant.client_id)
    return Caller(
        grant.account_id,
        scopes=scopes,
        workspace_id=grant.workspace_id,
        expires_at=until,
        oauth=OAuthGrant(grant.id, grant.principal_id, client.id, client.capsule_id),
    )


def caller_of(db: Session, token_id: str) -> Caller | None:
    token = db.find(OAuthTokenRow, token_id)
    grant = db.find(GrantRow, token.grant_id) if token else None
    if not (token and grant and grant_is_valid(db, grant)):
        return None
    reads = ("read",) if "capsules:read" in token.scopes else ()
    scopes = ("read", "write") if "capsules:write" in token.scopes else reads
    return app_caller(db, grant, scopes, token.expires_at)
