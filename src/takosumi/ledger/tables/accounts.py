from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record

SignInMethod = Literal["link", "invitation", "passkey", "oidc", "device"]


class AccountRow(Record):
    __tablename__ = "accounts"
    noun = "account"

    email: Mapped[str] = mapped_column(unique=True)
    # False if only an inviter has said so: anyone can invite any address, and keep the link.
    email_verified: Mapped[bool] = mapped_column(default=True)
    is_operator: Mapped[bool] = mapped_column()
    disabled_at: Mapped[datetime | None] = mapped_column()
    last_sign_in_at: Mapped[datetime | None] = mapped_column()


class SessionRow(Record):
    __tablename__ = "sessions"
    noun = "session"

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    secret_digest: Mapped[str] = mapped_column(unique=True)
    expires_at: Mapped[datetime] = mapped_column()
    method: Mapped[SignInMethod | None] = mapped_column()
    user_agent: Mapped[str | None] = mapped_column()
    address: Mapped[str | None] = mapped_column()


class TokenRow(Record):
    __tablename__ = "personal_access_tokens"
    __table_args__ = (Index(None, "account_id", "created_at", "id"),)
    noun = "token"

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    secret_digest: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str] = mapped_column()
    prefix: Mapped[str] = mapped_column()
    scopes: Mapped[list[str]] = mapped_column()
    workspace_id: Mapped[str | None] = mapped_column(ForeignKey("workspaces.id"))
    expires_at: Mapped[datetime | None] = mapped_column()
    revoked_at: Mapped[datetime | None] = mapped_column()
    left_with_member: Mapped[bool] = mapped_column(default=False)  # that is why it is revoked
    last_used_at: Mapped[datetime | None] = mapped_column()
