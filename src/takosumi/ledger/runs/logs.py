"""A Run's log lines and diagnostics. They are masked before they get here, and sealed besides."""

import itertools
from typing import Any, cast

import msgspec
import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import new_id, now
from takosumi.base.paging import bad_cursor
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.runs.stages import WORKING
from takosumi.ledger.tables.runs import DiagnosticsRow, LogChunkRow, RunRow
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine, Logs, Phase, StreamEvent

_CHUNK_LINES = 500
_PAGE_LINES = 2000
_MOST_DIAGNOSTICS = 200
_OF_RUN = LogChunkRow.run_id == sa.bindparam("run")
_END = sa.select(sa.func.max(LogChunkRow.end_line)).where(_OF_RUN)
_CHUNKS = (
    sa.select(LogChunkRow.end_line, LogChunkRow.sealed)
    .where(_OF_RUN, LogChunkRow.end_line > sa.bindparam("start"))
    .where(LogChunkRow.end_line <= sa.bindparam("end"))
    .order_by(LogChunkRow.end_line)
)
_split = msgspec.json.Decoder(list[msgspec.Raw])


def last_chunk(db: Session, run_id: str) -> LogChunkRow | None:
    query = sa.select(LogChunkRow).where(LogChunkRow.run_id == run_id)
    return db.first(query.order_by(LogChunkRow.end_line.desc()))


def append(
    db: Session, vault: Vault, run: RunRow, lines: list[LogLine], events_offset: int = 0
) -> None:
    db.get(RunRow, run.id, lock=True)
    last = last_chunk(db, run.id)
    end_line, end_byte = (last.end_line, last.end_byte) if last else (0, 0)
    remaining = iter(lines)
    while chunk := list(itertools.islice(remaining, _CHUNK_LINES)):
        sealed = vault.seal(chunk, run.id)
        end_line, end_byte = end_line + len(chunk), end_byte + len(sealed)
        db.insert(
            LogChunkRow,
            run_id=run.id,
            end_line=end_line,
            end_byte=end_byte,
            phase=chunk[0].phase,
            events_offset=events_offset,
            sealed=sealed,
        )
    db.publish(run.id)


def chunk_ends(db: Session, run_id: str) -> list[int]:
    return list(db.execute(sa.select(LogChunkRow.end_line).where(_OF_RUN), run=run_id).scalars())


def read_chunk(db: Session, vault: Vault, run_id: str, end_line: int) -> list[dict[str, Any]]:
    query = sa.select(LogChunkRow.sealed).filter_by(run_id=run_id, end_line=end_line)
    return list(vault.open(db.execute(query).scalar_one(), run_id))


def replace_chunk(
    db: Session, vault: Vault, run_id: str, end_line: int, lines: list[dict[str, Any]]
) -> None:
    """With as many lines, so that cursors hold."""
    chunk = (LogChunkRow.run_id == run_id) & (LogChunkRow.end_line == end_line)
    db.update_where(LogChunkRow, chunk, sealed=vault.seal(lines, run_id))


def add_diagnostics(db: Session, vault: Vault, run: RunRow, found: list[Diagnostic]) -> None:
    """They end the phase's log too, so that it reads whole on its own."""
    if not found:
        return
    once = {(item.severity, item.address, str(item)): item for item in found}.values()
    kept = sorted(once, key=lambda item: item.severity != "error")[:_MOST_DIAGNOSTICS]
    db.insert(DiagnosticsRow, id=new_id("dia"), run_id=run.id, sealed=vault.seal(kept, run.id))
    phase: Phase = "apply" if run.applied_by else "plan"
    lines = [
        LogLine(at=now(), phase=phase, level=item.severity, message=str(item), event="diagnostic")
        for item in kept
    ]
    append(db, vault, run, lines)


def _stored_lines(
    db: Session, vault: Vault, run_id: str, cursor: str | None
) -> tuple[list[msgspec.Raw], str, bool]:
    """Each as its JSON: a follower only passes them on."""
    if cursor is not None and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 16):
        raise bad_cursor()
    start, lines = int(cursor or 0), list[msgspec.Raw]()
    for chunk in db.execute(_CHUNKS, run=run_id, start=start, end=start + _PAGE_LINES).all():
        unread, text = chunk.end_line - start - len(lines), vault.decrypt([chunk.sealed], run_id)
        lines += _split.decode(b"".join(text))[-unread:]
    end = start + len(lines)
    return lines, str(end), (db.execute(_END, run=run_id).scalar() or 0) > end


def read_lines(
    db: Session, vault: Vault, run_id: str, cursor: str | None
) -> tuple[list[LogLine], str, bool]:
    """The lines after a cursor, the next cursor, and whether more are stored already."""
    lines, next_cursor, more = _stored_lines(db, vault, run_id, cursor)
    return [LogLine.model_validate_json(bytes(line)) for line in lines], next_cursor, more


def replace_diagnostic(db: Session, vault: Vault, run: RunRow, new: Diagnostic) -> None:
    """In place of those with its code, whose advice no longer holds."""
    others = [item for item in diagnostics(db, vault, run.id) if item.code != new.code]
    db.delete(DiagnosticsRow, DiagnosticsRow.run_id == run.id)
    db.insert(DiagnosticsRow, id=new_id("dia"), run_id=run.id, sealed=vault.seal(others, run.id))
    add_diagnostics(db, vault, run, [new])


def diagnostics(db: Session, vault: Vault, run_id: str) -> list[Diagnostic]:
    query = sa.select(DiagnosticsRow).where(DiagnosticsRow.run_id == run_id)
    rows = db.all(query.order_by(DiagnosticsRow.id))
    found = (Diagnostic.model_validate(i) for row in rows for i in vault.open(row.sealed, run_id))
    # An apply repeats its plan's warnings.
    return list({(item.severity, item.address, str(item)): item for item in found}.values())


def read(db: Session, caller: Caller, vault: Vault, run_id: str, cursor: str | None) -> Logs:
    run = access.load(db, caller, Action.READ, RunRow, run_id)
    lines, next_cursor, more = read_lines(db, vault, run_id, cursor)
    return Logs(
        diagnostics=diagnostics(db, vault, run_id),
        audit_events=views.audit_events(db, caller, run_id),
        lines=lines,
        next_cursor=next_cursor if more or run.stage in WORKING else None,
    )


def read_before(
    db: Session, caller: Caller, vault: Vault, run_id: str, end: int | None
) -> tuple[list[LogLine], int]:
    """Some lines before the number `end`, or the last ones, and the number of the first."""
    access.load(db, caller, Action.READ, RunRow, run_id)
    stored = db.execute(_END, run=run_id).scalar() or 0
    end = stored if end is None else min(end, stored)
    start = max(end - _CHUNK_LINES, 0)
    return read_lines(db, vault, run_id, str(start))[0][: end - start], start


def read_stream_event(
    db: Session, caller: Caller, vault: Vault, run_id: str, cursor: str | None
) -> tuple[StreamEvent, str, bool]:
    """The Run is read first, so that one which has ended has all its lines."""
    row = access.load(db, caller, Action.READ, RunRow, run_id)
    lines, next_cursor, more = _stored_lines(db, vault, run_id, cursor)
    run = views.for_stream(db, row) if row.stage in WORKING or more else views.view(db, row)
    return StreamEvent.model_construct(run=run, lines=cast(Any, lines) or None), next_cursor, more
