"""What each event is about, as a person would say it: a Run's event is about its Capsule."""

from collections.abc import Sequence

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.ids import by_prefix
from takosumi.ledger.tables.activity import ActivityRow
from takosumi.ledger.tables.dependencies import DependencyRow, ShareRow
from takosumi.ledger.tables.interfaces import BindingRow, IntentRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow

_OWNERS = {
    prefix: sa.select(id, owner).where(id.in_(sa.bindparam("ids", expanding=True)))
    for prefix, id, owner in (
        ("run", RunRow.id, sa.func.coalesce(RunRow.capsule_id, RunRow.source_id)),
        ("state", StateVersionRow.id, StateVersionRow.capsule_id),
        ("dep", DependencyRow.id, DependencyRow.consumer_capsule_id),
        ("oshare", ShareRow.id, ShareRow.producer_capsule_id),
        ("ifb", BindingRow.id, BindingRow.interface_id),
        ("intent", IntentRow.id, IntentRow.capsule_id),
    )
}


def of(db: Session, events: Sequence[ActivityRow]) -> dict[str, str]:
    """The subject's id, by the event's."""
    targets, owners = by_prefix(event.target_id for event in events), dict[str, str]()
    for prefix in targets.keys() & _OWNERS.keys():
        rows = db.execute(_OWNERS[prefix], ids=targets[prefix])
        owners |= {target: subject for target, subject in rows if subject}
    return {event.id: owners.get(event.target_id, event.target_id) for event in events}
