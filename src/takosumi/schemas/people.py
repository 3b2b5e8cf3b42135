"""Ways to sign in, sessions and invitations."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from takosumi.schemas.common import Closed, Name, Page, Wire
from takosumi.schemas.workspaces import Role


def canonical_email(text: str) -> str:
    text = text.strip().lower()
    if not (re.fullmatch(r"[^@\s]+@[^@\s]+", text) and text.isprintable() and len(text) <= 254):
        raise ValueError("must be an address such as ada@example.com")
    return text


Email = Annotated[str, Field(max_length=254), AfterValidator(canonical_email)]


class AuthProvider(Wire):
    id: str
    enabled: bool
    label: str
    protocol: Literal["oidc", "webauthn"]


class AuthProviderList(Wire):
    providers: list[AuthProvider]


class SignIn(Wire):
    """A session. Its id is not its secret."""

    id: str
    current: bool
    method: str | None = Field(None, description="link, invitation, passkey, oidc or device")
    device: str | None = None
    address: str | None = None
    created_at: datetime
    expires_at: datetime


class SessionList(Wire):
    sessions: list[SignIn]


class Passkey(Wire):
    id: str
    name: str
    created_at: datetime
    last_used_at: datetime | None = None


class PasskeyEnvelope(Wire):
    passkey: Passkey


class PasskeyList(Wire):
    passkeys: list[Passkey]


class PasskeyOptions(Wire):
    public_key: dict[str, Any] = Field(description="WebAuthn's options, in their JSON form.")


class PasskeyAnswer(Wire):
    credential: dict[str, Any] = Field(description="The PublicKeyCredential, in its JSON form.")


class PasskeyCreate(PasskeyAnswer):
    name: Name | None = None


class Identity(Wire):
    id: str
    issuer: str
    subject: str
    email: str | None = None
    created_at: datetime


class IdentityList(Wire):
    identities: list[Identity]


class Invitation(Wire):
    id: str
    workspace_id: str
    email: str
    role: Role
    invited_by: str
    created_at: datetime
    expires_at: datetime


class InvitationCreate(Closed):
    email: Email
    role: Role = "member"


class InvitationCreated(Wire):
    invitation: Invitation
    url: str = Field(description="Shown this once.")


class InvitationList(Wire):
    invitations: list[Invitation]


class Account(Wire):
    id: str
    email: str
    email_verified: bool
    is_operator: bool
    disabled_at: datetime | None = None
    last_sign_in_at: datetime | None = None
    workspaces: list[str] = Field(description="The handles of those that it is a member of.")
    created_at: datetime


class AccountPage(Page):
    accounts: list[Account]


class Disabled(Wire):
    account: Account
    ownerless_workspaces: list[str] = Field(
        description="Their handles. An operator names an owner."
    )
