"""Whether a plan still describes its Capsule."""

from takosumi.base.database import Session
from takosumi.ledger import connections, runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import users
from takosumi.ledger.dependencies import pins
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.runs import RunRow

CONNECTION_CHANGED = "provider_connection_changed"


def _fate(connection: ConnectionRow | None, run: RunRow) -> str | None:
    """One that has only failed its test may pass the next, so its plans stay open."""
    if connection is None:
        return "was revoked"
    if connections.status_of(connection) == "expired":
        return "has expired"
    revision = users.rotations([connection]).get(connection.id)
    return "was rotated" if revision not in (None, run.rotations.get(connection.id)) else None


def why_outdated(db: Session, run: RunRow, capsule: CapsuleRow) -> tuple[str, str] | None:
    """A reason and a sentence."""
    if capsule.status in ("destroyed", "disabled"):
        return f"capsule_{capsule.status}", f"The Capsule is {capsule.status}."
    if capsule.current_state_version_id != run.base_state_version_id:
        generations = f"{run.base_state_generation} to {capsule.current_state_generation}"
        return "state_generation_mismatch", f"The state moved from generation {generations}."
    if capsule.install_config_id != run.install_config_id:
        return "configuration_changed", "The Capsule's configuration changed."
    for id in sorted(configs.settings_of(db, run).connection_ids):
        if fate := _fate(db.find(ConnectionRow, id), run):
            return CONNECTION_CHANGED, f'The Connection "{users.name_of(db, id)}" {fate}.'
    return pins.why_outdated(db, run, only_if_available=runs.is_destroy(run))
