"""Requests, answers and errors, below the level of any one route."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Self, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel
from tenacity import retry, retry_if_exception, stop_after_delay, wait_exponential

from takosumi.client import answers
from takosumi.schemas import codec
from takosumi.schemas.common import ErrorEnvelope, Page

M = TypeVar("M", bound=BaseModel)
P = TypeVar("P", bound=Page)


class ApiError(Exception):
    """The server refused, or failed.

    `status` is the HTTP status. `code`, `message`, `request_id` and `details` are the error's.
    """

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        request_id: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message
        self.request_id, self.details = request_id, details or {}

    @property
    def reason(self) -> str:
        """The most exact cause that the server gave, such as `approval_required`."""
        return str(self.details.get("reason", self.code))


class Unreachable(Exception):
    """No answer came. A request that changes something may or may not have been carried out."""


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (
        isinstance(error, ApiError) and error.status in (502, 503, 504)
    )


# For waiting on a Run, which should outlast a restart of the server.
patiently = retry(
    retry=retry_if_exception(_is_passing),
    stop=stop_after_delay(120),
    wait=wait_exponential(0.2, max=3),
    reraise=True,
)


def path(template: str, *ids: str) -> str:
    return template.format(*(quote(id, safe="") for id in ids))


def idempotency(key: str | None) -> dict[str, str]:
    return {"Idempotency-Key": key or str(uuid.uuid4())}


def waiting(seconds: int) -> dict[str, str]:
    return {"Prefer": f"wait={seconds}"} if seconds else {}


def _host(url: str) -> str:
    with suppress(httpx2.InvalidURL, ValueError):
        parts = httpx2.URL(url)
        plain = not (parts.userinfo or parts.query or parts.fragment) and (parts.port or 0) < 2**16
        if parts.scheme in ("http", "https") and parts.host and plain:
            return parts.host
    # It is not quoted: it may hold a password, or be the token.
    raise ValueError("The server's address must be like https://HOST or http://HOST:PORT.")


class Transport:
    def __init__(self, url: str, token: str, *, timeout: float = 300) -> None:
        self.url = url.strip().rstrip("/").removesuffix("/api/v1")
        host, token = _host(self.url), token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("The token holds characters that no token has. Copy it again.")
        self._http = httpx2.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}".strip()},
            timeout=httpx2.Timeout(timeout, connect=10),
            # A proxy cannot reach this machine's loopback.
            verify=httpx2.create_ssl_context(),
            trust_env=host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        """Closes its connections to the server."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _open(
        self,
        method: str,
        route: str,
        body: BaseModel | dict[str, Any] | IO[bytes] | None = None,
        headers: dict[str, str] | None = None,
        **query: Any,
    ) -> Iterator[httpx2.Response]:
        try:
            with self._http.stream(
                method,
                route,
                content=codec.dumps(body) if isinstance(body, BaseModel | dict) else body,
                headers={"Content-Type": "application/json"} | (headers or {}),
                params={key: value for key, value in query.items() if value is not None},
            ) as response:
                if not response.is_success:
                    raise self._error(response)
                yield response
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or "it timed out"
            raise Unreachable(f"Cannot reach {self.url}: {cause}") from error

    def _error(self, response: httpx2.Response) -> ApiError:
        try:
            error = ErrorEnvelope.model_validate(codec.loads(response.read())).error
        except ValueError:
            return self._foreign(response)
        return ApiError(
            response.status_code, error.code, error.message, error.request_id, error.details
        )

    def _foreign(self, response: httpx2.Response) -> ApiError:
        message = f"{self.url} answered {response.status_code}, and not as a Takosumi server does."
        if response.has_redirect_location:  # never followed: the token would go along
            message = f"{self.url} redirects to {response.headers['Location']}."
        return ApiError(response.status_code, "unexpected_answer", f"{message} Check the address.")

    def _newer(self, response: httpx2.Response, place: str) -> ApiError:
        message = f"This client cannot read `{place}` in the answer of {self.url}."
        advice = "If the server is newer, upgrade the client."
        return ApiError(response.status_code, "unexpected_answer", f"{message} {advice}")

    def _call(
        self,
        model: type[M],
        method: str,
        route: str,
        body: BaseModel | dict[str, Any] | IO[bytes] | None = None,
        headers: dict[str, str] | None = None,
        **query: Any,
    ) -> M:
        with self._open(method, route, body, headers, **query) as response:
            try:
                return answers.read(model, codec.loads(response.read()))
            except ValueError as error:
                # Every answer of a Takosumi server has that header.
                if isinstance(error, answers.Unreadable) and "X-Request-Id" in response.headers:
                    raise self._newer(response, error.place) from error
                raise self._foreign(response) from error

    def _do(self, method: str, route: str) -> None:
        with self._open(method, route):
            pass

    def _pages(self, model: type[P], route: str, **query: Any) -> Iterator[P]:
        page = self._call(model, "GET", route, **query)
        yield page
        while page.next_cursor:
            page = self._call(model, "GET", route, cursor=page.next_cursor, **query)
            yield page
