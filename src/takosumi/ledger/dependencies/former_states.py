"""A terraform_remote_state that names where a Capsule's state used to be reads that Capsule."""

from collections.abc import Iterable

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import dependencies
from takosumi.ledger.dependencies import offered
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import DependencyPin, PlannedOutputs, StateRead
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.dependencies import DependencyCreate
from takosumi.schemas.selection import full_name

Reads = dict[str, str]  # places, by the digest of how a block spells each


def places(db: Session, workspace_id: str) -> list[str]:
    query = sa.select(CapsuleRow.former_state).filter_by(workspace_id=workspace_id)
    return list(filter(None, db.execute(query).scalars()))


def _holders(db: Session, workspace_id: str, wanted: Iterable[str]) -> dict[str | None, CapsuleRow]:
    """A destroyed one too, if none is live: what lies in its old place is no truer for that."""
    query = sa.select(CapsuleRow).filter_by(workspace_id=workspace_id)
    rows = db.all(query.where(CapsuleRow.former_state.in_({*wanted})).order_by(CapsuleRow.id))
    return {row.former_state: row for row in sorted(rows, key=lambda r: r.status != "destroyed")}


def _completed(db: Session, workspace_id: str, reads: Reads) -> Reads:
    """A `pg` block whose database comes from the environment means the one that has its table."""
    known = places(db, workspace_id) if any(p.startswith("pg://-/") for p in reads.values()) else []

    def whole(place: str) -> str:
        tail = place.removeprefix("pg://-")
        fitting = {it for it in known if it.startswith("pg://") and it.endswith(tail)}
        return fitting.pop() if tail != place and len(fitting) == 1 else place

    return {name: whole(place) for name, place in reads.items()}


def reads_of(pins: list[DependencyPin]) -> Reads:
    return {name: pin.read.place for pin in pins if pin.read for name in pin.read.spellings}


def _fill(
    pin: DependencyPin,
    read: StateRead,
    producer: CapsuleRow,
    consent: bool,
    output: offered.Offer | None,
) -> None:
    read.producer_id, pin.as_state, pin.sensitive = producer.id, True, consent or read.is_own
    if producer.status == "destroyed" or not (output or producer.current_state_version_id):
        fate = "is destroyed" if producer.status == "destroyed" else "has no state yet"
        read.problem = (
            f'The state at {read.place} has moved to "{full_name(producer)}", which {fate}.'
        )
        pin.outputs = {"": fate}
    elif output is None or read.is_own:
        read.is_raw, pin.state_version_id = True, producer.current_state_version_id or ""
        pin.outputs = {"": pin.state_version_id}
    else:
        pin.state_version_id, facts = output.state_version_id, output.facts
        pin.outputs = {n: f.fingerprint for n, f in facts.items() if consent or not f.sensitive}
        read.withheld = sorted(facts.keys() - pin.outputs.keys())
        if isinstance(output, PlannedOutputs):
            pin.planned_ref, pin.unknown = output.ref, output.unknown


def pins(
    db: Session, consumer: CapsuleRow, reads: Reads, planned: offered.Planned | None = None
) -> list[DependencyPin]:
    """It refuses nothing: the next commit may no longer read a place."""
    if not reads:
        return []
    reads = _completed(db, consumer.workspace_id, reads)
    holders, found = _holders(db, consumer.workspace_id, reads.values()), []
    trusted = {
        e.producer_capsule_id for e in dependencies.of_consumer(db, consumer.id) if e.sensitive
    }
    for place in sorted({*reads.values()}):
        read = StateRead(place=place, spellings=sorted(n for n in reads if reads[n] == place))
        blank = {"dependency_id": "", "state_version_id": "", "outputs": {}}
        pin = DependencyPin.model_validate(
            blank | {"variable": f"the state at {place}", "read": read}
        )
        if producer := holders.get(place):
            read.is_own = producer.id == consumer.id
            _fill(pin, read, producer, producer.id in trusted, offered.of(db, producer, planned))
        found.append(pin)
    return found


def _link(db: Session, consumer: CapsuleRow) -> None:
    holders = _holders(db, consumer.workspace_id, (consumer.state_reads or {}).values())
    wanted = {row.id: row for row in holders.values()}
    for edge in dependencies.of_consumer(db, consumer.id):
        if edge.former_state and not (wanted.pop(edge.producer_capsule_id, None) or edge.sensitive):
            dependencies.remove(db, None, edge)
    for producer in wanted.values():
        # Stacks that read each other go on doing so. Only one of the two can go first.
        if producer.status != "destroyed" and not dependencies.would_be_cycle(
            db, consumer, producer
        ):
            request = DependencyCreate(producer_capsule_id=producer.id, mode="remote_state")
            dependencies.add(db, None, consumer, request, from_code=True)


def link(db: Session, capsule_id: str, place: str | None) -> None:
    """Makes Dependencies of what the Capsule reads, and of what others read at its `place`."""
    capsule = db.get(CapsuleRow, capsule_id)
    db.get(WorkspaceRow, capsule.workspace_id, lock=True)
    _link(db, capsule)
    if place:
        query = sa.select(CapsuleRow).filter_by(workspace_id=capsule.workspace_id)
        query = query.where(CapsuleRow.state_reads.is_not(None), CapsuleRow.status != "destroyed")
        for reader in db.all(query.order_by(CapsuleRow.id)):
            if place in (reader.state_reads or {}).values():
                _link(db, reader)
