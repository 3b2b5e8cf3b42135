"""Which InstallConfig a Capsule's plans are made with, and the way back from one."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import activity, capsules, runs
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import RunRow, Stage

_CHANGED = "configuration_changed"


def require_no_apply(db: Session, capsule: CapsuleRow) -> None:
    capsules.require_idle(capsule)
    for run in runs.of_capsule(db, capsule.id, {Stage.APPLY_QUEUED}):
        message = f"Run {run.id} is about to be applied. Wait for it."
        raise Conflict(message, reason="capsule_locked")


def put_in_force(db: Session, capsule: CapsuleRow, config: ConfigRow) -> CapsuleRow:
    runs.expire_plans(db, capsule.id, _CHANGED, "The configuration changed.")
    return capsules.reconfigure(db, capsule, config)


def fallback(db: Session, capsule: CapsuleRow) -> str | None:
    """What was there before a re-adoption, as long as no apply has begun with that."""
    config = db.get(ConfigRow, capsule.install_config_id)
    last = runs.last_applied(db, capsule.id) if config.fallback_id else None
    return None if last and last.install_config_id == config.id else config.fallback_id


def restore(
    db: Session, capsule: CapsuleRow, config_id: str, actor: str | None, run_id: str | None = None
) -> None:
    last = runs.last_applied(
        db, capsule.id, RunRow.install_config_id == config_id, RunRow.state_version_id.is_not(None)
    )
    report_id = last.compatibility_report_id if last else None
    capsules.restore_configuration(db, capsule, db.get(ConfigRow, config_id), report_id)
    runs.expire_plans(db, capsule.id, _CHANGED, "Its configuration was discarded.")
    action = "capsule.configuration_restored"
    activity.record(db, actor, action, capsule, run_id, installConfigId=config_id)
