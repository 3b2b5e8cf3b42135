"""The issuer's grants: one sign-in each, with its code and its chain of tokens."""

from datetime import datetime, timedelta
from typing import Any, Final

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import digest, new_id, new_secret, now
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access.oauth import grant_is_valid
from takosumi.ledger.oidc import clients
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.oidc import ClientRow, GrantRow, OAuthTokenRow, TokenUse
from takosumi.schemas.workspaces import Role

ACCESS: Final = "oauth_access"
REFRESH: Final = "refresh_token"
LIFE = {ACCESS: timedelta(minutes=5), REFRESH: timedelta(days=30)}
_PREFIX = {ACCESS: "takat", REFRESH: "takrt"}
_CODE_LIFE = timedelta(minutes=5)


def principal_id(vault: Vault, capsule_id: str | None, account_id: str) -> str:
    """Pairwise for a Capsule, so that two Capsules cannot match their users by it."""
    if capsule_id is None:
        return account_id
    return "psub_" + vault.fingerprint(["pairwise subject", capsule_id, account_id])[-32:]


def create_grant(
    db: Session,
    code: str,
    *,
    client_id: str,
    account_id: str,
    principal_id: str,
    workspace_id: str | None,
    role: Role | None,
    scopes: list[str],
    redirect_uri: str,
    code_challenge: str,
    nonce: str | None,
    authenticated_at: datetime,
) -> GrantRow:
    for table in (OAuthTokenRow, GrantRow):
        # Rows in use are left for later: a sign-in must not wait for another's.
        expired = sa.select(table.id).where(table.expires_at <= now()).limit(100)
        db.delete(table, table.id.in_(expired.with_for_update(skip_locked=True)))
    return db.insert(
        GrantRow,
        id=new_id("grant"),
        code_digest=digest(code.encode()),
        expires_at=now() + _CODE_LIFE,
        client_id=client_id,
        account_id=account_id,
        principal_id=principal_id,
        workspace_id=workspace_id,
        role=role,
        scopes=scopes,
        redirect_uri=redirect_uri,
        code_challenge=code_challenge,
        nonce=nonce,
        authenticated_at=authenticated_at,
    )


def lock_by_code(db: Session, code: str, client_id: str) -> GrantRow | None:
    query = sa.select(GrantRow).filter_by(code_digest=digest(code.encode()), client_id=client_id)
    return db.first(query.with_for_update())


def mark_redeemed(db: Session, grant: GrantRow) -> None:
    db.update(GrantRow, grant.id, redeemed_at=now())


def issue_token(db: Session, grant_id: str, use: TokenUse, scopes: list[str]) -> str:
    secret, expires_at = new_secret(_PREFIX[use]), now() + LIFE[use]
    db.insert(
        OAuthTokenRow,
        id=new_id("oat"),
        grant_id=grant_id,
        use=use,
        secret_digest=digest(secret.encode()),
        scopes=scopes,
        expires_at=expires_at,
    )
    shorter = (GrantRow.id == grant_id) & (GrantRow.expires_at < expires_at)
    db.update_where(GrantRow, shorter, expires_at=expires_at)
    return secret


def find_token(db: Session, secret: str) -> tuple[OAuthTokenRow, GrantRow] | None:
    """Also a spent one. Its grant is locked, so that of two uses at once one comes second."""
    query = sa.select(OAuthTokenRow).filter_by(secret_digest=digest(secret.encode()))
    seen = db.first(query)
    grant = db.find(GrantRow, seen.grant_id, lock=True) if seen else None
    token = db.first(query) if grant else None
    return (token, grant) if token and grant else None


def is_usable(token: OAuthTokenRow) -> bool:
    return token.revoked_at is None and token.expires_at > now()


def revoke_grant(db: Session, grant: GrantRow) -> None:
    if grant.revoked_at is None:
        db.update(GrantRow, grant.id, revoked_at=now())


def revoke_token(db: Session, token: OAuthTokenRow) -> None:
    db.update(OAuthTokenRow, token.id, revoked_at=token.revoked_at or now())


def validate_or_revoke(db: Session, grant: GrantRow) -> bool:
    """Revoked, an invalid grant cannot become valid again."""
    if grant_is_valid(db, grant):
        return True
    revoke_grant(db, grant)
    clients.find_valid(db, grant.client_id)
    return False


def epoch_seconds(moment: datetime) -> int:
    return int(moment.timestamp())


def identity_claims(db: Session, grant: GrantRow, scopes: list[str]) -> dict[str, Any]:
    """What the ID token and UserInfo share."""
    account, claims = db.get(AccountRow, grant.account_id), dict[str, Any](sub=grant.principal_id)
    if "email" in scopes:
        claims |= {"email": account.email, "email_verified": account.email_verified}
    if "profile" in scopes:
        claims["name"] = account.email.partition("@")[0]
    if grant.workspace_id:
        role = access.role_of(db, account.id, grant.workspace_id)
        claims["takosumi"] = {"workspace_id": grant.workspace_id, "role": role}
        if capsule_id := db.get(ClientRow, grant.client_id).capsule_id:
            claims["takosumi"]["capsule_id"] = capsule_id
    return claims


def user_info(db: Session, token: OAuthTokenRow, grant: GrantRow) -> dict[str, Any]:
    claims = identity_claims(db, grant, token.scopes)
    claims |= {"aud": grant.client_id, "scope": " ".join(token.scopes)}
    return claims | ({"workspace_memberships": [grant.workspace_id]} if grant.workspace_id else {})
