"""JSON that keeps every digit: OpenTofu's numbers do not fit a float."""

from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

import msgspec
from pydantic import BaseModel


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat("T", "milliseconds")[:-6] + "Z"


@cache
def _layout(model: type[BaseModel]) -> list[tuple[str, str, bool]]:
    fields = model.model_fields.items()
    return [(name, field.alias or name, field.is_required()) for name, field in fields]


def _fields(model: BaseModel) -> dict[str, Any]:
    """An optional field that is None is left out. A required one is sent as null."""
    values = model.__dict__
    fields = {
        key: timestamp(value) if isinstance(value, datetime) else value
        for name, key, required in _layout(type(model))
        if (value := values[name]) is not None or required
    }
    added = model.__pydantic_extra__  # by a newer server, to an answer that a client sends back
    return fields | added if added else fields


_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_fields)
_canonical = msgspec.json.Encoder(decimal_format="number", enc_hook=_fields, order="sorted")


def loads(text: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON."""
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    except (msgspec.MsgspecError, InvalidOperation) as error:
        raise ValueError(str(error)) from None


def dumps(value: Any) -> bytes:
    return _encoder.encode(value)


def canonical(value: Any) -> bytes:
    """The same bytes for equal values, for digests."""
    return _canonical.encode(value)


def pretty(value: Any) -> str:
    return msgspec.json.format(dumps(value)).decode()
