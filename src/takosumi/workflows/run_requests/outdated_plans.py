"""Whether a plan still describes its Capsule."""

from takosumi.base.database import Session
from takosumi.ledger import runs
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
    return pins.why_outdated(db, run, only_if_available=runs.is_destroy(run))
