"""A backup is one tar file: the ledger as a SQLite database, then the blobs, still encrypted.

The master key is not in it, nor are job folders and caches.
"""

import re
import shutil
import tarfile
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from takosumi.base import files, keys
from takosumi.base.blobs import blob_refs, get_chunks, open_store, put_durably
from takosumi.base.database import Database, Session, sqlite_url
from takosumi.base.errors import Failure, SetupError, Unavailable
from takosumi.base.jobs import Jobs, migrate_queue
from takosumi.base.migrations import migrate
from takosumi.base.settings import MiB, Settings
from takosumi.base.tables import Choice, Json, Table
from takosumi.base.vault import Vault
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.server.admin import open_existing
from takosumi.server.compose import open_database
from takosumi.workflows.maintenance.restore import resume

_LEDGER, _BLOBS, _END = "takosumi-backup-1.db", "blobs/", "end"


def _as_stored(table: sa.Table) -> sa.TableClause:
    """JSON stays text, so that a copy is exact."""
    columns = (sa.column(c.name, sa.Text if isinstance(c.type, Json) else c.type) for c in table.c)
    return sa.table(table.name, *columns)


def copy_ledger(source: Database, target: Session) -> None:
    """As it was at one moment, while others go on writing."""
    with source.read() as db:
        start = "BEGIN" if source.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        db.connection.exec_driver_sql(start)
        for table in map(_as_stored, Table.metadata.sorted_tables):
            rows = db.execute(sa.select(table).execution_options(yield_per=500)).mappings()
            for batch in rows.partitions():
                target.connection.execute(table.insert(), list(map(dict, batch)))


def is_empty(db: Session) -> bool:
    return not any(db.count(sa.select(table).limit(1)) for table in Table.metadata.sorted_tables)


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = content.seek(0, 2), 0o600
    content.seek(0)
    archive.addfile(member, content)


def _require_states(refs: list[str], saved: set[str]) -> None:
    if missing := [ref for ref in refs if _BLOBS + ref not in saved]:
        raise SetupError(
            f"No backup was written: blob storage lacks {len(missing)} of {len(refs)} states, such "
            f"as {missing[0]}. Use the server's TAKOSUMI_DATA_DIR and TAKOSUMI_STORAGE_URL."
        )


def backup(settings: Settings, target: Path) -> None:
    if target.exists():
        raise SetupError(f"{target} exists. Name a new file.")
    database, store = open_existing(settings), open_store(settings)
    # Both go by themselves if this is killed: the one is swept, and the other has no name.
    with files.scratch(settings.scratch_dir) as folder, files.appearing_whole(target) as file:
        copy = Database(sqlite_url(folder / _LEDGER))
        migrate(copy)
        with copy.write() as db:
            copy_ledger(database, db)
            states = list(db.execute(sa.select(StateVersionRow.blob_ref)).scalars())
        copy.engine.dispose()
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(folder / _LEDGER, _LEDGER)
            # Blobs are written before the rows that name them, so a later listing has them all.
            for ref in blob_refs(store):
                with tempfile.TemporaryFile(dir=target.resolve().parent) as content:
                    try:
                        content.writelines(get_chunks(store, ref))
                    except Unavailable as error:
                        if isinstance(error.__cause__, FileNotFoundError):
                            continue  # a checkpoint that has been replaced since the listing
                        raise
                    _add(archive, _BLOBS + ref, content)
            _require_states(states, set(archive.getnames()))
            archive.addfile(tarfile.TarInfo(_END))


def _open_backup(source: Path) -> tarfile.TarFile:
    try:
        archive = tarfile.open(source, "r:*")  # noqa: SIM115
        names = archive.getnames()
    except (OSError, EOFError, tarfile.TarError):
        names = []
    if names[:1] != [_LEDGER] or names[-1] != _END:
        raise SetupError(f"{source} is not a whole backup made by `takosumi admin backup`.")
    return archive


def _member(archive: tarfile.TarFile, member: str | tarfile.TarInfo) -> IO[bytes]:
    content = archive.extractfile(member)
    if content is None:
        raise _damaged("A file")
    return content


