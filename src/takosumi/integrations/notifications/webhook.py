"""Webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import re
import time

import httpx2

from takosumi.base import fetch
from takosumi.base.errors import Invalid
from takosumi.base.network import Guard
from takosumi.integrations.notifications import Outcome, OutgoingMessage, outcomes


def signed_headers(secrets: list[str], id: str, body: str) -> dict[str, str]:
    timestamp = str(int(time.time()))
    keys = [base64.b64decode(secret.removeprefix("whsec_")) for secret in secrets]
    digests = [hmac.digest(key, f"{id}.{timestamp}.{body}".encode(), "sha256") for key in keys]
    return {
        "Content-Type": "application/json",
        "User-Agent": "Takosumi",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(one).decode()}" for one in digests),
    }


def check(guard: Guard, url: str) -> None:
    """What can be told without a DNS look-up."""
    malformed = Invalid("A webhook's address must be like https://HOST/PATH.")
    try:
        target = httpx2.URL(url)
        host, port = target.host, target.port or (80 if target.scheme == "http" else 443)
    except (httpx2.InvalidURL, ValueError):
        raise malformed from None
    is_host = re.fullmatch(rb"[\w.:-]+", target.raw_host)  # httpx would percent-encode the rest
    if target.scheme not in ("http", "https") or not is_host or " " in url or not 0 < port < 2**16:
        raise malformed
    guard.check_name(host, port)
    if target.scheme == "http":
        outcomes.require_encryption(guard, host, port)


def send(message: OutgoingMessage) -> Outcome:
    check(message.guard, message.url)
    try:
        answer = fetch.send(
            message.guard,
            "POST",
            message.url,
            limit=0,
            seconds=20,
            headers=message.headers,
            content=(message.body or "").encode(),
        )
    except OSError as error:
        return outcomes.failure(error, "The host has no address, or did not answer.")
    return outcomes.of_response(answer.status, answer.headers.get("retry-after", ""))
