"""The issuer's records. Of a code, a token or a client secret only the digest is kept."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record
from takosumi.schemas.workspaces import Role

Algorithm = Literal["ES256", "RS256"]
Jwk = dict[str, str | list[str]]
TokenUse = Literal["oauth_access", "refresh_token"]


class SigningKeyRow(Record):
    __tablename__ = "oidc_signing_keys"
    __table_args__ = (UniqueConstraint("algorithm", "number"),)
    noun = "signing key"

    algorithm: Mapped[Algorithm] = mapped_column()
    number: Mapped[int] = mapped_column()
    public_key: Mapped[Jwk] = mapped_column()
    sealed_private_key: Mapped[bytes] = mapped_column()
    retired_at: Mapped[datetime | None] = mapped_column()
    # When the last token that it signed for a Run expires.
    needed_until: Mapped[datetime | None] = mapped_column()


class ClientRow(Record):
    """An operator's static client, or a Capsule's."""

    __tablename__ = "oidc_clients"
    noun = "client"

    redirect_uris: Mapped[list[str]] = mapped_column()
    scopes: Mapped[list[str]] = mapped_column()
    secret_digest: Mapped[str | None] = mapped_column()  # None for a public client
    capsule_id: Mapped[str | None] = mapped_column(ForeignKey("capsules.id"), index=True)
    run_id: Mapped[str | None] = mapped_column()  # the apply that last registered it
    manifest_digest: Mapped[str | None] = mapped_column()
    revoked_at: Mapped[datetime | None] = mapped_column()


class GrantRow(Record):
    """One sign-in of a person to a client: its code, and the chain of tokens that came of it."""

    __tablename__ = "oidc_grants"
    noun = "grant"

    client_id: Mapped[str] = mapped_column(ForeignKey("oidc_clients.id"), index=True)
    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    principal_id: Mapped[str] = mapped_column()
    workspace_id: Mapped[str | None] = mapped_column(ForeignKey("workspaces.id"))
    # As verified at sign-in; what a token may do follows the live role.
    role: Mapped[Role | None] = mapped_column()
    scopes: Mapped[list[str]] = mapped_column()
    redirect_uri: Mapped[str] = mapped_column()
    code_digest: Mapped[str] = mapped_column(unique=True)
    code_challenge: Mapped[str] = mapped_column()
    nonce: Mapped[str | None] = mapped_column()
    authenticated_at: Mapped[datetime] = mapped_column()
    redeemed_at: Mapped[datetime | None] = mapped_column()
    expires_at: Mapped[datetime] = mapped_column(index=True)  # with its code or its last token
    revoked_at: Mapped[datetime | None] = mapped_column()


class OAuthTokenRow(Record):
    __tablename__ = "oidc_tokens"
    noun = "token"

    grant_id: Mapped[str] = mapped_column(
        ForeignKey("oidc_grants.id", ondelete="CASCADE"), index=True
    )
    use: Mapped[TokenUse] = mapped_column()
    secret_digest: Mapped[str] = mapped_column(unique=True)
    scopes: Mapped[list[str]] = mapped_column()
    expires_at: Mapped[datetime] = mapped_column(index=True)
    # A spent refresh token is kept, to notice its replay.
    revoked_at: Mapped[datetime | None] = mapped_column()


class DeviceRow(Record):
    """A `takosumi login` that waits for a person's answer."""

    __tablename__ = "device_logins"
    noun = "device login"

    device_code_digest: Mapped[str] = mapped_column(unique=True)
    user_code_digest: Mapped[str] = mapped_column(unique=True)
    address: Mapped[str] = mapped_column()  # where it was asked from
    expires_at: Mapped[datetime] = mapped_column(index=True)
    polled_at: Mapped[datetime | None] = mapped_column()
    account_id: Mapped[str | None] = mapped_column(ForeignKey("accounts.id"))
    approved: Mapped[bool | None] = mapped_column()
