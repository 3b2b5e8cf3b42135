"""What each event is about, as a person would say it: a Run's event is about its Capsule."""

from collections.abc import Sequence

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.dependencies import DependencyRow, ShareRow
from takosumi.ledger.tables.interfaces import BindingRow, IntentRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow


def of(db: Session, events: Sequence[ActivityRow]) -> dict[str, str]:
    """The subject's id, by the event's."""
    targets = {event.target_id for event in events}
    owners: dict[str, str] = {}
    for id, owner in (
        (RunRow.id, sa.func.coalesce(RunRow.capsule_id, RunRow.source_id)),
        (StateVersionRow.id, StateVersionRow.capsule_id),
        (DependencyRow.id, DependencyRow.consumer_capsule_id),
        (ShareRow.id, ShareRow.producer_capsule_id),
        (BindingRow.id, BindingRow.interface_id),
        (IntentRow.id, IntentRow.capsule_id),
    ):
        rows = db.execute(sa.select(id, owner).where(id.in_(targets)))
        owners |= {target: subject for target, subject in rows if subject}
    return {event.id: owners.get(event.target_id, event.target_id) for event in events}