def _blobs(archive: tarfile.TarFile) -> list[tarfile.TarInfo]:
    return [member for member in archive.getmembers() if member.name.startswith(_BLOBS)]


def _ref(blob: tarfile.TarInfo) -> str:
    return blob.name.removeprefix(_BLOBS)


def _damaged(part: str) -> SetupError:
    return SetupError(f"{part} in the backup is damaged. Nothing was restored: try another copy.")


def _saved_ledger(archive: tarfile.TarFile, folder: Path) -> Database:
    with _member(archive, _LEDGER) as content, (folder / _LEDGER).open("wb") as file:
        shutil.copyfileobj(content, file)
    saved = Database(sqlite_url(folder / _LEDGER))
    try:
        with saved.read() as db:
            if db.execute(sa.text("PRAGMA integrity_check")).scalar() != "ok":
                raise _damaged("The database")
    except sa.exc.DatabaseError:
        raise _damaged("The database") from None
    migrate(saved)
    return saved


def _named_blobs(saved: Database) -> set[str]:
    """Wherever a row holds a ref, also within JSON."""
    found = set[str]()
    with saved.read() as db:
        for table in Table.metadata.sorted_tables:
            texts = [
                sa.cast(c, sa.Text) for c in table.c if isinstance(c.type, sa.Text | Json | Choice)
            ]
            query = sa.select(*texts).where(sa.or_(*(text.contains("/blob_") for text in texts)))
            for row in db.execute(query):
                found.update(re.findall(r"\w+/blob_\w+", " ".join(filter(None, row))))
    return found


def _opens(archive: tarfile.TarFile, vault: Vault, blob: tarfile.TarInfo) -> bool:
    chunks = iter(partial(_member(archive, blob).read, MiB), b"")
    try:
        deque(vault.decrypt(chunks, _ref(blob)), maxlen=0)
    except Failure:
        return False
    return True


def _fitting_key(
    archive: tarfile.TarFile, saved: Database, settings: Settings, key_file: Path | None
) -> bytes | None:
    """The master key, if one is at hand, once it has been shown to open the ledger's blobs."""
    masters = [*(keys.read_keys(key_file) if key_file else []), *keys.master_keys(settings)]
    with saved.read() as db:
        if not (masters and keys.wrapped_keys(db)):
            return None
        master, data_keys = keys.unwrap(db, masters, str(key_file or keys.origin(settings)))
    vault = Vault(lambda: data_keys)
    closed = {_ref(blob) for blob in _blobs(archive) if not _opens(archive, vault, blob)}
    # The others were left by an earlier installation, or written after a rotation of the key.
    if closed and (damaged := closed & _named_blobs(saved)):
        raise _damaged(_BLOBS + min(damaged))
    return master


def restore(settings: Settings, source: Path, key_file: Path | None) -> bool:
    """Returns whether the master key is in place."""
    with _open_backup(source) as archive, files.scratch(Path(tempfile.gettempdir())) as folder:
        saved = _saved_ledger(archive, folder)
        master = _fitting_key(archive, saved, settings, key_file)
        database, store = open_database(settings), open_store(settings)
        with database.read() as db:
            if not is_empty(db):
                raise SetupError(
                    "The database already holds data. Restore into a new TAKOSUMI_DATA_DIR, "
                    "or an empty database."
                )
        for blob in _blobs(archive):
            put_durably(store, _ref(blob), _member(archive, blob))
        if master and not settings.master_key:
            keys.add_master_key(settings, master)
        migrate_queue(database)
        with database.write() as db:
            copy_ledger(saved, db)
            # The server will have the key of its settings, which may be newer than the backup's.
            if master and master not in (held := keys.master_keys(settings)):
                keys.rewrap(db, keys.unwrap(db, [master], str(key_file))[1], held[0])
            checkpoints = [
                ref for ref in map(_ref, _blobs(archive)) if ref.startswith("checkpoints/")
            ]
            lost = sa.update(RunRow).where(RunRow.checkpoint_ref.not_in(checkpoints))
            db.execute(lost.where(RunRow.checkpoint_ref.is_not(None)).values(checkpoint_ref=None))
            resume(db, Jobs(database), settings)
    return master is not None
