"""What an operator does to the issuer, on the database directly."""

from contextlib import AbstractContextManager

from takosumi.base import keys as data_keys
from takosumi.base.database import Session
from takosumi.base.settings import load_settings
from takosumi.base.vault import Vault
from takosumi.ledger import activity
from takosumi.ledger.capsules import following
from takosumi.ledger.oidc import clients, keys
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.server.admin import open_existing

__all__ = ["clients", "rotate_signing_key", "transaction"]


def transaction() -> AbstractContextManager[Session]:
    database = open_existing(load_settings())
    database.before_commit = lambda db: following.recheck_all(db, CapsuleRow.id.in_(db.changed))
    return database.write()


def rotate_signing_key(*, withdraw: bool) -> str:
    settings = load_settings()
    database = open_existing(settings)
    vault = Vault(lambda: data_keys.load_data_keys(database, settings))
    with database.write() as db:
        activity.record_for_account(db, None, "operator.signing_key_rotated", None)
        return keys.rotate(db, vault, withdraw=withdraw)
