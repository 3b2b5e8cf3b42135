"""Requests to the issuer and its answers, which have the RFCs' shapes and not the API's."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Endpoint = Literal["token", "revocation", "introspection", "device_authorization"]


@dataclass(frozen=True)
class Message:
    method: str
    path: str
    headers: Mapping[str, str]  # with keys in any case
    parameters: dict[str, str]
    address: str


@dataclass(frozen=True)
class Answer:
    status: int
    body: dict[str, Any] | str | None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Redirect:
    status: int
    url: str


@dataclass(frozen=True)
class ConsentRequest:
    email: str
    capsule: str
    workspace: str
    role: str
    scopes: list[str]
    parameters: dict[str, str]


def error(status: int, code: str, description: str) -> Answer:
    challenges = {
        "invalid_client": 'Basic realm="Takosumi"',
        "invalid_token": f'Bearer error="{code}"',
    }
    headers = {"WWW-Authenticate": challenges[code]} if code in challenges else {}
    plain = re.sub(r"[^ -\[\]-~]", "?", description).replace('"', "'")  # RFC 6749, 5.2
    return Answer(status, {"error": code, "error_description": plain}, headers)
