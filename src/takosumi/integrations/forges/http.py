"""Calling a forge's JSON API. Nothing is retried here: an error says whether and when to."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from takosumi.base.fetch import Answer, send
from takosumi.base.network import Guard
from takosumi.base.settings import MiB
from takosumi.schemas import codec

T = TypeVar("T")
_MOST_PAGES = 200
_LONGEST_PAUSE = 3600
# A forge may still be adding a comment after we, or its proxy, have stopped waiting.
_SETTLING = 60
_ADVICE = {
    401: "The token was rejected. Choose another Connection.",
    403: "The token may not do this. Give it the scopes that the manual lists.",
    404: "It is not there, or the token cannot see it.",
}


class ForgeError(Exception):
    """Its text never quotes the answer, in which a forge may repeat the token."""

    def __init__(
        self,
        message: str,
        *,
        is_transient: bool = False,
        answer: Answer | None = None,
        pause: float = 0,
    ) -> None:
        super().__init__(message)
        self.pause = (_pause(answer) if answer else None) or pause
        self.is_transient = is_transient or self.pause > 0
        self.status = answer.status if answer and not self.is_transient else None
        self.body = answer.body if answer else b""


def _pause(answer: Answer) -> float | None:
    """The seconds for which a rate limit wants to be left alone."""
    headers = answer.headers
    if answer.status not in (403, 429, 503):
        return None
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return min(max(float(seconds), 1), _LONGEST_PAUSE)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return min(max(float(reset) - time.time(), 0) + 1, _LONGEST_PAUSE)
    # GitHub's secondary limit may come without any header.
    return 60 if answer.status == 429 or b"rate limit" in answer.body.lower() else None


@dataclass(frozen=True)
class Api:
    url: str
    guard: Guard
    token: str = field(repr=False)

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Answer:
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": "Takosumi",
        }
        if not (self.token.isascii() and self.token.isprintable()):
            raise ForgeError("The token holds a character that no token has. Replace it.")
        url = self.url + path
        content = body and codec.dumps({k: v for k, v in body.items() if v is not None})
        settling = _SETTLING if method == "POST" else 0
        try:
            answer = send(
                self.guard,
                method,
                url,
                limit=32 * MiB,
                seconds=20,
                headers=headers,
                content=content or None,
            )
        except OSError as error:
            message = f"The forge did not answer: {error}"
            raise ForgeError(message, is_transient=True, pause=settling) from None
        if answer.status < 300:
            return answer
        advice = "It has moved." if answer.status < 400 else _ADVICE.get(answer.status, "")
        advice = advice if _pause(answer) is None else "Its rate limit is reached."
        message = f"{method} {url} answered {answer.status}. {advice}".rstrip()
        pause = settling if answer.status == 504 else 0
        raise ForgeError(message, is_transient=answer.status >= 500, answer=answer, pause=pause)

    def read(
        self, shape: type[T], path: str, method: str = "GET", body: dict[str, Any] | None = None
    ) -> T:
        return self._parse(shape, path, self.call(method, path, body))

    def pages(self, shape: type[list[T]], path: str, query: str = "") -> Iterator[T]:
        """By number. The address in a Link header is not called, so the token stays here."""
        for page in range(1, _MOST_PAGES + 1):
            answer = self.call("GET", f"{path}?{query}per_page=100&page={page}")
            yield from self._parse(shape, path, answer)
            headers = answer.headers
            if 'rel="next"' not in headers.get("link", "") and not headers.get("x-next-page"):
                return
        raise ForgeError(f"{self.url}{path} has more than {_MOST_PAGES} pages.")

    def _parse(self, shape: type[T], path: str, answer: Answer) -> T:
        try:
            return TypeAdapter(shape).validate_json(answer.body)
        except ValidationError:  # it may be cut short, or not filled in yet
            message = f"{self.url}{path} did not answer as this kind of forge does."
            raise ForgeError(message, is_transient=True) from None
