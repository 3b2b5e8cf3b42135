"""Capsules: one deployed module each, with its configuration and its state."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest
from takosumi.base.paging import Window, page
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.schemas.capsules import Capsule, CapsulePage, CapsulePatch


def authority_guard(capsule: CapsuleRow) -> str:
    """Changes with the configuration and with the state. Neither ever returns to an old value."""
    facts = f"{capsule.id} {capsule.install_config_id} {capsule.current_state_generation}"
    return digest(facts.encode())


def view(capsule: CapsuleRow) -> Capsule:
    # Only a ready report can become a Capsule's.
    return Capsule.of(
        capsule,
        slug=capsule.name,
        auto_update=capsule.auto_update_by is not None,
        authority_guard=authority_guard(capsule),
        compatibility_status="ready",
    )


def get(db: Session, caller: Caller, capsule_id: str) -> Capsule:
    return view(access.load(db, caller, Action.READ, CapsuleRow, capsule_id))


def lock(db: Session, caller: Caller, capsule_id: str, action: Action = Action.WRITE) -> CapsuleRow:
    """Every change to a Capsule or its Runs takes this lock first."""
    return access.load(db, caller, action, CapsuleRow, capsule_id, lock=True)


def require_live(capsule: CapsuleRow) -> None:
    if capsule.status in ("destroyed", "disabled"):
        raise Conflict(
            f'Capsule "{capsule.name}" is {capsule.status}. Install it again to deploy it.',
            reason=f"capsule_{capsule.status}",
        )


def require_idle(capsule: CapsuleRow) -> None:
    if capsule.applying_run_id:
        raise Conflict(
            f'Run {capsule.applying_run_id} holds the write lock of "{capsule.name}". '
            "Wait for it to end. If it was interrupted, check its resources and acknowledge it.",
            reason="capsule_locked",
            runId=capsule.applying_run_id,
        )


def update(db: Session, caller: Caller, capsule_id: str, patch: CapsulePatch) -> Capsule:
    capsule = lock(db, caller, capsule_id)
    require_live(capsule)
    changes: dict[str, str | None] = {"status": patch.status} if patch.status else {}
    if patch.auto_update is not None:
        changes["auto_update_by"] = caller.account_id if patch.auto_update else None
    if changes:
        capsule = db.update(CapsuleRow, capsule.id, **changes)
        activity.record(db, caller.account_id, "capsule.updated", capsule, changes=patch)
    return view(capsule)


def live(db: Session, *where: sa.ColumnElement[bool]) -> list[CapsuleRow]:
    """By id, which is also the order in which several are locked."""
    query = sa.select(CapsuleRow).where(CapsuleRow.status != "destroyed", *where)
    return db.all(query.order_by(CapsuleRow.id))


def list_capsules(
    db: Session,
    caller: Caller,
    workspace_id: str,
    window: Window,
    include_destroyed: bool = True,
    name: str | None = None,
) -> CapsulePage:
    access.require(db, caller, Action.READ, workspace_id)
    where = [CapsuleRow.workspace_id == workspace_id]
    where += [] if include_destroyed else [CapsuleRow.status != "destroyed"]
    where += [] if name is None else [CapsuleRow.name == name]
    rows, cursor = page(db, CapsuleRow, window, *where)
    return CapsulePage(capsules=list(map(view, rows)), next_cursor=cursor)
