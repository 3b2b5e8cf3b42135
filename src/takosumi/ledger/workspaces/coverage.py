"""Which Capsules the environments of a rule or a channel cover."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import LIVE, CapsuleRow
from takosumi.schemas.rules import covers
from takosumi.schemas.selection import full_name

_COMMA = re.compile("[,;、]")


def _words(text: str) -> list[str]:
    return _COMMA.sub(" ", text).split()


@dataclass(frozen=True)
class Coverage:
    by_environment: dict[str, list[str]]  # the full names of the live Capsules

    def capsules(self, patterns: Sequence[str] | None) -> list[str]:
        found = (names for key, names in self.by_environment.items() if covers(patterns, key))
        return sorted(name for names in found for name in names)

    def is_unused(self, pattern: str) -> bool:
        return not any(covers([pattern], name) for name in self.by_environment)

    def is_run_together(self, pattern: str) -> bool:
        """An environment's name may have a space, so only one that no Capsule has is a mistake."""
        return len(_words(pattern)) > 1 and self.is_unused(pattern)

    def has_run_together(self, patterns: Sequence[str] | None) -> bool:
        return any(map(self.is_run_together, patterns or []))

    def split(self, typed: str) -> list[str]:
        """The names in a field, with commas or spaces between them."""
        parts = filter(None, map(str.strip, _COMMA.split(typed)))
        names = (_words(part) if self.is_run_together(part) else [part] for part in parts)
        return list(dict.fromkeys(name for some in names for name in some))


def _of(db: Session, workspace_id: str) -> Coverage:
    query = sa.select(CapsuleRow.name, CapsuleRow.environment)
    found: dict[str, list[str]] = {}
    for row in db.execute(query.where(CapsuleRow.workspace_id == workspace_id, LIVE)):
        found.setdefault(row.environment, []).append(full_name(row))
    return Coverage(found)


def read(db: Session, caller: Caller, workspace_id: str) -> Coverage:
    access.require(db, caller, Action.READ, workspace_id)
    return _of(db, workspace_id)


def require_separate(
    db: Session, workspace_id: str, names: Iterable[str] | None, held: Iterable[str] | None = None
) -> None:
    """Names that are `held` already pass, so that an old mistake blocks no other change."""
    for name in sorted({*(names or [])} - {*(held or [])}):
        if len(_words(name)) > 1 and _of(db, workspace_id).is_run_together(name):
            raise Invalid(
                f'No Capsule is in an environment named "{name}". Give each environment on its '
                f'own. If this is one name, write it as "{"*".join(_words(name))}".',
                field="environments",
            )
