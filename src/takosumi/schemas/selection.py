"""Naming Capsules: one by `NAME@ENVIRONMENT`, or many by patterns."""

import shlex
from fnmatch import fnmatchcase
from typing import Annotated, Protocol

from pydantic import Field

from takosumi.schemas.common import Name, Printable, Wire

Pattern = Annotated[str, Field(min_length=1, max_length=260), Printable]


class Placed(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def environment(self) -> str: ...


class Identified(Placed, Protocol):
    @property
    def id(self) -> str: ...


def full_name(capsule: Placed) -> str:
    return f"{capsule.name}@{capsule.environment}"


def as_argument(capsule: Placed) -> str:
    return shlex.quote(full_name(capsule))


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text


def _fits(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def matches(capsule: Identified, pattern: str) -> bool:
    name, _, environment = pattern.partition("@")
    is_named = _fits(capsule.name, name or "*") and _fits(capsule.environment, environment or "*")
    return is_named or pattern == capsule.id


class Selection(Wire):
    capsules: Annotated[list[Pattern], Field(min_length=1, max_length=1000)] | None = Field(
        None, description="Ids, or `NAME` or `NAME@ENVIRONMENT` with `*` and `?`. Default: all."
    )
    environments: Annotated[list[Name], Field(min_length=1, max_length=50)] | None = Field(
        None, description="Only in these."
    )

    @property
    def is_given(self) -> bool:
        return bool(self.capsules or self.environments)

    @property
    def text(self) -> str:
        where = f" in {', '.join(self.environments)}" if self.environments else ""
        return ", ".join(self.capsules or ["*"]) + where

    def covers(self, capsule: Identified) -> bool:
        is_there = any(_fits(capsule.environment, name) for name in self.environments or ["*"])
        return is_there and any(matches(capsule, pattern) for pattern in self.capsules or ["*"])

    def why_unmatched(self, found: list[Identified]) -> str | None:
        """A mistyped name must not pass for a selection that was carried out."""
        chosen = [capsule for capsule in found if self.covers(capsule)]
        for pattern in self.capsules or []:
            if not any(matches(capsule, pattern) for capsule in chosen):
                return self._nothing(
                    Selection(capsules=[pattern], environments=self.environments), found
                )
        for name in self.environments or []:
            if not any(_fits(capsule.environment, name) for capsule in chosen):
                return self._nothing(Selection(capsules=self.capsules, environments=[name]), found)
        return None

    @staticmethod
    def _nothing(part: "Selection", found: list[Identified]) -> str:
        known = ", ".join(sorted({capsule.environment for capsule in found})[:20]) or "none"
        return f'No Capsule matches "{part.text}". The environments are: {known}.'
