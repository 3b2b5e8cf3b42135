from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record
from takosumi.ledger.tables.workspaces import Owned
from takosumi.schemas.common import Wire
from takosumi.schemas.workspaces import Role

TicketKind = Literal["link", "register", "authenticate", "upstream"]


class TicketFacts(Wire):
    is_own: bool | None = None  # a link that the account made for itself, and no operator
    provider: str | None = None
    back: str | None = None  # the path to return to, sealed


class TicketRow(Record):
    __tablename__ = "tickets"
    noun = "ticket"

    kind: Mapped[TicketKind] = mapped_column()
    secret_digest: Mapped[str] = mapped_column(unique=True)
    account_id: Mapped[str | None] = mapped_column(ForeignKey("accounts.id"))
    facts: Mapped[TicketFacts] = mapped_column()
    expires_at: Mapped[datetime] = mapped_column(index=True)


class PasskeyRow(Record):
    __tablename__ = "passkeys"
    noun = "passkey"

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    name: Mapped[str] = mapped_column()
    credential_id: Mapped[bytes] = mapped_column(unique=True)
    public_key: Mapped[bytes] = mapped_column()
    sign_count: Mapped[int] = mapped_column()
    last_used_at: Mapped[datetime | None] = mapped_column()


class IdentityRow(Record):
    """A person at an upstream provider."""

    __tablename__ = "identities"
    __table_args__ = (UniqueConstraint("issuer", "subject"),)
    noun = "identity"

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), index=True)
    issuer: Mapped[str] = mapped_column()
    subject: Mapped[str] = mapped_column()
    email: Mapped[str | None] = mapped_column()  # only for display


class InvitationRow(Owned):
    __tablename__ = "invitations"
    __table_args__ = (UniqueConstraint("workspace_id", "email"),)
    noun = "invitation"

    email: Mapped[str] = mapped_column()
    role: Mapped[Role] = mapped_column()
    invited_by: Mapped[str] = mapped_column(ForeignKey("accounts.id"))
    vouched: Mapped[bool] = mapped_column()  # by an operator, whose word verifies an address
    secret_digest: Mapped[str] = mapped_column(unique=True)
    expires_at: Mapped[datetime] = mapped_column()


class FormAnswerRow(Record):
    """What a form was last answered with, for a second click on its button."""

    __tablename__ = "form_answers"
    noun = "answer"

    request_digest: Mapped[str] = mapped_column()
    sealed: Mapped[bytes | None] = mapped_column()  # None while the first click is at work
    expires_at: Mapped[datetime] = mapped_column(index=True)
