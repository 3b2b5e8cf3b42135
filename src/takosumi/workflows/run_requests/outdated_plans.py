"""Whether a plan still describes its Capsule."""

from takosumi.base.database import Session
from takosumi.ledger import runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import users
from takosumi.ledger.dependencies import pins
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow


def why_outdated(db: Session, run: RunRow, capsule: CapsuleRow) -> tuple[str, str] | None:
    """A reason and a sentence."""
    if capsule.status in ("destroyed", "disabled"):
        return f"capsule_{capsule.status}", f"The Capsule is {capsule.status}."
    if capsule.current_state_version_id != run.base_state_version_id:
        generations = f"{run.base_state_generation} to {capsule.current_state_generation}"
        return "state_generation_mismatch", f"The state moved from generation {generations}."
    if capsule.install_config_id != run.install_config_id:
        return "configuration_changed", "The Capsule's configuration changed."
    for id, revision in users.rotations_of(db, configs.settings_of(db, run).connection_ids).items():
        if run.rotations.get(id) != revision:
            return (
                "provider_connection_changed",
                f'The Connection "{users.name_of(db, id)}" was rotated.',
            )
    return pins.why_outdated(db, run, only_if_available=runs.is_destroy(run))
