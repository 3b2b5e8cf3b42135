"""Sending one notification, from a process of its own.

That bounds its time whatever the receiver does, keeps apprise out of the server's memory and log,
and lets the guard see every connection that apprise makes.
"""

import os
import subprocess
import sys
from typing import Literal

from pydantic import Field

from takosumi.base.network import Guard
from takosumi.schemas import codec
from takosumi.schemas.common import Wire
from takosumi.schemas.notifications import ChannelKind

TIMEOUT_SECONDS = 30
Tone = Literal["info", "warning", "failure"]
_TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR")


class OutgoingMessage(Wire):
    kind: ChannelKind
    url: str = Field(repr=False)
    guard: Guard
    body: str | None = None  # without one, the address is only checked
    title: str = ""
    tone: Tone = "info"
    headers: dict[str, str] = {}


class Outcome(Wire):
    """Its words are ours alone: a receiver's, or a library's, could quote the address."""

    ok: bool = False
    detail: str
    service: str = ""
    refused: bool = False  # by us, so trying again will not help
    status: int | None = None
    retry_after: int = 0


def send(message: OutgoingMessage, seconds: int = TIMEOUT_SECONDS) -> Outcome:
    argv = [sys.executable, "-P", "-m", "takosumi.integrations.notifications.child", str(seconds)]
    # Only a webhook can use a proxy: apprise's guard must see the address that is dialled.
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _TRUST or (message.kind == "webhook" and name.lower().endswith("_proxy"))
    }
    done = subprocess.run(
        argv, input=codec.dumps(message), capture_output=True, env=env, check=False
    )
    if done.returncode:
        return Outcome(detail="There was no answer in time, or one that could not be read.")
    return Outcome.model_validate_json(done.stdout)
