"""Moving an embedded installation to PostgreSQL and shared storage.

Blobs go first, and copying one again does no harm. Then the old database is closed for good, and
one transaction fills the new one. So at no moment could both be started.
"""

import hashlib
import tempfile
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.exc import DataError, IntegrityError

from takosumi.base import files, keys
from takosumi.base.blobs import blob_refs, get_chunks, open_store, put_durably
from takosumi.base.database import Database, Session, cause_of, sqlite_url
from takosumi.base.errors import Failure, SetupError, Unavailable
from takosumi.base.jobs import Jobs, migrate_queue
from takosumi.base.migrations import migrate
from takosumi.base.settings import Settings
from takosumi.base.tables import Table
from takosumi.base.vault import Vault
from takosumi.ledger import nodes
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.server import embedded
from takosumi.server.backup import copy_ledger, is_empty
from takosumi.server.compose import open_database

if TYPE_CHECKING:
    from obstore.store import ObjectStore


@dataclass(frozen=True)
class Moved:
    rows: int
    blobs: int
    jobs: int


def migrate_store(settings: Settings) -> Moved | None:
    """None if it has been done already."""
    source, target = _open(settings)
    note, url = embedded.moved_note(source), target.engine.url
    where = sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database)
    if note.exists() and (taken := note.read_text().strip()) != str(where):
        raise SetupError(f"This installation has already moved to {taken}.")
    with source.read() as old, target.read() as new:
        if note.exists() and keys.wrapped_keys(new).get(1) == keys.wrapped_keys(old).get(1, b""):
            return None
        _require_empty(new)
        _require_no_apply(old, settings)
        states = set(old.execute(sa.select(StateVersionRow.blob_ref)).scalars())
    blobs = _move_blobs(settings, Vault(lambda: keys.load_data_keys(source, settings)), states)
    migrate_queue(source)
    migrate_queue(target)
    with target.write() as db:
        db.execute(sa.text("LOCK TABLE data_keys"))  # a process that starts now waits for us
        _require_empty(db)
        rows = _move_rows(source, db)
        nodes.forget_all(db)
        jobs = Jobs(target).copy_from(db, Jobs(source))
        files.write_durably(note, f"{where}\n".encode())
    return Moved(rows, blobs, jobs)


def _open(settings: Settings) -> tuple[Database, Database]:
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    if not url.startswith("postgres") or not settings.storage_url:
        raise SetupError(
            "Say where to move to: set TAKOSUMI_DATABASE_URL to an empty PostgreSQL database, "
            "and TAKOSUMI_STORAGE_URL."
        )
    if not settings.database_file.exists():
        raise SetupError(f"There is no {settings.database_file} to move. Set TAKOSUMI_DATA_DIR.")
    source = Database(sqlite_url(settings.database_file))
    if not embedded.hold(source, alone=True):
        raise SetupError(f"Takosumi is running in {settings.data_dir}. Stop it first.")
    migrate(source)
    return source, open_database(settings)


def _require_empty(db: Session) -> None:
    if not is_empty(db):
        raise SetupError(
            "The PostgreSQL database already holds data. Move into one on which Takosumi has "
            "never been started."
        )


def _require_no_apply(db: Session, settings: Settings) -> None:
    """Its newest state is in its job folder, which stays behind."""
    begun = sa.select(RunRow).where(RunRow.apply_started_at.is_not(None), ~RunRow.collected)
    for run in db.all(begun):
        if run.stage == Stage.APPLYING or (settings.jobs_dir / run.id).exists():
            raise SetupError(
                f"The apply of Run {run.id} is running, or its result is not recorded yet. Start "
                "the server with its old settings, let the Run end, and stop the server again."
            )


def _digest(chunks: Iterable[bytes]) -> bytes:
    total = hashlib.sha256()
    deque(map(total.update, chunks), maxlen=0)
    return total.digest()


def _require_ours(store: "ObjectStore", vault: Vault, ref: str) -> None:
    try:
        deque(vault.decrypt(get_chunks(store, ref), ref), maxlen=0)
    except Failure:
        raise SetupError(
            f"TAKOSUMI_STORAGE_URL holds another installation's data, such as {ref}. "
            "Choose an empty bucket or prefix."
        ) from None


def _move_blobs(settings: Settings, vault: Vault, states: set[str]) -> int:
    source = open_store(settings.model_copy(update={"storage_url": None}))
    target = open_store(settings)

    def move(ref: str) -> None:
        with tempfile.TemporaryFile(dir=settings.scratch_dir) as content:
            content.writelines(get_chunks(source, ref))
            content.seek(0)
            wanted = hashlib.file_digest(content, "sha256").digest()
            if ref in there and _digest(get_chunks(target, ref)) == wanted:
                return
            content.seek(0)
            put_durably(target, ref, content)
        if _digest(get_chunks(target, ref)) != wanted:
            raise Unavailable(f"Blob storage gave back something else for {ref}")

    try:
        here, there = set(blob_refs(source)), set(blob_refs(target))
        for ref in sorted(there - here)[:1]:
            _require_ours(target, vault, ref)
        if missing := sorted(states - here - there):
            raise SetupError(
                f"{len(missing)} of {len(states)} states, such as {missing[0]}, are neither in "
                "the data folder nor in TAKOSUMI_STORAGE_URL. Nothing was moved."
            )
        with ThreadPoolExecutor(8) as pool:
            deque(pool.map(move, here), maxlen=0)
    except Unavailable as error:
        raise SetupError(f"{error}. Mend that and run this again.") from None
    return len(here)


def _summary(db: Session, table: sa.Table) -> tuple[int, int]:
    """How many rows, and a digest of them that does not depend on their order."""
    count = total = 0
    for row in db.execute(sa.select(table).execution_options(yield_per=500)):
        count, total = count + 1, total + int.from_bytes(_digest([repr(tuple(row)).encode()]))
    return count, total


def _move_rows(source: Database, target: Session) -> int:
    try:
        copy_ledger(source, target)
    except (DataError, IntegrityError) as error:
        cause = cause_of(error)
        raise SetupError(f"PostgreSQL refused a row, so nothing was moved: {cause}.") from None
    rows = 0
    with source.read() as db:
        for table in Table.metadata.sorted_tables:
            if (summary := _summary(db, table)) != _summary(target, table):
                raise SetupError(f"The copy of the table {table.name} differs. Nothing was moved.")
            rows += summary[0]
    return rows
