"""The keys that sign ID tokens, and those that sign Runs' tokens.

The next key is published before it signs, so that a client which caches the key set has it when
the rotation comes. A retired key stays published for a day, and while a token of it lives.
"""

from datetime import datetime, timedelta
from typing import Any, Final

import sqlalchemy as sa
from joserfc.jwk import ECKey, KeyParameters, RSAKey

from takosumi.base.database import Session
from takosumi.base.ids import now
from takosumi.base.vault import Vault
from takosumi.ledger.tables.oidc import Algorithm, Jwk, SigningKeyRow

ALGORITHM: Final = "ES256"
RUN_ALGORITHM: Final = "RS256"  # the one that every cloud accepts
_GRACE = timedelta(days=1)


def _add(db: Session, vault: Vault, algorithm: Algorithm, number: int) -> None:
    """Of two processes that add the same number, one wins."""
    use: KeyParameters = {"use": "sig", "alg": algorithm}
    key = (
        ECKey.generate_key("P-256", use, auto_kid=True)
        if algorithm == ALGORITHM
        else RSAKey.generate_key(2048, use, auto_kid=True)
    )
    db.insert_new(
        SigningKeyRow,
        id=str(key.kid),
        algorithm=algorithm,
        number=number,
        public_key=key.as_dict(private=False),
        sealed_private_key=vault.seal(key.as_dict(private=True), f"signing key {key.kid}"),
    )


def current_and_next(
    db: Session, vault: Vault, algorithm: Algorithm = ALGORITHM
) -> list[SigningKeyRow]:
    """Makes them if there are none."""
    query = sa.select(SigningKeyRow).filter_by(algorithm=algorithm, retired_at=None)
    if not db.first(query):
        _add(db, vault, algorithm, 1)
        _add(db, vault, algorithm, 2)
    return db.all(query.order_by(SigningKeyRow.number))


def _private(vault: Vault, row: SigningKeyRow) -> Any:
    return vault.open(row.sealed_private_key, f"signing key {row.id}")


def signing_key(db: Session, vault: Vault) -> ECKey:
    return ECKey.import_key(_private(vault, current_and_next(db, vault)[0]))


def run_signing_key(db: Session, vault: Vault, until: datetime) -> RSAKey:
    """It stays published `until` then, unless it is withdrawn."""
    row = db.get(SigningKeyRow, current_and_next(db, vault, RUN_ALGORITHM)[0].id, lock=True)
    db.update(SigningKeyRow, row.id, needed_until=max(until, row.needed_until or until))
    return RSAKey.import_key(_private(vault, row))


def _is_needed(row: SigningKeyRow) -> bool:
    if row.retired_at is None:
        return True
    return now() < max(row.retired_at + _GRACE, row.needed_until or row.retired_at)


def published(db: Session, vault: Vault) -> list[Jwk]:
    """Those for Runs too, before any Run: a cloud caches the set when it is told to trust us."""
    for algorithm in (ALGORITHM, RUN_ALGORITHM):
        current_and_next(db, vault, algorithm)
    query = sa.select(SigningKeyRow).order_by(SigningKeyRow.algorithm, SigningKeyRow.number)
    return [row.public_key for row in db.all(query) if _is_needed(row)]


def rotate(db: Session, vault: Vault, *, withdraw: bool) -> str:
    """Returns the id of the key that signs ID tokens from now on."""
    current_and_next(db, vault)
    rows = db.all(sa.select(SigningKeyRow))
    gone = [row.id for row in rows if withdraw or not _is_needed(row)]
    db.delete(SigningKeyRow, SigningKeyRow.id.in_(gone))
    for algorithm in sorted({row.algorithm for row in rows}):
        current, following = current_and_next(db, vault, algorithm)
        if not withdraw:
            db.update(SigningKeyRow, current.id, retired_at=now())
            _add(db, vault, algorithm, following.number + 1)
    return current_and_next(db, vault)[0].id
