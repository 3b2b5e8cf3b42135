"""Reading the answer of a server that may be newer than this client.

The models are closed, since the server checks requests with them. So a model that refuses an answer
is built field by field instead. What is new is kept, so that it survives being sent back.
"""

from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from takosumi.schemas.common import Wire

M = TypeVar("M", bound=BaseModel)
_Place = tuple[str | int, ...]
_adapter = cache(TypeAdapter[Any])


class Unreadable(ValueError):
    """A field is missing, or of another type."""

    def __init__(self, place: _Place) -> None:
        self.place = ".".join(map(str, place))


class UnknownVariant(Wire):
    """A member of a union that this client does not know. Its attributes are its JSON keys."""

    model_config = ConfigDict(extra="allow")


def read(model: type[M], document: Any, place: _Place = ()) -> M:
    with suppress(ValidationError):
        return model.model_validate(document, extra="forbid")
    if not isinstance(document, dict):
        raise Unreadable(place)
    added, values = dict(document), {}
    for name, field in model.model_fields.items():
        if (key := field.alias or name) in added:
            values[name] = _value(field.annotation, added.pop(key), (*place, key))
        elif field.is_required():
            raise Unreadable((*place, key))
    answer = model.model_construct(**values)
    answer.__pydantic_extra__ = added or None
    return answer


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _value(kind: Any, value: Any, place: _Place) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if _is_model(kind):
        return read(kind, value, place)
    if origin is Annotated:  # its limits are the server's to enforce, and to raise
        return _value(inner[0], value, place)
    if origin is Literal:
        return _value(type(inner[0]), value, place)
    if origin in (Union, UnionType):
        return _variant(inner, value, place)
    if origin is list and isinstance(value, list):
        return [_value(inner[0], item, (*place, n)) for n, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _value(inner[1], item, (*place, key)) for key, item in value.items()}
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError:
        raise Unreadable(place) from None


def _variant(members: tuple[Any, ...], value: Any, place: _Place) -> Any:
    if value is None and NoneType in members:
        return None
    kinds = [kind for kind in members if kind is not NoneType]
    if len(kinds) > 1 and all(map(_is_model, kinds)) and isinstance(value, dict):
        kinds = [kind for kind in kinds if _has_tag_of(kind, value)] or [UnknownVariant]
    for kind in kinds[:-1]:
        with suppress(Unreadable):
            return _value(kind, value, place)
    return _value(kinds[-1], value, place)


def _has_tag_of(model: type[BaseModel], document: dict[str, Any]) -> bool:
    """The tag of a union's member is its first field."""
    name, field = next(iter(model.model_fields.items()))
    return document.get(field.alias or name) in get_args(field.annotation)
