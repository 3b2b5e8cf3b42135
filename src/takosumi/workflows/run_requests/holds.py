"""A failed producer holds back its consumers' plans in a RunGroup."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import dependencies
from takosumi.ledger.runs import groups
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.schemas.selection import as_argument, full_name


def failed_producer(db: Session, capsule: CapsuleRow, group_id: str) -> CapsuleRow | None:
    """It is mended once it is applied, and not when it is only planned again."""
    for producer in dependencies.upstream(db, capsule):
        is_member = producer.run_group_id == group_id
        if producer.status == "error" or (
            is_member and groups.member(db, group_id, producer.id, RunRow.stage == Stage.FAILED)
        ):
            return producer
    return None


def require_not_held(db: Session, run: RunRow, capsule: CapsuleRow) -> None:
    if run.run_group_id and (producer := failed_producer(db, capsule, run.run_group_id)):
        raise Conflict(
            f'"{full_name(capsule)}" depends on "{full_name(producer)}", whose update failed. '
            "Mend and apply that first. "
            f"To go ahead without it: `takosumi plan {as_argument(capsule)}`.",
            reason="producer_failed",
        )
