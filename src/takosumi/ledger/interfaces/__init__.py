"""Reading Interfaces and their Bindings. The modules beside this one change them."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Forbidden, Invalid, NotFound
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.interfaces import BindingRow, InterfaceRow, OwnerKind
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas import codec
from takosumi.schemas import interfaces as wire
from takosumi.schemas.profiles import UI_SURFACE


@dataclass(frozen=True)
class Filter:
    type: str | None = None
    phase: wire.InterfacePhase | None = None
    owner_kind: OwnerKind | None = None
    owner_id: str | None = None
    include_retired: bool = False
    permission: str | None = None


def lock(db: Session, workspace_id: str) -> None:
    """A Workspace's Interfaces change one at a time, so none misses an apply that it raced with."""
    db.get(WorkspaceRow, workspace_id, lock=True)


def view(row: InterfaceRow) -> wire.Interface:
    origin = (
        {"source": "capsule_blueprint", "key": row.blueprint_key} if row.blueprint_key else None
    )
    owner = {"kind": row.owner_kind, "id": row.owner_id}
    return wire.Interface(
        metadata=wire.InterfaceMetadata.of(row, owner_ref=owner, materialized_from=origin),
        spec=row.spec,
        status=wire.InterfaceStatus.of(row),
    )


def binding_view(row: BindingRow) -> wire.InterfaceBinding:
    return wire.InterfaceBinding(
        metadata=wire.BindingMetadata.of(row),
        spec=wire.BindingSpec.of(row, subject_ref={"kind": row.subject_kind, "id": row.subject_id}),
        status=wire.BindingStatus.of(row),
    )


def live(db: Session, *where: sa.ColumnElement[bool]) -> list[InterfaceRow]:
    query = sa.select(InterfaceRow).where(InterfaceRow.phase != "Retired", *where)
    return db.all(query.order_by(InterfaceRow.id))


def live_bindings(db: Session, *where: sa.ColumnElement[bool]) -> list[BindingRow]:
    query = sa.select(BindingRow).where(BindingRow.phase != "Revoked", *where)
    return db.all(query.order_by(BindingRow.id))


def count_bindings(
    db: Session, interface_ids: list[str]
) -> dict[tuple[str, wire.BindingPhase], int]:
    """How many there are, by Interface and phase."""
    key = BindingRow.interface_id, BindingRow.phase
    query = sa.select(*key, sa.func.count()).where(BindingRow.interface_id.in_(interface_ids))
    return {(id, phase): count for id, phase, count in db.execute(query.group_by(*key))}


def principal_of(caller: Caller) -> str:
    return caller.oauth.principal_id if caller.oauth else caller.account_id


def held_by(principal_id: str) -> sa.ColumnElement[bool]:
    return (BindingRow.subject_id == principal_id) & (BindingRow.subject_kind == "Principal")


def _grants(caller: Caller, permission: str) -> sa.ColumnElement[bool]:
    """The caller's own Ready Bindings with that permission. Not LIKE: SQLite's ignores case."""
    listed, quoted = (
        sa.type_coerce(BindingRow.permissions, sa.Text),
        codec.dumps(permission).decode(),
    )
    has_it = sa.func.replace(listed, quoted, "") != listed
    return held_by(principal_of(caller)) & (BindingRow.phase == "Ready") & has_it


def _granted(
    caller: Caller, permission: str, *where: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    return (
        sa.select(BindingRow.id)
        .where(BindingRow.interface_id == InterfaceRow.id, _grants(caller, permission), *where)
        .where(BindingRow.observed_interface_revision == InterfaceRow.resolved_revision)
        .exists()
    )


def require_runtime_rules(caller: Caller, permission: str | None) -> None:
    """An app sees only what its Principal may call."""
    if caller.oauth and caller.workspace_id is None:
        raise Forbidden("This OAuth token is for no Workspace. Sign in with a workspace_id.")
    if caller.oauth and permission is None:
        raise Invalid("permission: is required with an OAuth token", field="permission")


def load(db: Session, caller: Caller, id: str, permission: str | None) -> InterfaceRow:
    row = access.load(db, caller, Action.READ, InterfaceRow, id)
    require_runtime_rules(caller, permission)
    if permission and not live(db, InterfaceRow.id == id, _granted(caller, permission)):
        raise NotFound(f'Interface {id} has no Ready Binding that gives you "{permission}".')
    return row


def _page(db: Session, window: Window, *where: sa.ColumnElement[bool]) -> wire.InterfacePage:
    rows, cursor = page(db, InterfaceRow, window, *where)
    return wire.InterfacePage(interfaces=list(map(view, rows)), next_cursor=cursor)


def list_interfaces(
    db: Session, caller: Caller, workspace_id: str, window: Window, only: Filter
) -> wire.InterfacePage:
    access.require(db, caller, Action.READ, workspace_id)
    require_runtime_rules(caller, only.permission)
    where = [InterfaceRow.workspace_id == workspace_id]
    for name in ("type", "phase", "owner_kind", "owner_id"):
        if (wanted := getattr(only, name)) is not None:
            where.append(getattr(InterfaceRow, name) == wanted)
    if not only.include_retired and only.phase != "Retired":
        where.append(InterfaceRow.phase != "Retired")
    if only.permission:
        where.append(_granted(caller, only.permission))
    return _page(db, window, *where)


def ui_surfaces(
    db: Session, caller: Caller, workspace_id: str, window: Window, capsule_id: str | None
) -> wire.InterfacePage:
    access.require(db, caller, Action.READ, workspace_id)
    undelivered = sa.type_coerce(BindingRow.delivery, sa.Text) == '{"type":"none"}'
    where = [
        InterfaceRow.workspace_id == workspace_id,
        InterfaceRow.type == UI_SURFACE.type,
        InterfaceRow.fits_profile.is_(True),
        _granted(caller, UI_SURFACE.permission, undelivered),
    ]
    return _page(db, window, *where, *([InterfaceRow.owner_id == capsule_id] if capsule_id else []))


def _bindings_of(
    db: Session, caller: Caller, id: str, permission: str | None
) -> sa.ColumnElement[bool]:
    of_it = BindingRow.interface_id == load(db, caller, id, permission).id
    return of_it & _grants(caller, permission) if permission else of_it


def list_bindings(
    db: Session,
    caller: Caller,
    id: str,
    window: Window,
    permission: str | None,
    *where: sa.ColumnElement[bool],
) -> wire.BindingPage:
    rows, cursor = page(db, BindingRow, window, _bindings_of(db, caller, id, permission), *where)
    return wire.BindingPage(bindings=list(map(binding_view, rows)), next_cursor=cursor)


def load_binding(
    db: Session, caller: Caller, id: str, binding_id: str, permission: str | None = None
) -> BindingRow:
    visible = _bindings_of(db, caller, id, permission)
    if row := db.first(sa.select(BindingRow).where(visible, BindingRow.id == binding_id)):
        return row
    raise NotFound(f"Interface {id} has no Binding {binding_id}.")
