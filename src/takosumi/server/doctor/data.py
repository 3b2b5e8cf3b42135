"""Checks of what all nodes share: database, storage, key and the work in hand."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import obstore
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from obstore.exceptions import BaseError

from takosumi.base import keys
from takosumi.base.blobs import open_store
from takosumi.base.database import Database, Session, cause_of, sqlite_url
from takosumi.base.errors import SetupError
from takosumi.base.ids import new_id
from takosumi.base.migrations import alembic_config
from takosumi.base.settings import DEFAULT_POOL, Settings
from takosumi.ledger import nodes
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.server import embedded
from takosumi.server.doctor.findings import Finding, Skipped, failed, ok, warning
from takosumi.server.doctor.machine import nearest
from takosumi.workflows.maintenance import stats

_LONG_WAIT_SECONDS = 600


class _NotCurrent(Exception):
    """The next start will mend it."""


@contextmanager
def _connected(settings: Settings) -> Iterator[Session]:
    """Unlike a server, it neither makes nor migrates the database."""
    url = settings.database_url
    opened = Database(url.get_secret_value() if url else sqlite_url(settings.database_file))
    if opened.is_sqlite and not Path(opened.engine.url.database or "").is_file():
        raise _NotCurrent("There is none yet. Start the server to make it, or check the settings.")
    if opened.is_sqlite:
        embedded.require_unmoved(opened)
    try:
        with opened.read() as db:
            _require_current(db)
            yield db
    finally:
        opened.engine.dispose()


def _require_current(db: Session) -> None:
    scripts = ScriptDirectory.from_config(alembic_config(db.connection))
    found = MigrationContext.configure(db.connection).get_current_revision()
    if found and found not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError("A newer Takosumi wrote this database. Upgrade Takosumi to open it.")
    if found != scripts.get_current_head():
        raise _NotCurrent("It is empty or older than this version. Start the server to migrate it.")


@contextmanager
def _ledger(settings: Settings) -> Iterator[Session]:
    try:
        with _connected(settings) as db:
            yield db
    except (_NotCurrent, sa.exc.DBAPIError) as error:
        raise Skipped("It needs the database.") from error


def database(settings: Settings) -> Finding:
    try:
        with _connected(settings) as db:
            return ok(f"{db.connection.dialect.name} answers, and its schema is this version's.")
    except _NotCurrent as state:
        return warning(str(state))
    except sa.exc.DBAPIError as error:
        return failed(f"Cannot open it ({cause_of(error)}). Check that it runs, and database_url.")


def _newest_state(settings: Settings) -> str | None:
    with suppress(Skipped, SetupError), _ledger(settings) as db:
        version = db.first(sa.select(StateVersionRow).order_by(StateVersionRow.id.desc()))
        return version.blob_ref if version else None
    return None


def storage(settings: Settings) -> Finding:
    url = urlsplit(settings.storage_url.get_secret_value()) if settings.storage_url else None
    folder = Path(unquote(url.path)) if url else settings.data_dir / "blobs"
    lost = failed("It lacks the newest state. Correct storage_url, or restore a backup.")
    if (url is None or url.scheme == "file") and not folder.is_dir():
        if _newest_state(settings):
            return lost
        if nearest(folder).is_dir() and os.access(nearest(folder), os.W_OK):
            return warning(f"There is no {folder}. Start the server to make it.")
        return failed(f"Cannot make {folder}. Run as the server's user, or correct storage_url.")
    store, ref, content = open_store(settings), new_id("probe"), os.urandom(32)
    try:
        obstore.put(store, ref, content)
        try:
            if bytes(obstore.get(store, ref).bytes()) != content:
                return failed("It gave back other bytes than it was given. Stop using it.")
        finally:
            obstore.delete(store, ref)
    except (BaseError, OSError) as error:
        cause = str(error).partition("\n")[0]
        return failed(f"A round trip failed ({cause}). Check storage_url and its permissions.")
    try:
        if state := _newest_state(settings):
            obstore.head(store, state)
    except FileNotFoundError:
        return lost
    return ok("An object was written, read and deleted.")


def master_key(settings: Settings) -> Finding:
    masters, origin = keys.master_keys(settings), keys.origin(settings)
    with _ledger(settings) as db:
        if not keys.wrapped_keys(db):
            return ok("Nothing is encrypted yet.")
        keys.unwrap(db, masters, origin)
    if not settings.master_key and settings.key_file.stat().st_mode & 0o077:
        return warning(f"Other users can read {origin}. Run `chmod 600` on it.")
    return ok(f"{origin} opens the data.")


def workers(settings: Settings) -> Finding:
    with _ledger(settings) as db:
        found = stats.collect(db)
        pools = sorted({DEFAULT_POOL, *(p.pool for p in settings.runner_profiles.values())})
        unserved = [pool for pool in pools if nodes.first_of_pool(db, pool) is None]
    if found.workers and unserved:
        advice = f"None serves the pool {', '.join(unserved)}. Start one with TAKOSUMI_POOLS."
        is_vital = DEFAULT_POOL in unserved
        return failed(f"{advice} Until then nothing is fetched.") if is_vital else warning(advice)
    if found.workers:
        return ok(f"{found.workers} seen in the last {settings.lease_seconds} s.")
    advice = "None is alive. Start `takosumi serve` or `takosumi worker`."
    return failed(f"{advice} {found.waiting} Run(s) wait.") if found.waiting else warning(advice)


def runs(settings: Settings) -> Finding:
    with _ledger(settings) as db:
        found = stats.collect(db)
    problems = []
    if found.longest_wait > _LONG_WAIT_SECONDS:
        problems.append(
            f"{found.waiting} queued, the oldest for {found.longest_wait // 60:.0f} min. See that "
            "a worker serves their runner profile, or add workers or concurrent_runs."
        )
    if found.unacknowledged:
        problems.append(
            f"{found.unacknowledged} interrupted. Have their Workspaces check the unsettled "
            "resources, and run `takosumi acknowledge`."
        )
    return warning(" ".join(problems)) if problems else ok(f"{found.waiting} queued.")
