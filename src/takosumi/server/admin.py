"""What an operator does on the database directly, also while the server runs."""

import os
from datetime import timedelta
from pathlib import Path

from takosumi.base import keys
from takosumi.base.blobs import Blobs, open_store
from takosumi.base.database import Database, Session
from takosumi.base.errors import SetupError
from takosumi.base.settings import Settings
from takosumi.base.vault import Vault
from takosumi.ledger import accounts, activity, nodes
from takosumi.ledger.accounts import recovery, tickets
from takosumi.ledger.tables.accounts import AccountRow
from takosumi.ledger.tables.backups import BackupRow
from takosumi.runner import archive
from takosumi.server.compose import open_database


def _account(db: Session, email: str, *, operator: bool = False) -> AccountRow:
    account = accounts.ensure(db, email, operator=operator)
    if account.disabled_at:
        raise SetupError(
            f"{account.email} is disabled. First run `takosumi admin enable {account.email}`."
        )
    return account


def issue_token(database: Database, email: str, *, operator: bool, session: bool = False) -> str:
    with database.write() as db:
        account = _account(db, email, operator=operator)
        if not account.email_verified:
            raise SetupError(
                f"The account {account.email} was made from an invitation, so someone else "
                "may hold "
                f"it. If the right person does, run `takosumi admin verify {account.email}`. "
                "If you cannot tell, add --reset."
            )
        facts = {
            "kind": "session" if session else "token",
            "role": "operator" if operator else None,
        }
        activity.record_for_account(db, None, "operator.token_issued", account.id, **facts)
        if session:
            return accounts.start_session(db, account.id)
        return accounts.issue_token(db, account.id, "Made by an operator", ["read", "write"])[0]


def login_link(database: Database, url: str, email: str, hours: int = 1) -> str:
    with database.write() as db:
        account = _account(db, email)
        activity.record_for_account(db, None, "operator.link_issued", account.id)
        secret = tickets.issue(db, "link", timedelta(hours=hours), account.id)
    return f"{url}/sign-in/{secret}"


def _existing(db: Session, email: str) -> AccountRow:
    if account := accounts.find_by_email(db, email):
        return account
    raise SetupError(f"There is no account {email}. `takosumi admin login-link` makes one.")


def is_verified(database: Database, email: str) -> bool:
    with database.read() as db:
        return _existing(db, email).email_verified


def verify(database: Database, email: str, *, reset: bool) -> None:
    with database.write() as db:
        account = _existing(db, email)
        if reset:
            recovery.reset(db, account.id)
        accounts.mark_verified(db, account.id)
        action = "operator.account_reset" if reset else "operator.account_verified"
        activity.record_for_account(db, None, action, account.id)


def demote(database: Database, email: str) -> None:
    with database.write() as db:
        accounts.demote(db, account := _existing(db, email))
        activity.record_for_account(db, None, "operator.demoted", account.id)


def record(settings: Settings, what: str, **facts: str) -> None:
    """For a command that is no single transaction."""
    with open_existing(settings).write() as db:
        activity.record_for_account(db, None, f"operator.{what}", None, **facts)


def url_file(settings: Settings) -> Path:
    """Where a server notes its address, for commands that do not know its --port."""
    return settings.data_dir / "url"


def public_url(settings: Settings) -> str:
    noted = url_file(settings).read_text().strip() if url_file(settings).exists() else None
    return settings.public_url or noted or "http://127.0.0.1:8080"


def has_operator(database: Database) -> bool:
    with database.read() as db:
        return accounts.first_operator(db) is not None


def operator_email(database: Database, settings: Settings) -> str:
    """The first start makes the operator's account."""
    with database.write() as db:
        found = accounts.first_operator(db)
        return (found or accounts.ensure(db, settings.operator_email, operator=True)).email


def open_existing(settings: Settings) -> Database:
    if not settings.database_url and not settings.database_file.exists():
        raise SetupError(
            f"There is no Takosumi data in {settings.data_dir}. Set TAKOSUMI_DATA_DIR."
        )
    return open_database(settings)


def rotate_key(settings: Settings, new_key_file: Path | None) -> None:
    if settings.master_key and new_key_file is None:
        raise SetupError(
            "The master key comes from a setting, so you must keep the new one: make it with "
            "`openssl rand -base64 32 > FILE` and pass --new-key-file FILE."
        )
    database = open_existing(settings)
    keys.load_data_keys(database, settings)
    master = keys.read_keys(new_key_file)[0] if new_key_file else os.urandom(32)
    _require_rolled_out(database, settings, master)
    keys.rotate(database, settings, master)
    record(settings, "master_key_rotated")


def _require_rolled_out(database: Database, settings: Settings, master: bytes) -> None:
    """A process that reads the key file which is about to be rewritten has the new key in time."""
    node_file = settings.data_dir / "node-id"
    here = node_file.read_text().strip() if node_file.exists() and not settings.master_key else None
    with database.read() as db:
        lacking = [
            row.id
            for row in nodes.processes(db)
            if keys.key_id(master) not in row.key_ids
            and not (row.reads_key_file and row.node_id == here)
        ]
    if lacking:
        raise SetupError(
            f"These processes do not have the new key, and would fail: {', '.join(lacking[:10])}. "
            "Set TAKOSUMI_MASTER_KEY to NEW,OLD for each and restart it, or stop them. Then run "
            "this again with --new-key-file. Nothing was changed."
        )


def export_backup(settings: Settings, backup_id: str, folder: Path) -> None:
    database = open_existing(settings)
    vault = Vault(lambda: keys.load_data_keys(database, settings))
    blobs = Blobs(open_store(settings), vault, settings.scratch_dir)
    with database.write() as db:
        backup = db.find(BackupRow, backup_id)
        if backup is None:
            raise SetupError(f"There is no backup {backup_id}. See `takosumi workspace backups`.")
        folder.mkdir(mode=0o700)
        activity.record(db, None, "backup.exported", backup)
        activity.record_for_account(db, None, "operator.backup_exported", None, backup=backup.id)
    blobs.save(backup.ref, folder / "records.json")
    if backup.state_archive:
        with blobs.open(backup.state_archive.ref) as states:
            archive.unpack(states, folder)
