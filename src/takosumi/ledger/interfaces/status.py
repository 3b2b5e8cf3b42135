"""An Interface's status. Recording the same again writes nothing."""

from dataclasses import dataclass, field
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger.interfaces.conditions import NotReady, ready, with_condition
from takosumi.ledger.interfaces.validation import refuse_secrets
from takosumi.ledger.tables.interfaces import InterfaceRow
from takosumi.schemas import codec
from takosumi.schemas.interfaces import Condition, InterfacePhase, Provenance
from takosumi.schemas.profiles import PROFILES

_OWN_CONDITIONS = ("Ready", "FitsProfile")
_MOST_REPORTED = 16


@dataclass
class Resolution:
    values: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Provenance] = field(default_factory=dict)
    uri: str | None = None


def _save(
    db: Session,
    row: InterfaceRow,
    phase: InterfacePhase,
    conditions: list[Condition],
    found: Resolution | None = None,
    *,
    fits_profile: bool = False,
) -> InterfaceRow:
    values, provenance, uri = (
        (found.values, found.provenance, found.uri) if found else (None, None, None)
    )
    is_same = codec.canonical((phase, row.generation, values)) == codec.canonical(
        (row.phase, row.observed_generation, row.resolved_inputs)
    )
    if is_same and codec.canonical((provenance, uri, fits_profile, conditions)) == codec.canonical(
        (row.provenance, row.resource_uri, row.fits_profile, row.conditions)
    ):
        return row
    return db.update(
        InterfaceRow,
        row.id,
        phase=phase,
        observed_generation=row.generation,
        resolved_revision=row.resolved_revision + (phase == "Resolved" and not is_same),
        resolved_inputs=values,
        provenance=provenance,
        resource_uri=uri,
        fits_profile=fits_profile,
        conditions=conditions,
    )


def mark_resolved(db: Session, interface: InterfaceRow, found: Resolution) -> InterfaceRow:
    profile = PROFILES.get((interface.type, interface.version))
    problems = profile.problems(interface.spec, found.values) if profile else []
    kept = [item for item in interface.conditions if problems or item.type != "FitsProfile"]
    conditions = with_condition(kept, ready(interface.generation))
    if problems:
        misfit = Condition(
            type="FitsProfile",
            status="false",
            reason="InvalidProfile",
            message="; ".join(problems),
            observed_generation=interface.generation,
        )
        conditions = with_condition(conditions, misfit)
    fits = bool(profile and not problems)
    return _save(db, interface, "Resolved", conditions, found, fits_profile=fits)


def mark_unresolved(db: Session, interface: InterfaceRow, problem: NotReady) -> InterfaceRow:
    kept = [item for item in interface.conditions if item.type != "FitsProfile"]
    conditions = with_condition(kept, problem.condition(interface.generation))
    return _save(db, interface, problem.phase, conditions)


def report(db: Session, interface: InterfaceRow, reported: list[Condition]) -> InterfaceRow:
    """What a deployment says of itself. It decides nothing."""
    conditions, seen = interface.conditions, {"observed_generation": interface.generation}
    for condition in reported:
        if condition.type in _OWN_CONDITIONS:
            raise Invalid(f"conditions: {condition.type} is set by this server. Use another type.")
        refuse_secrets(conditions=[condition.reason, condition.message])
        conditions = with_condition(conditions, condition.model_copy(update=seen))
    if sum(item.type not in _OWN_CONDITIONS for item in conditions) > _MOST_REPORTED:
        raise Invalid(f"conditions: an Interface keeps at most {_MOST_REPORTED} types.")
    return db.update(InterfaceRow, interface.id, conditions=conditions)
