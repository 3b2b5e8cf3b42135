"""Saying what happened without repeating the address, or anything that the receiver said."""

import smtplib
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from takosumi.base.errors import Invalid
from takosumi.base.network import BlockedAddress, Guard
from takosumi.integrations.notifications import Outcome

_CAUSES: dict[type[BaseException], str] = {
    ssl.SSLCertVerificationError: "The receiver's certificate is not trusted.",
    ssl.SSLError: "No TLS connection could be made.",
    socket.gaierror: "The host's name has no address.",
    TimeoutError: "There was no answer in time.",
    ConnectionRefusedError: "The connection was refused.",
    smtplib.SMTPAuthenticationError: "The mail server refused the user or the password.",
    smtplib.SMTPNotSupportedError: "The mail server does not offer STARTTLS or signing in.",
    smtplib.SMTPRecipientsRefused: "The mail server refused the recipients.",
    smtplib.SMTPSenderRefused: "The mail server refused the sender.",
}


def refusal(error: Invalid) -> Outcome:
    detail = f"The host {error.why}" if isinstance(error, BlockedAddress) else error.message
    return Outcome(detail=detail, refused=True)


def require_encryption(guard: Guard, host: str, port: int | None) -> None:
    if not guard.trusts(host, port):
        raise Invalid(
            "The address is not encrypted. Use its form with TLS, such as https:// or mailtos://, "
            "or ask an operator to add the host to TAKOSUMI_GIT_ALLOWED_HOSTS."
        )


def failure(error: BaseException | None, otherwise: str) -> Outcome:
    while error:
        if found := [text for kind, text in _CAUSES.items() if isinstance(error, kind)]:
            return Outcome(detail=found[0])
        error = error.__cause__ or error.__context__
    return Outcome(detail=otherwise)


def _seconds(retry_after: str) -> int:
    with suppress(ValueError, TypeError, OverflowError):
        if retry_after.isdecimal():
            return min(int(retry_after), 2**31)
        return int((parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return 0


def of_response(status: int, retry_after: str) -> Outcome:
    advice = " Redirects are not followed." * (300 <= status < 400)
    return Outcome(
        ok=200 <= status < 300,
        detail=f"The receiver answered {status}.{advice}",
        status=status,
        retry_after=_seconds(retry_after),
    )
