"""Passkeys. They are discoverable, so signing in asks for no address and reveals none.

`webauthn` is imported late: it takes a third of a second, which every start would pay.
"""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound, Refusal
from takosumi.base.ids import new_id, now
from takosumi.base.network import is_loopback
from takosumi.ledger import access, activity
from takosumi.ledger.access import Caller
from takosumi.ledger.accounts import tickets
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.signin import PasskeyRow, TicketKind
from takosumi.schemas.people import Passkey

_LIFE = timedelta(minutes=5)
_MILLISECONDS = int(_LIFE.total_seconds() * 1000)


def supported_at(public_url: str) -> bool:
    """Browsers offer passkeys only to a host name, over https or on localhost."""
    host = urlsplit(public_url).hostname or ""
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return False
    return public_url.startswith("https:") or is_loopback(host)


def _relying_party(public_url: str) -> str:
    if not supported_at(public_url):
        raise Conflict(
            "Passkeys need https and a host name, or localhost. "
            "An operator can set TAKOSUMI_PUBLIC_URL to such an address."
        )
    return urlsplit(public_url).hostname or ""


@contextmanager
def _verifying() -> Iterator[None]:
    from webauthn.helpers.exceptions import WebAuthnException

    try:
        yield
    except (WebAuthnException, ValueError, TypeError, LookupError, AttributeError):
        # The library lets some malformed answers through as plain errors.
        raise Refusal("The passkey's answer could not be verified. Try again.") from None


def _redeem_challenge(
    db: Session, kind: TicketKind, client_data: bytes, account_id: str | None
) -> bytes:
    from webauthn.helpers import parse_client_data_json

    challenge = parse_client_data_json(client_data).challenge
    ticket = tickets.redeem(db, kind, challenge.decode())
    if ticket is None or ticket.account_id != account_id:
        raise Refusal("The request for a passkey has expired or was already used. Try again.")
    return challenge


def _owned(db: Session, caller: Caller) -> list[PasskeyRow]:
    access.require_session(caller)
    query = sa.select(PasskeyRow).filter_by(account_id=caller.account_id)
    return db.all(query.order_by(PasskeyRow.id))


def registration_options(db: Session, caller: Caller, public_url: str) -> dict[str, Any]:
    import webauthn
    from webauthn.helpers import options_to_json_dict, structs

    owned = _owned(db, caller)
    options = webauthn.generate_registration_options(
        rp_id=_relying_party(public_url),
        rp_name="Takosumi",
        user_id=caller.account_id.encode(),
        user_name=db.get(AccountRow, caller.account_id).email,
        challenge=tickets.issue(db, "register", _LIFE, caller.account_id).encode(),
        timeout=_MILLISECONDS,
        exclude_credentials=[structs.PublicKeyCredentialDescriptor(p.credential_id) for p in owned],
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.REQUIRED,
            user_verification=structs.UserVerificationRequirement.REQUIRED,
        ),
    )
    return options_to_json_dict(options)


def register(
    db: Session, caller: Caller, public_url: str, credential: dict[str, Any], name: str
) -> Passkey:
    import webauthn
    from webauthn.helpers import parse_registration_credential_json

    access.require_session(caller)
    with _verifying():
        answer = parse_registration_credential_json(credential)
        client_data = answer.response.client_data_json
        verified = webauthn.verify_registration_response(
            credential=answer,
            expected_challenge=_redeem_challenge(db, "register", client_data, caller.account_id),
            expected_rp_id=_relying_party(public_url),
            expected_origin=public_url,
            require_user_verification=True,
        )
    passkey = db.insert_new(
        PasskeyRow,
        id=new_id("key"),
        account_id=caller.account_id,
        name=name,
        credential_id=verified.credential_id,
        public_key=verified.credential_public_key,
        sign_count=verified.sign_count,
    )
    if passkey is None:
        raise Conflict("This passkey is already registered.")
    activity.record_for_account(
        db, caller.account_id, "passkey.added", caller.account_id, name=name
    )
    return Passkey.of(passkey)


def authentication_options(db: Session, public_url: str) -> dict[str, Any]:
    import webauthn
    from webauthn.helpers import options_to_json_dict, structs

    options = webauthn.generate_authentication_options(
        rp_id=_relying_party(public_url),
        challenge=tickets.issue(db, "authenticate", _LIFE).encode(),
        timeout=_MILLISECONDS,
        user_verification=structs.UserVerificationRequirement.REQUIRED,
    )
    return options_to_json_dict(options)


def authenticate(db: Session, public_url: str, credential: dict[str, Any]) -> str:
    """The id of the account that the passkey belongs to."""
    import webauthn
    from webauthn.helpers import parse_authentication_credential_json

    with _verifying():
        answer = parse_authentication_credential_json(credential)
        challenge = _redeem_challenge(db, "authenticate", answer.response.client_data_json, None)
        query = sa.select(PasskeyRow).filter_by(credential_id=answer.raw_id)
        passkey = db.first(query.with_for_update())
        if passkey is None or answer.response.user_handle != passkey.account_id.encode():
            raise Refusal("This passkey is not registered here. Sign in another way.")
        verified = webauthn.verify_authentication_response(
            credential=answer,
            expected_challenge=challenge,
            expected_rp_id=_relying_party(public_url),
            expected_origin=public_url,
            credential_public_key=passkey.public_key,
            credential_current_sign_count=passkey.sign_count,
            require_user_verification=True,
        )
    db.update(PasskeyRow, passkey.id, sign_count=verified.new_sign_count, last_used_at=now())
    return passkey.account_id


def list_passkeys(db: Session, caller: Caller) -> list[Passkey]:
    return list(map(Passkey.of, _owned(db, caller)))


def remove(db: Session, caller: Caller, passkey_id: str) -> None:
    access.require_session(caller)
    mine = PasskeyRow.account_id == caller.account_id
    if not db.delete(PasskeyRow, mine, PasskeyRow.id == passkey_id):
        raise NotFound("You have no such passkey. It may have been removed already.")
    activity.record_for_account(db, caller.account_id, "passkey.removed", caller.account_id)
