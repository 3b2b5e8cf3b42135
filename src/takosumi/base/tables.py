"""The base of every table.

Tables are declared as classes so that columns and rows are typed, but there is no ORM session:
statements run on a plain connection, and a row is an immutable tuple with the class's attributes.

To the type checker a table is also a dataclass, whose fields are the keywords that `Session.insert`
and `Session.update` take. Every column is assigned `mapped_column()`, and so is optional.
"""

from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from types import UnionType
from typing import Any, ClassVar, Literal, Union, dataclass_transform, get_origin

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import (
    BigInteger,
    DateTime,
    Dialect,
    Index,
    MetaData,
    Text,
    TextClause,
    TypeDecorator,
    event,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, TypeResolve, mapped_column
from sqlalchemy.types import TypeEngine

from takosumi.base.ids import now
from takosumi.schemas import codec


class Timestamp(TypeDecorator[datetime]):
    """UTC on both databases. SQLite would drop the zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Choice(TypeDecorator[StrEnum]):
    impl = Text
    cache_ok = True

    def __init__(self, choices: type[StrEnum]) -> None:
        super().__init__()
        self.choices = choices

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.choices(value)


class Json(TypeDecorator[Any]):
    """JSON as text, with every digit kept. A model is stored as it is sent, and read as itself."""

    impl = Text
    cache_ok = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.model)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else codec.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_python(codec.loads(value))


def partial_index(where: TextClause, *columns: str) -> Index:
    """A query uses it only if it repeats `where` word for word, without parameters."""
    return Index(None, *columns, sqlite_where=where, postgresql_where=where)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        int: BigInteger,
        datetime: Timestamp,
    }


@event.listens_for(Table, "resolve_type_annotation")
def _column_type(annotation: TypeResolve) -> TypeEngine[Any] | None:
    kind: Any = annotation.resolved_type
    if get_origin(kind) is Literal:
        return Text()
    if isinstance(kind, type) and issubclass(kind, StrEnum):
        return Choice(kind)
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    return Json(kind) if is_model or get_origin(kind) in (dict, list, Union, UnionType) else None


class Record(Table):
    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=1)


class Changing(Table):
    __abstract__ = True

    updated_at: Mapped[datetime] = mapped_column(default=now, onupdate=now, sort_order=2)
