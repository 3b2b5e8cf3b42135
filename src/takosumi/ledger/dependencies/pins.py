"""Which Outputs a consumer would get now, and whether those are the ones that a Run got."""

from functools import partial

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.base.ids import new_id
from takosumi.ledger import dependencies
from takosumi.ledger.dependencies import former_states, offered, shares
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.dependencies import DependencyRow, DependencySnapshotRow
from takosumi.ledger.tables.documents import DependencyPin, PlannedOutputs
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.dependencies import SharedOutput

KNOWN_AFTER_APPLY = "input_known_after_apply"


def known_after_apply(name: str) -> Conflict:
    message = (
        f'It cannot be planned yet: its producer\'s new Output "{name}" is known only after apply.'
    )
    return Conflict(message, reason=KNOWN_AFTER_APPLY)


def _removal(dependency: DependencyRow) -> str:
    names = ", ".join(item.to for item in dependency.outputs.values())
    return f"Remove the Dependency that sets {names}." if names else "Remove that Dependency."


def _unavailable(dependency: DependencyRow, producer: CapsuleRow, problem: str) -> Conflict:
    if producer.status == "destroyed":
        problem = f"which is destroyed. {_removal(dependency)}"
    name = dependencies.name_for(dependency.workspace_id, producer)
    return Conflict(
        f"This Capsule depends on {name}, {problem}",
        reason="dependency_outputs_unavailable",
    )


def _pins(
    db: Session, dependency: DependencyRow, planned: offered.Planned | None
) -> list[DependencyPin]:
    producer = db.get(CapsuleRow, dependency.producer_capsule_id)
    output = offered.of(db, producer, planned)
    ahead = output if isinstance(output, PlannedOutputs) else None
    unknown = ahead.unknown if ahead else []
    facts = output.facts if output else {}
    version_id, found = output.state_version_id if output else "", []
    pin = partial(DependencyPin, dependency_id=dependency.id, state_version_id=version_id)
    pin = partial(pin, planned_ref=ahead.ref if ahead else None)
    shared = shares.shared_with(db, dependency.workspace_id, producer.id)
    unavailable = partial(_unavailable, dependency, producer)
    for mapping in dependency.outputs.values():
        source = SharedOutput(name=mapping.output, sensitive=bool(mapping.sensitive))
        if dependency.visibility == "cross_workspace":
            if mapping.output not in shared:
                giver = dependencies.name_for(dependency.workspace_id, producer)
                message = f'The share of "{mapping.output}" from {giver} was revoked.'
                raise Conflict(f"{message} {_removal(dependency)}", reason="output_share_revoked")
            source = shared[mapping.output]
        # An optional Output that is null leaves the variable its own value.
        fact = offered.fact(db, output, source.name) if mapping.required else facts.get(source.name)
        later = [source.name] if source.name in unknown else []
        if fact is None or (fact.sensitive and not source.sensitive):
            if not mapping.required:
                found.append(pin(variable=mapping.to, outputs={}, unknown=later))
                continue
            if later and fact is None:
                raise known_after_apply(source.name)
            cause = "is missing. Apply it first."
            if output:
                cause = "is missing. Apply a commit that has it, or remove the Dependency."
            if fact:
                why = dependency.visibility != "cross_workspace" and fact.why
                cause = f"{why or 'is sensitive'}. Mark its mapping sensitive."
            raise unavailable(f'whose Output "{mapping.output}" {cause}')
        if wrong := {mapping.type, source.type} - {None, *fact.types}:
            raise unavailable(f'whose Output "{mapping.output}" is no {wrong.pop()}.')
        found.append(
            pin(
                variable=mapping.to,
                outputs={source.name: fact.fingerprint},
                sensitive=fact.sensitive,
                unknown=later,
            )
        )
    if dependency.mode == "remote_state":
        if output is None:
            raise unavailable("which has no Outputs. Apply it first.")
        found.append(
            pin(
                variable=dependencies.state_variable(producer, dependency),
                outputs={name: f.fingerprint for name, f in facts.items() if not f.sensitive},
                as_state=True,
                unknown=unknown,
            )
        )
    return found


def declared(
    db: Session, capsule_id: str, planned: offered.Planned | None = None
) -> list[DependencyPin]:
    edges = (edge for edge in dependencies.of_consumer(db, capsule_id) if not edge.former_state)
    return [pin for edge in edges for pin in _pins(db, edge, planned)]


def current(
    db: Session, capsule: CapsuleRow, planned: offered.Planned | None = None
) -> list[DependencyPin]:
    reads = capsule.state_reads or {}
    return declared(db, capsule.id, planned) + former_states.pins(db, capsule, reads, planned)


def as_read_by(
    db: Session, capsule: CapsuleRow, now: list[DependencyPin], own: list[DependencyPin]
) -> list[DependencyPin]:
    """What a Run with the pins `own` would get now. Its code may read other places."""
    if (reads := former_states.reads_of(own)) == former_states.reads_of(now):
        return now
    return [pin for pin in now if not pin.read] + former_states.pins(db, capsule, reads)


def store(db: Session, workspace_id: str, pins: list[DependencyPin]) -> str | None:
    if not pins:
        return None
    row = db.insert(
        DependencySnapshotRow, id=new_id("depsnap"), workspace_id=workspace_id, pins=pins
    )
    return row.id


def of_run(db: Session, run: RunRow) -> list[DependencyPin]:
    snapshot = db.find(DependencySnapshotRow, run.dependency_snapshot_id)
    return snapshot.pins if snapshot else []


def values(pins: list[DependencyPin]) -> dict[str, dict[str, str]]:
    """The fingerprints that each variable is set from."""
    others = (pin for pin in pins if not (pin.read and pin.read.is_own))
    return {pin.variable: pin.outputs for pin in others if pin.outputs or pin.as_state}


def wiring(pins: list[DependencyPin]) -> set[tuple[str, str]]:
    return {(pin.variable, pin.dependency_id) for pin in pins if not pin.read}


def why_outdated(
    db: Session, run: RunRow, *, only_if_available: bool = False
) -> tuple[str, str] | None:
    """A reason and a sentence, unless the Run's Capsule would get the same values today."""
    capsule, own = db.get(CapsuleRow, run.capsule_id), of_run(db, run)
    try:
        now = as_read_by(db, capsule, declared(db, capsule.id), own)
    except Conflict as refusal:
        if only_if_available:
            return None
        revoked = refusal.reason == "output_share_revoked"
        return refusal.reason if revoked else "dependency_snapshot_stale", refusal.message
    gone = {pin.variable for pin in now if only_if_available and pin.read and pin.read.problem}
    old, new = (values([pin for pin in pins if pin.variable not in gone]) for pins in (own, now))
    if changed := sorted(name for name in old | new if old.get(name) != new.get(name)):
        return "dependency_snapshot_stale", f"A Dependency has changed {', '.join(changed)}."
    return None
