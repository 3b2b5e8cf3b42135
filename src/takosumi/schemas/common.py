"""What all wire models share."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

API_VERSION = "takosumi.dev/v1alpha1"


class Wire(BaseModel):
    """snake_case in Python, camelCase on the wire. Unknown keys are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    @classmethod
    def of(cls, row: Any, /, **extra: Any) -> Self:
        """From a database row's columns of the same names, and `extra` for the rest."""
        fields, columns = cls.__pydantic_fields__, zip(row._fields, row, strict=True)
        return cls.model_validate({k: v for k, v in columns if k in fields} | extra)


class Closed(Wire):
    """Refuses unknown keys in a request. In an answer, the client takes them."""

    model_config = ConfigDict(extra="forbid")


def _printable(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    if any(char < " " or "\x7f" <= char <= "\x9f" for char in text):
        raise ValueError("must not contain control characters")
    return text


def _relative_path(text: str) -> str:
    """`./infra/` and `infra` name the same folder."""
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if text.startswith("/") or ".." in parts or "\\" in text:
        raise ValueError("must be a relative path with forward slashes and without '..'")
    return "/".join(parts) or "."


Printable = AfterValidator(_printable)
Id = Annotated[str, Field(min_length=1, max_length=128), Printable]
Name = Annotated[str, Field(min_length=1, max_length=128), Printable]
Slug = Annotated[str, Field(pattern=r"^[a-z0-9-]+$", max_length=128)]
RelativePath = Annotated[str, Field(max_length=1024), Printable, AfterValidator(_relative_path)]
Flag = Annotated[bool, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Moment = Annotated[AwareDatetime, Field(lt=datetime(9999, 1, 1, tzinfo=UTC))]
Severity = Literal["info", "warning", "error"]


class Diagnostic(Wire):
    """One problem, from a scan, a check or a Run."""

    severity: Severity = "error"
    code: str | None = None
    message: str
    detail: str | None = None
    path: str | None = None
    line: int | None = None
    address: str | None = None

    @property
    def place(self) -> str | None:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path

    def __str__(self) -> str:
        head = f"{self.place}: {self.message}" if self.place else self.message
        return f"{head.rstrip('.')}. {self.detail}" if self.detail else head


class Page(Wire):
    next_cursor: str | None = None


class Error(Wire):
    code: str
    message: str
    request_id: str
    details: dict[str, Any] | None = None


class ErrorEnvelope(Wire):
    error: Error
