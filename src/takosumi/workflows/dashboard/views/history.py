"""A Capsule's StateVersions, and what differs between two of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, NotFound
from takosumi.base.paging import Window, page
from takosumi.ledger import access, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.runner.diff.states import resource_changes
from takosumi.runner.diff.values import Comparison, Tolerance
from takosumi.runner.masking import Masker
from takosumi.runner.tofu.state import State, read_state
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff, ResourceChange, ValueChange
from takosumi.schemas.runs import Run
from takosumi.workflows.execution.secrets import address_masker
from takosumi.workflows.services import Services

_MOST_PLANS = 20


@dataclass(frozen=True)
class Entry:
    version: StateVersionRow
    run: Run
    snapshot: SnapshotRow | None


@dataclass(frozen=True)
class Difference:
    before: Entry | None
    after: Entry
    resources: list[ResourceChange]
    outputs: list[ValueChange]


def _entry(db: Session, version: StateVersionRow) -> Entry:
    run = views.brief(db.get(RunRow, version.created_by_run_id))
    return Entry(version, run, db.find(SnapshotRow, version.source_snapshot_id))


def entries(
    db: Session, caller: Caller, capsule_id: str, window: Window
) -> tuple[list[Entry], str | None]:
    """Newest first."""
    access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    its = StateVersionRow.capsule_id == capsule_id
    rows, cursor = page(db, StateVersionRow, window, its, descending=True)
    return [_entry(db, row) for row in rows], cursor


def _in_line(capsule_id: str) -> sa.Select[StateVersionRow]:
    return sa.select(StateVersionRow).filter_by(capsule_id=capsule_id).where(sa.text("NOT beside"))


def _generation(db: Session, capsule_id: str, generation: int) -> Entry:
    version = db.first(_in_line(capsule_id).where(StateVersionRow.generation == generation))
    if version is None:
        raise NotFound("This Capsule has no such generation. Choose one from its history.")
    return _entry(db, version)


def _diff_refs(db: Session, capsule_id: str, first: int, last: int) -> list[str]:
    """Of the plans that made these generations."""
    between = _in_line(capsule_id).where(StateVersionRow.generation.between(first, last))
    versions = db.all(between.order_by(StateVersionRow.generation.desc()).limit(_MOST_PLANS))
    run_ids = [version.created_by_run_id for version in versions]
    return list(db.execute(sa.select(PlanRow.diff_ref).where(PlanRow.id.in_(run_ids))).scalars())


def _published(db: Session, s: Services, entry: Entry | None) -> dict[str, Any]:
    """The Outputs that members could read while this version was current."""
    row = db.find(OutputRow, entry.run.output_id) if entry else None
    return outputs.view(s.vault, row).workspace_outputs if row else {}


def _output_changes(
    before: State, after: State, was_shown: dict[str, Any], is_shown: dict[str, Any]
) -> Iterator[ValueChange]:
    old, new = before.outputs or {}, after.outputs or {}
    for name in sorted(old | new):
        if codec.canonical(old.get(name)) != codec.canonical(new.get(name)):
            action = "create" if name not in old else "update" if name in new else "delete"
            if (name in old and name not in was_shown) or (name in new and name not in is_shown):
                yield ValueChange(path=name, action=action, sensitive=True)
            else:
                sides = was_shown.get(name), is_shown.get(name)
                found = Comparison(Masker(), Tolerance.NOTHING).changes(*sides, (name,))
                yield from (change for _, change in found)


def _state(s: Services, entry: Entry | None) -> State:
    try:
        return read_state(state.document(s.blobs, entry.version) if entry else None)
    except ValueError:
        raise Conflict("One of these states cannot be read. Choose another.") from None


def compare(s: Services, caller: Caller, capsule_id: str, first: int, second: int) -> Difference:
    """Between two generations. Generation 0 is the empty state before the first."""
    with s.database.read() as db:
        access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
        before = _generation(db, capsule_id, first) if first else None
        after = _generation(db, capsule_id, second)
        refs = _diff_refs(db, capsule_id, min(first, second) + 1, max(first, second))
        published = _published(db, s, before), _published(db, s, after)
        masker = address_masker(db, s, before.version if before else None, after.version)
    old, new = _state(s, before), _state(s, after)
    diffs = (PlanDiff.model_validate(s.blobs.read_json(ref)) for ref in refs)
    planned = (change for diff in diffs for change in (*diff.resources, *diff.drift))
    changed = resource_changes(old, new, planned, masker)
    return Difference(before, after, changed, list(_output_changes(old, new, *published)))
