"""The index of what a Workspace has deployed. A search reads only the Capsules that can match."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import digest
from takosumi.base.paging import Window, bad_cursor, pack_cursor, unpack_cursor
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import LIVE, NEEDS_INDEX, CapsuleRow
from takosumi.ledger.tables.runs import PlanRow
from takosumi.ledger.tables.state import ResourceRow, ResourceTermRow
from takosumi.schemas.resources import (
    DeployedResource,
    ResourcePage,
    ResourceQuery,
    VersionInUse,
    VersionsInUse,
)

_WORD = re.compile(r"[^\W_]+")
_TERM = 12  # characters
_LONGEST_KEY = 300  # PostgreSQL's indexes take about 2,700 bytes
_RARE = 64  # a word with fewer terms leads straight to its Capsules
_MOST_WORDS = 8


@dataclass(frozen=True)
class Entry:
    address: str
    type: str
    module: str
    provider_source: str
    is_tainted: bool


def _keyed(entries: Iterable[Entry]) -> dict[str, Entry]:
    """Addresses with a masked key can be alike."""
    found, seen = {}, Counter[str]()
    for entry in entries:
        key = entry.address
        key = key[:_LONGEST_KEY] + digest(key.encode()) if key[_LONGEST_KEY:] else key
        seen[key] += 1
        found[key if seen[key] == 1 else f"{key} {seen[key]}"] = entry
    return found


def _terms(entries: Iterable[Entry]) -> set[bytes]:
    words = {word for entry in entries for word in _WORD.findall(entry.address.lower())}
    return {word[at : at + _TERM].encode() for word in words for at in range(len(word))}


def _batches(keys: Iterable[str | bytes]) -> Iterator[list[str | bytes]]:
    rest = iter(keys)
    while batch := list(islice(rest, 500)):
        yield batch


def write(db: Session, capsule: CapsuleRow, entries: Iterable[Entry]) -> None:
    """Only what differs is written, so an ordinary apply writes nothing."""
    home: dict[str, Any] = {"workspace_id": capsule.workspace_id, "capsule_id": capsule.id}
    its = ResourceRow.workspace_id == capsule.workspace_id, ResourceRow.capsule_id == capsule.id
    old = {
        row.key: Entry(row.address, row.type, row.module, row.provider_source, row.is_tainted)
        for row in db.all(sa.select(ResourceRow).where(*its))
    }
    new = _keyed(entries)
    for keys in _batches(key for key in old if old[key] != new.get(key)):
        db.delete(ResourceRow, *its, ResourceRow.key.in_(keys))
    db.add(
        *(
            ResourceRow(
                **home,
                **asdict(entry),
                key=key,
                folded=entry.address.lower(),
                provider_name=entry.provider_source.rpartition("/")[2].lower(),
            )
            for key, entry in new.items()
            if entry != old.get(key)
        )
    )
    if old.keys() != new.keys():
        before, after = _terms(old.values()), _terms(new.values())
        for terms in _batches(before - after):
            mine = ResourceTermRow.capsule_id == capsule.id
            db.delete(ResourceTermRow, mine, ResourceTermRow.term.in_(terms))
        db.add(*(ResourceTermRow(**home, term=term) for term in after - before))
    db.update(CapsuleRow, capsule.id, needs_index=False, updated_at=CapsuleRow.updated_at)


def unindexed(db: Session, workspace_id: str | None = None) -> list[str]:
    query = sa.select(CapsuleRow.id).where(NEEDS_INDEX)
    return list(
        db.execute(query.filter_by(workspace_id=workspace_id) if workspace_id else query).scalars()
    )


def _module_name(text: str) -> str:
    return text if text.startswith("module.") else f"module.{text}"


def _conditions(wanted: ResourceQuery) -> Iterator[sa.ColumnElement[bool]]:
    for part in wanted.q.lower().split():
        yield ResourceRow.folded.contains(part, autoescape=True)
    if "*" in wanted.type:
        yield ResourceRow.type.like(re.sub(r"[%_/]", r"/\g<0>", wanted.type).replace("*", "%"), "/")
    elif wanted.type:
        yield ResourceRow.type == wanted.type
    if provider := wanted.provider.lower():
        yield ResourceRow.provider_name == provider.rpartition("/")[2]
        yield ("/" + ResourceRow.provider_source).endswith(f"/{provider}", autoescape=True)
    if wanted.module:
        path, name = "." + ResourceRow.module + ".", _module_name(wanted.module)
        yield sa.or_(*(path.contains(f".{name}{end}", autoescape=True) for end in ".["))


def _holders(db: Session, workspace_id: str, wanted: ResourceQuery) -> set[str] | None:
    """The Capsules that have all of its rare words. None if it has no such word."""
    text = " ".join([wanted.q, wanted.module, wanted.type if "*" in wanted.type else ""])
    found: set[str] | None = None
    for word in sorted({*_WORD.findall(text.lower())}, key=len, reverse=True)[:_MOST_WORDS]:
        start = word[:_TERM].encode()
        query = sa.select(ResourceTermRow.capsule_id).filter_by(workspace_id=workspace_id)
        query = query.where(ResourceTermRow.term.between(start, start + b"\xff"))
        if len(ids := db.execute(query.limit(_RARE)).scalars().all()) < _RARE:
            found = {*ids} if found is None else found & {*ids}
    return found


def _after(cursor: str) -> tuple[str, str]:
    try:
        capsule_id, key = unpack_cursor(cursor).decode().split(" ", 1)
    except ValueError:
        raise bad_cursor() from None
    if "\0" in capsule_id + key:
        raise bad_cursor()
    return capsule_id, key


def search(db: Session, workspace_id: str, wanted: ResourceQuery, window: Window) -> ResourcePage:
    """By Capsule, in the order in which they were installed, and then by address."""
    query = sa.select(ResourceRow).filter_by(workspace_id=workspace_id).where(*_conditions(wanted))
    if (ids := _holders(db, workspace_id, wanted)) is not None:
        query = query.where(ResourceRow.capsule_id.in_(ids))
    order = ResourceRow.capsule_id, ResourceRow.key
    if window.cursor is not None:
        query = query.where(sa.tuple_(*order) > _after(window.cursor))
    rows = db.all(query.order_by(*order).limit(window.limit + 1))
    shown, cursor = rows[: window.limit], None
    if rows[window.limit :]:
        last = f"{shown[-1].capsule_id} {shown[-1].key}"
        cursor = pack_cursor(last.encode())
    columns = CapsuleRow.id, CapsuleRow.name, CapsuleRow.environment, CapsuleRow.provider_lock
    named = sa.select(*columns).where(CapsuleRow.id.in_({row.capsule_id for row in shown}))
    capsules = {capsule.id: capsule for capsule in db.execute(named)}
    found = []
    for row in shown:
        capsule = capsules[row.capsule_id]
        pin = capsule.provider_lock.get(row.provider_source)
        found.append(
            DeployedResource(
                capsule_id=capsule.id,
                capsule_name=capsule.name,
                environment=capsule.environment,
                address=row.address,
                type=row.type,
                module=row.module or None,
                provider_source=row.provider_source or None,
                provider_version=pin and pin.version,
                tainted=row.is_tainted or None,
            )
        )
    return ResourcePage(resources=found, next_cursor=cursor)


def versions(db: Session, caller: Caller, workspace_id: str) -> VersionsInUse:
    """Those with which each Capsule was last applied."""
    access.require(db, caller, Action.READ, workspace_id)
    query = sa.select(CapsuleRow.id, CapsuleRow.provider_lock, PlanRow.opentofu_version)
    query = query.join(PlanRow, PlanRow.id == CapsuleRow.applied_run_id)
    users: dict[tuple[str, str], list[str]] = {}
    for id, lock, opentofu in db.execute(
        query.where(CapsuleRow.workspace_id == workspace_id, LIVE)
    ):
        for key in [("opentofu", opentofu), *((name, pin.version) for name, pin in lock.items())]:
            users.setdefault(key, []).append(id)

    def order(key: tuple[str, str]) -> tuple[bool, str, list[int]]:
        return key[0] != "opentofu", key[0], [int(part) for part in re.findall(r"\d+", key[1])]

    return VersionsInUse(
        versions=[
            VersionInUse(name=name, version=version, capsule_ids=sorted(users[name, version]))
            for name, version in sorted(users, key=order)
        ]
    )
