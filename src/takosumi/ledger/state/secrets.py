"""The secrets that a state holds without a mark, kept with it.

Nothing else would know them once a variable has been rotated or a Connection revoked.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import takewhile

import sqlalchemy as sa
from pydantic import Field

from takosumi.base.database import Session
from takosumi.base.vault import Vault
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.common import Wire
from takosumi.secrecy.net import Secret

_MOST_VERSIONS = 200
_Path = tuple[str | int, ...]
Mark = tuple[str, _Path]  # a resource's address, and a place in its attributes


class Remembered(Wire):
    secrets: list[Secret] = Field(default_factory=list, repr=False)
    # Marked values that stood in clear in the commit, and that a later commit need not have.
    public: list[str] = Field(default_factory=list)
    is_partial: bool = False  # no apply has seen the state, so it may hold others
    marks: list[Mark] = Field(default_factory=list, repr=False)  # that a plan showed it to lack


def remember(db: Session, vault: Vault, version: StateVersionRow, found: Remembered) -> None:
    db.update(StateVersionRow, version.id, sealed_secrets=vault.seal(found, _context(version)))


def of_version(vault: Vault, version: StateVersionRow) -> Remembered | None:
    sealed = version.sealed_secrets
    return Remembered.model_validate(vault.open(sealed, _context(version))) if sealed else None


def of_apply(vault: Vault, version: StateVersionRow) -> Remembered | None:
    """None unless an apply made it, and saw what it holds."""
    found = of_version(vault, version)
    return None if found is None or found.is_partial else found


def add(
    db: Session,
    vault: Vault,
    version: StateVersionRow,
    more: list[Secret],
    marks: Set[Mark] = frozenset(),
) -> None:
    """Secrets that the Capsule's configuration does not tell of, or soon will not."""
    if (more or marks) and of_apply(vault, version) is None:
        known = of_version(vault, version) or Remembered()
        secrets, places = [*{*known.secrets, *more}], [*{*known.marks, *marks}]
        remember(db, vault, version, Remembered(secrets=secrets, marks=places, is_partial=True))


def _history(db: Session, vault: Vault, capsule_id: str) -> Iterator[Remembered]:
    """The newest first."""
    query = sa.select(StateVersionRow).filter_by(capsule_id=capsule_id)
    newest = query.order_by(StateVersionRow.generation.desc()).limit(_MOST_VERSIONS)
    return filter(None, (of_version(vault, version) for version in db.all(newest)))


def missing_marks(db: Session, vault: Vault, version: StateVersionRow) -> dict[str, set[_Path]]:
    """By address. An apply writes the code's marks into the state, and an edit does not."""
    found = defaultdict[str, set[_Path]](set)
    records = () if of_apply(vault, version) else _history(db, vault, version.capsule_id)
    for record in takewhile(lambda record: record.is_partial, records):
        for address, path in record.marks:
            found[address].add(path)
    return found


def of_history(db: Session, vault: Vault, capsule_id: str) -> list[Secret]:
    records = _history(db, vault, capsule_id)
    return list(dict.fromkeys(secret for record in records for secret in record.secrets))


def _context(version: StateVersionRow) -> str:
    return f"{version.id} secrets"
