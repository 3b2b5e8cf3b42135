"""The Interfaces that are chosen for a Capsule's aliases, and those that could be."""

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.blueprints import InterfaceType
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.consumed import ConsumedInterface, OfferedInterface
from takosumi.schemas.selection import full_name


def fits(interface: InterfaceRow, wanted: InterfaceType) -> bool:
    """Whether an alias of that type may lead to it. It need not be Resolved just now."""
    is_offered = (
        interface.owner_kind == "Workspace" or interface.spec.access.visibility != "private"
    )
    is_alike = (interface.type, interface.version) == (wanted.type, wanted.version)
    return is_offered and is_alike and interface.phase != "Retired"


def _offer(db: Session, interface: InterfaceRow) -> OfferedInterface:
    owner = db.find(CapsuleRow, interface.owner_id)
    return OfferedInterface.of(interface, capsule=full_name(owner) if owner else None)


def fitting(db: Session, workspace_id: str, wanted: InterfaceType) -> list[OfferedInterface]:
    query = sa.select(InterfaceRow).filter_by(workspace_id=workspace_id, type=wanted.type)
    found = [_offer(db, row) for row in db.all(query) if fits(row, wanted)]
    return sorted(found, key=lambda offer: (offer.label, offer.id))


def list_offers(
    db: Session, caller: Caller, workspace_id: str, wanted: InterfaceType
) -> list[OfferedInterface]:
    access.require(db, caller, Action.READ, workspace_id)
    access.refuse_apps(caller)  # an app sees only what its Principal may call
    return fitting(db, workspace_id, wanted)


def applied_settings(db: Session, capsule: CapsuleRow) -> CapsuleSettings:
    """A configuration that nobody has applied grants nothing."""
    run = db.find(RunRow, capsule.applied_run_id) if capsule.status != "destroyed" else None
    config = db.find(ConfigRow, run.install_config_id) if run else None
    return config.settings if config else CapsuleSettings()


def of_settings(db: Session, settings: CapsuleSettings) -> list[ConsumedInterface]:
    found = []
    for need in settings.required_interfaces or []:
        row = db.find(InterfaceRow, settings.interface_for(need.key))
        found.append(
            ConsumedInterface(
                key=need.key,
                interface=need.interface,
                permissions=need.permissions,
                chosen=_offer(db, row) if row else None,
                available=bool(row and fits(row, need.interface)),
            )
        )
    return found


def of_capsule(db: Session, caller: Caller, capsule_id: str) -> list[ConsumedInterface]:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    return of_settings(db, db.get(ConfigRow, capsule.install_config_id).settings)


def of_config(
    db: Session, caller: Caller, config_id: str
) -> tuple[list[ConsumedInterface], list[ConsumedInterface]]:
    """All of them, and those that no manifest has asked for."""
    settings = access.load(db, caller, Action.READ, ConfigRow, config_id).settings
    found, asked = of_settings(db, settings), settings.manifest and settings.manifest.consumes
    return found, [use for use in found if use.key not in (asked or [])]


def of_plan(db: Session, run: RunRow) -> list[ConsumedInterface]:
    """Until it is applied, with what differs from the Capsule's last apply."""
    if not (isinstance(run.options, PlanOptions) and run.options.mode == "plan"):
        return []
    found = of_settings(db, db.get(ConfigRow, run.install_config_id).settings)
    if found and not run.apply_started_at:
        applied = applied_settings(db, db.get(CapsuleRow, run.capsule_id))
        before = {use.key: use.chosen for use in of_settings(db, applied)}
        for use in (use for use in found if use.chosen != before.get(use.key)):
            use.changed, use.previous = True, before.get(use.key)
    return found


def consumers_of(db: Session, interface: InterfaceRow) -> list[CapsuleRow]:
    """Those that have chosen it, as last applied or in the configuration that is in force."""
    naming = sa.select(ConfigRow.id).where(
        ConfigRow.workspace_id == interface.workspace_id,
        sa.type_coerce(ConfigRow.settings, sa.Text).contains(f'"{interface.id}"', autoescape=True),
    )
    applied = sa.exists().where(
        RunRow.id == CapsuleRow.applied_run_id, RunRow.install_config_id.in_(naming)
    )
    query = sa.select(CapsuleRow).where(
        CapsuleRow.workspace_id == interface.workspace_id,
        CapsuleRow.status != "destroyed",
        CapsuleRow.install_config_id.in_(naming) | applied,
    )
    return db.all(query)
