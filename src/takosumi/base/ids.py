"""Ids, secrets, digests and the clock."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path


def now() -> datetime:
    """To the millisecond, so that stored times sort as they read on the wire."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def new_id(prefix: str) -> str:
    """Sorts by time: that breaks ties in pages, and DBOS orders a queue by it on SQLite."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(6)[:11]}"


def first_id(prefix: str, moment: datetime) -> str:
    """Sorts before every id that is made from then on."""
    return f"{prefix}_{int(moment.timestamp() * 1e6):013x}"


def new_secret(prefix: str) -> str:
    return f"{prefix}_{secrets.token_urlsafe(32)}"


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def by_prefix(ids: Iterable[str]) -> dict[str, list[str]]:
    """The prefix tells in which table to look."""
    found: dict[str, list[str]] = {}
    for id in set(ids):
        found.setdefault(id.partition("_")[0], []).append(id)
    return found
