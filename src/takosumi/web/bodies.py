"""Reading request bodies within limits, with every digit of their numbers."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ByteSize, TypeAdapter, ValidationError

from takosumi.base import files
from takosumi.base.errors import Refusal, TooLarge, UnsupportedMediaType

JSON_LIMIT = 1024 * 1024
_DEEPEST = 64
_MOST_DIGITS = 400
_OUT_OF_RANGE = Decimal("Infinity")


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    refusal = TooLarge(f"The body is larger than {ByteSize(limit).human_readable()}.")
    declared, size = request.headers.get("content-length", ""), 0
    if declared.isdigit() and int(declared) > limit:
        raise refusal
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit:
            raise refusal
        yield chunk


@asynccontextmanager
async def spooled(request: Request, scratch: Path, limit: int) -> AsyncIterator[Path]:
    with files.scratch(scratch) as folder:
        with (folder / "upload").open("wb") as file:
            async for chunk in chunks(request, limit):
                file.write(chunk)
        yield folder / "upload"


def _number(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return _OUT_OF_RANGE
    return number if max(len(text), abs(number.adjusted())) <= _MOST_DIGITS else _OUT_OF_RANGE


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= _MOST_DIGITS else _OUT_OF_RANGE


def loads(text: bytes | str) -> Any:
    """Follow it with `check`, which refuses the numbers that are out of range."""
    return json.loads(text, parse_float=_number, parse_int=_integer, parse_constant=Decimal)


def check(value: Any, path: tuple[str, ...] = ()) -> None:
    """Refuses what JSON allows but a database, a command line or OpenTofu cannot take."""
    problem = None
    if len(path) > _DEEPEST:
        problem = f"is nested more than {_DEEPEST} deep"
    elif isinstance(value, Decimal) and not value.is_finite():
        problem = f"must be a number of at most {_MOST_DIGITS} digits"
    elif isinstance(value, str) and (
        "\0" in value or value.encode(errors="replace").decode() != value
    ):
        problem = "must not contain a NUL or half a surrogate pair"
    if problem:
        field = ".".join(path[:8]).encode(errors="replace").decode().replace("\0", "?")[:200]
        raise Refusal(f"{field or 'body'}: {problem}", field=field or "body")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check(key, (*path, str(key)))
            check(item, (*path, str(key)))


def refuse_python_names(model: TypeAdapter[Any], document: Any) -> None:
    """Models also take their fields' Python names, which a closed body must not."""
    try:
        model.validate_python(document, by_alias=True, by_name=False)
    except ValidationError as error:
        unknown = [item for item in error.errors() if item["type"] == "extra_forbidden"]
        # Any other problem is reported by the validation that follows.
        if unknown := [item for item in unknown if "_" in str(item["loc"][-1])]:
            raise RequestValidationError(
                [{**i, "loc": ("body", *i["loc"])} for i in unknown]
            ) from None


class JsonRequest(Request):
    """Hands FastAPI a body that is already read and checked."""

    raw: bytes = b""
    document: Any = None

    async def load(self) -> None:
        self.raw = b"".join([chunk async for chunk in chunks(self, JSON_LIMIT)])
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not self.raw:
            return
        if media_type not in ("", "application/json"):
            raise UnsupportedMediaType("Send the body as Content-Type: application/json.")
        try:
            self.document = loads(self.raw)
        except RecursionError:
            raise Refusal(f"body: is nested more than {_DEEPEST} deep", field="body") from None
        except ValueError as error:
            where = f": {error}" if isinstance(error, json.JSONDecodeError) else " in UTF-8"
            raise Refusal(f"The body is not JSON{where}.", code="invalid_json") from None
        if not isinstance(self.document, dict):
            raise Refusal("body: must be a JSON object", field="body")
        check(self.document)

    async def body(self) -> bytes:
        return self.raw

    async def json(self) -> Any:
        return self.document
