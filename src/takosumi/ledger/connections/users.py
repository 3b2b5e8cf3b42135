"""Who uses a Connection, and which of a Capsule's Connections cannot be used."""

from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.tables.capsules import CapsuleRow, ConnectionUseRow
from takosumi.ledger.tables.connections import ConnectionRow, RevokedConnectionRow
from takosumi.ledger.tables.pull_requests import ForgeLinkRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.schemas.connections import ConnectionField, ConnectionUser

_MOST = 200
_GIT = ConnectionField(kind="git")


@dataclass(frozen=True)
class Use:
    id: str
    name: str
    connection: ConnectionRow | None  # None if it was revoked
    fields: list[ConnectionField]


def name_of(db: Session, connection_id: str) -> str:
    row = db.find(ConnectionRow, connection_id) or db.find(RevokedConnectionRow, connection_id)
    return (row and row.display_name) or connection_id


def _of_capsules(connection_id: str) -> sa.Select[CapsuleRow]:
    used = sa.select(CapsuleRow).join(ConnectionUseRow)
    return used.where(
        ConnectionUseRow.connection_id == connection_id, CapsuleRow.status != "destroyed"
    )


def _of_sources(db: Session, connection: ConnectionRow) -> list[ConnectionUser]:
    links = sa.select(ForgeLinkRow.id).filter_by(connection_id=connection.id)
    linked = set(db.execute(links).scalars())
    uses = (SourceRow.auth_connection_id == connection.id) | SourceRow.id.in_(linked)
    return [
        ConnectionUser(
            source_id=source.id,
            name=f"the Source {source.name}",
            fields=[_GIT] * (source.auth_connection_id == connection.id)
            + [ConnectionField(kind="pull_requests")] * (source.id in linked),
        )
        for source in db.all(sa.select(SourceRow).where(uses).order_by(SourceRow.id))
    ]


def of_connection(db: Session, connection: ConnectionRow) -> tuple[list[ConnectionUser], int]:
    """The first of them, and how many there are."""
    if connection.kind:
        return (sources := _of_sources(db, connection)), len(sources)
    query = _of_capsules(connection.id)
    columns = CapsuleRow.id, CapsuleRow.name, CapsuleRow.environment, ConnectionUseRow.fields
    found = [
        ConnectionUser(capsule_id=id, name=f"{name}@{environment}", fields=fields)
        for id, name, environment, fields in db.execute(
            query.with_only_columns(*columns).limit(_MOST)
        )
    ]
    count = db.count(query) if len(found) == _MOST else len(found)
    return sorted(found, key=lambda user: user.name), count


def capsules_of(db: Session, connection_id: str) -> list[CapsuleRow]:
    """Those whose Runs get it, by id."""
    return db.all(_of_capsules(connection_id).order_by(CapsuleRow.id))


def mark_changed(db: Session, connection_id: str) -> None:
    fetched = sa.select(CapsuleRow.id).join(SourceRow).filter_by(auth_connection_id=connection_id)
    for query in (fetched, _of_capsules(connection_id).with_only_columns(CapsuleRow.id)):
        db.changed.update(db.execute(query).scalars())


def of_capsule(db: Session, capsule: CapsuleRow) -> list[Use]:
    query = sa.select(ConnectionUseRow).filter_by(capsule_id=capsule.id)
    fields = {row.connection_id: row.fields for row in db.all(query)}
    if git := db.get(SourceRow, capsule.source_id).auth_connection_id:
        fields[git] = [_GIT]
    return [
        Use(id, name_of(db, id), db.find(ConnectionRow, id), fields[id]) for id in sorted(fields)
    ]


def rotations(found: Iterable[ConnectionRow | None]) -> dict[str, int]:
    """What a Run pins of its Connections. A Git credential has no part in a plan."""
    return {row.id: row.revision for row in found if row and row.revision and not row.kind}


def rotations_of(db: Session, connection_ids: Iterable[str]) -> dict[str, int]:
    return rotations(db.find(ConnectionRow, id) for id in connection_ids)
