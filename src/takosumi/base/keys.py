"""The master key, and the data keys that it wraps in the database."""

import base64
import hmac
import os
from pathlib import Path

import sqlalchemy as sa
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap
from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base import files
from takosumi.base.database import Database, Session
from takosumi.base.errors import SetupError
from takosumi.base.settings import Settings
from takosumi.base.tables import Record


class DataKeyRow(Record):
    __tablename__ = "data_keys"
    noun = "data key"

    wrapped: Mapped[bytes] = mapped_column()


def parse_keys(text: str, origin: str) -> list[bytes]:
    """Several keys are allowed so that a rotation can be cut short at any point."""
    try:
        keys = [base64.urlsafe_b64decode(word + "==") for word in text.replace(",", " ").split()]
    except ValueError:
        keys = []
    if not keys or any(len(key) != 32 for key in keys):
        raise SetupError(f"{origin} must hold 32 bytes in base64: `openssl rand -base64 32`.")
    return keys


def read_keys(path: Path) -> list[bytes]:
    try:
        return parse_keys(path.read_text("utf-8-sig", "replace"), str(path))
    except OSError as error:
        raise SetupError(f"Cannot read the key file {path}: {error.strerror}.") from None


def _write_keys(path: Path, keys: list[bytes]) -> None:
    files.write_durably(path, b"".join(base64.b64encode(key) + b"\n" for key in keys))


def _keys_in(path: Path) -> list[bytes]:
    return read_keys(path) if path.exists() else []


def origin(settings: Settings) -> str:
    return "TAKOSUMI_MASTER_KEY" if settings.master_key else str(settings.key_file)


def retired_file(settings: Settings) -> Path:
    return settings.key_file.with_suffix(".key.retired")


def master_keys(settings: Settings) -> list[bytes]:
    if settings.master_key:
        return parse_keys(settings.master_key.get_secret_value(), origin(settings))
    return _keys_in(settings.key_file)


def key_id(master: bytes) -> str:
    return hmac.digest(master, b"key id", "sha256").hex()[:16]


def add_master_key(settings: Settings, master: bytes) -> None:
    """The keys that are there stay: other data may depend on them."""
    _write_keys(settings.key_file, list(dict.fromkeys([master, *master_keys(settings)])))


def _retire(settings: Settings, old: list[bytes]) -> None:
    """Earlier backups can be read only with the keys of their day."""
    _write_keys(
        retired_file(settings), list(dict.fromkeys([*old, *_keys_in(retired_file(settings))]))
    )


def unwrap(db: Session, masters: list[bytes], origin: str) -> tuple[bytes, dict[int, bytes]]:
    """The master key that fits, and the data keys."""
    wrapped = wrapped_keys(db)
    for master in masters:
        try:
            return master, {number: aes_key_unwrap(master, key) for number, key in wrapped.items()}
        except InvalidUnwrap:
            continue
    problem = "is not the key that this data was encrypted with" if masters else "is missing"
    raise SetupError(
        f"The master key ({origin}) {problem}. "
        "Put the right key there, or set TAKOSUMI_MASTER_KEY to it. Nothing was changed."
    )


def wrapped_keys(db: Session) -> dict[int, bytes]:
    return {int(row.id): row.wrapped for row in db.all(sa.select(DataKeyRow).with_for_update())}


def _unwrap_all(db: Session, settings: Settings) -> dict[int, bytes]:
    return unwrap(db, master_keys(settings), origin(settings))[1]


def load_data_keys(database: Database, settings: Settings) -> dict[int, bytes]:
    with database.read() as db:
        if wrapped_keys(db):
            return _unwrap_all(db, settings)
    with database.write() as db:
        # The row is the lock: of two first starts, only one makes keys.
        if db.insert_new(DataKeyRow, id="1", wrapped=b""):
            if not master_keys(settings):
                add_master_key(settings, os.urandom(32))
            wrapped = aes_key_wrap(master_keys(settings)[0], os.urandom(32))
            db.update(DataKeyRow, "1", wrapped=wrapped)
        return _unwrap_all(db, settings)


def rewrap(db: Session, keys: dict[int, bytes], master: bytes) -> None:
    for number, key in keys.items():
        db.update(DataKeyRow, str(number), wrapped=aes_key_wrap(master, key))


def rotate(database: Database, settings: Settings, master: bytes) -> None:
    """Wrap the data keys with a new master key, and add a data key for what is written next."""
    with database.write() as db:
        old, keys = unwrap(db, master_keys(settings), origin(settings))
        if master == old:
            raise SetupError("The new key is the one in use. Make one: `openssl rand -base64 32`.")
        _retire(settings, [key for key in master_keys(settings) if key != master])
        if not settings.master_key:
            add_master_key(settings, master)
        rewrap(db, keys, master)
        db.insert(DataKeyRow, id=str(max(keys) + 1), wrapped=aes_key_wrap(master, os.urandom(32)))
    if not settings.master_key:
        _write_keys(settings.key_file, [master])
