"""Capsules: one deployed module each, with its configuration and its state."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import digest, new_id
from takosumi.base.paging import Window, page
from takosumi.ledger import access
from takosumi.ledger import activity as activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import freezes, status
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow, ConnectionUseRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.capsules import Capsule, CapsulePage
from takosumi.schemas.capsules import CapsulePatch as CapsulePatch
from takosumi.schemas.installs import InstallCapsule
from takosumi.schemas.provider_lock import Lock
from takosumi.schemas.selection import full_name


def authority_guard(capsule: CapsuleRow) -> str:
    """Changes with the configuration and with the state, and never returns to an old value."""
    facts = f"{capsule.id} {capsule.install_config_id} {capsule.current_state_generation}"
    facts += f" {capsule.discards}" if capsule.discards else ""
    return digest(facts.encode())


def view(capsule: CapsuleRow) -> Capsule:
    # Only a ready report can become a Capsule's.
    return Capsule.of(
        capsule,
        slug=capsule.name,
        auto_update=capsule.auto_update_by is not None,
        auto_update_paused=capsule.is_paused or None,
        authority_guard=authority_guard(capsule),
        compatibility_status="ready",
        freeze=freezes.of(capsule),
    )


def get(db: Session, caller: Caller, capsule_id: str) -> Capsule:
    return view(access.load(db, caller, Action.READ, CapsuleRow, capsule_id))


def lock(db: Session, caller: Caller, capsule_id: str, action: Action = Action.WRITE) -> CapsuleRow:
    """Every change to a Capsule or its Runs takes this lock first."""
    return access.load(db, caller, action, CapsuleRow, capsule_id, lock=True)


def require_live(capsule: CapsuleRow) -> None:
    if capsule.status in ("destroyed", "disabled"):
        advice = (
            "Enable it first" if capsule.status == "disabled" else "Install it again to deploy it"
        )
        raise Conflict(
            f'Capsule "{full_name(capsule)}" is {capsule.status}. {advice}.',
            reason=f"capsule_{capsule.status}",
        )


def require_idle(capsule: CapsuleRow) -> None:
    if capsule.applying_run_id:
        raise Conflict(
            f'Run {capsule.applying_run_id} holds the write lock of "{full_name(capsule)}". '
            "Wait for it to end. If it was interrupted, check its resources and acknowledge it.",
            reason="capsule_locked",
            runId=capsule.applying_run_id,
        )


def create(
    db: Session,
    actor: str,
    project_id: str,
    wanted: InstallCapsule,
    snapshot: SnapshotRow,
    config: ConfigRow,
) -> CapsuleRow | None:
    """None if its name is taken."""
    _require_free_place(db, snapshot.workspace_id, config, None)
    capsule = db.insert_new(
        CapsuleRow,
        id=new_id("cap"),
        workspace_id=snapshot.workspace_id,
        project_id=project_id,
        name=wanted.name,
        environment=wanted.environment,
        status=status.INITIAL,
        created_by=actor,
        source_id=snapshot.source_id,
        lane_ref=snapshot.ref,
        lane_path=snapshot.path,
        install_config_id=config.id,
        compatibility_report_id=config.compatibility_report_id,
        former_state=config.settings.former_state,
    )
    if capsule is None:
        return None
    _record_uses(db, capsule, config)
    return freezes.inherit(db, capsule)


def _record_uses(db: Session, capsule: CapsuleRow, config: ConfigRow) -> None:
    db.delete(ConnectionUseRow, ConnectionUseRow.capsule_id == capsule.id)
    for id, fields in config.settings.connection_fields.items():
        db.add(ConnectionUseRow(connection_id=id, capsule_id=capsule.id, fields=fields))


def rename(db: Session, capsule: CapsuleRow, name: str) -> CapsuleRow:
    db.get(WorkspaceRow, capsule.workspace_id, lock=True)
    place = (
        CapsuleRow.project_id == capsule.project_id,
        CapsuleRow.environment == capsule.environment,
    )
    for other in live(db, *place, CapsuleRow.name == name):
        raise Conflict(
            f'There is already a Capsule "{full_name(other)}". Choose another name.',
            reason="duplicate_capsule",
            capsuleId=other.id,
        )
    db.changed.add(capsule.id)
    let_out_of = freezes.covering(db, capsule)  # or it could not be renamed
    return freezes.inherit(db, db.update(CapsuleRow, capsule.id, name=name), let_out_of)


def holder_of(db: Session, workspace_id: str, place: str | None) -> CapsuleRow | None:
    """The live Capsule whose state used to be there."""
    mine = CapsuleRow.workspace_id == workspace_id, CapsuleRow.former_state == place
    return next(iter(live(db, *mine)), None) if place else None


def _require_free_place(db: Session, workspace_id: str, config: ConfigRow, own: str | None) -> None:
    if place := config.settings.former_state:
        db.get(WorkspaceRow, workspace_id, lock=True)
        if (other := holder_of(db, workspace_id, place)) and other.id != own:
            raise Conflict(
                f'The state at {place} has already moved to "{full_name(other)}".',
                reason="former_state_taken",
                capsuleId=other.id,
            )


def give_up_place(db: Session, capsule: CapsuleRow) -> None:
    db.update(CapsuleRow, capsule.id, former_state=None)


def record_reads(db: Session, capsule_id: str, reads: dict[str, str]) -> None:
    db.update(CapsuleRow, capsule_id, state_reads=reads or None)


def reconfigure(db: Session, capsule: CapsuleRow, config: ConfigRow) -> CapsuleRow:
    old = db.get(ConfigRow, capsule.install_config_id).settings
    if config.settings.former_state != capsule.former_state:
        _require_free_place(db, capsule.workspace_id, config, capsule.id)
    db.changed.add(capsule.id)
    _record_uses(db, capsule, config)
    has_new_secrets = config.settings.secret_names != old.secret_names
    return db.update(
        CapsuleRow,
        capsule.id,
        needs_index=capsule.needs_index or has_new_secrets,  # an address may hold one
        former_state=config.settings.former_state,
        install_config_id=config.id,
        compatibility_report_id=config.compatibility_report_id,
        same_code=capsule.same_code if old.reads == config.settings.reads else [],
    )


def restore_configuration(
    db: Session, capsule: CapsuleRow, config: ConfigRow, report_id: str | None
) -> CapsuleRow:
    """`report_id` is of the code that was last applied with it."""
    reconfigure(db, capsule, config)
    return db.update(
        CapsuleRow,
        capsule.id,
        compatibility_report_id=report_id or config.compatibility_report_id,
        discards=capsule.discards + 1,
    )


def set_auto_update(db: Session, capsule: CapsuleRow, account_id: str | None) -> CapsuleRow:
    """Turning it on also resumes it, and lets it take the newest commit that is known."""
    db.changed.add(capsule.id)
    origin = "observed" if account_id else capsule.head_origin
    return db.update(
        CapsuleRow, capsule.id, auto_update_by=account_id, is_paused=False, head_origin=origin
    )


def take_write_lock(db: Session, run: RunRow) -> None:
    db.update_where(CapsuleRow, CapsuleRow.id == run.capsule_id, applying_run_id=run.id)


def release_write_lock(db: Session, run: RunRow) -> None:
    """If this Run holds it."""
    held = (CapsuleRow.id == run.capsule_id) & (CapsuleRow.applying_run_id == run.id)
    if db.update_where(CapsuleRow, held, applying_run_id=None):
        db.changed.add(run.capsule_id or "")


def pin_new_providers(db: Session, capsule: CapsuleRow, lock: Lock) -> None:
    """A provider's first version is kept from its first plan on. Only an apply moves it."""
    if lock.keys() - capsule.provider_lock.keys():
        db.update(CapsuleRow, capsule.id, provider_lock=lock | capsule.provider_lock)


def adopt_providers(db: Session, run: RunRow, lock: Lock) -> None:
    """The Run wrote the current state, so its providers and its report go with that."""
    db.update(
        CapsuleRow,
        run.capsule_id or "",
        provider_lock=lock,
        compatibility_report_id=run.compatibility_report_id or "",
    )


def record_deployment(db: Session, run: RunRow) -> None:
    db.update_where(CapsuleRow, CapsuleRow.id == run.capsule_id, applied_run_id=run.id)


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
