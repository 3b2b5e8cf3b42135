"""Searching what is deployed, and the Runs that have changed one resource."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.paging import Window, bad_cursor, pack_cursor, unpack_cursor
from takosumi.ledger import access, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import reviews
from takosumi.ledger.state import resources
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.diff.edits import edit_diff
from takosumi.runner.tofu.state import read_state
from takosumi.schemas import codec
from takosumi.schemas.diff import PlanDiff, ResourceChange
from takosumi.schemas.resources import ResourceEvent, ResourceHistory, ResourcePage, ResourceQuery
from takosumi.workflows import resource_index
from takosumi.workflows.execution.secrets import address_masker
from takosumi.workflows.services import Services

_MOST_VERSIONS = 200  # that one page looks through


def search(
    s: Services, caller: Caller, workspace_id: str, wanted: ResourceQuery, window: Window
) -> ResourcePage:
    with s.database.read() as db:
        access.require(db, caller, Action.READ, workspace_id)
    resource_index.catch_up(s, workspace_id)
    with s.database.read() as db:
        return resources.search(db, workspace_id, wanted, window)


@dataclass(frozen=True)
class _Place:
    """Where the resource was, in that generation."""

    capsule_id: str
    generation: int
    address: str

    @property
    def cursor(self) -> str:
        text = f"{self.capsule_id} {self.generation} {self.address}"
        return pack_cursor(text.encode())

    @classmethod
    def of(cls, cursor: str) -> "_Place":
        try:
            id, generation, address = unpack_cursor(cursor).decode().split(" ", 2)
            return cls(id.replace("\0", ""), int(generation) % 2**31, address)
        except ValueError:
            raise bad_cursor() from None


def _version(db: Session, capsule_id: str, generation: int) -> StateVersionRow | None:
    query = sa.select(StateVersionRow).filter_by(capsule_id=capsule_id, generation=generation)
    return db.first(query.where(sa.text("NOT beside")))


def _in_state(db: Session, s: Services, version: StateVersionRow) -> PlanDiff:
    sides = _version(db, version.capsule_id, version.generation - 1), version
    before, after = (read_state(state.document(s.blobs, it) if it else None) for it in sides)
    return edit_diff(before, after, address_masker(db, s, *sides))


def _changes(
    db: Session, s: Services, version: StateVersionRow, run: RunRow, address: str
) -> Iterator[tuple[ResourceChange, bool]]:
    """Each with whether it came about outside OpenTofu."""

    def about(changes: list[ResourceChange]) -> list[ResourceChange]:
        named = (it for it in changes if address in (it.address, it.previous_address))
        return [it for it in named if it.action != "read"]

    if isinstance(run.options, PendingEdit):
        diff = PlanDiff.model_validate(s.blobs.read_json(run.options.diff_ref))
        yield from ((it, False) for it in about(diff.resources))
    elif (plan := db.find(PlanRow, run.id)) is None:
        yield from ((it, False) for it in about(_in_state(db, s, version).resources))
    elif codec.dumps(address) in (stored := s.blobs.read(plan.diff_ref)):
        diff = PlanDiff.model_validate(codec.loads(stored))
        planned = about(diff.resources)
        if (
            planned
            and run.stage != Stage.SUCCEEDED
            and not about(_in_state(db, s, version).resources)
        ):
            planned = []  # the apply did not get this far
        yield from ((it, False) for it in planned)
        yield from ((it, True) for it in about(diff.drift))


def _event(
    db: Session, version: StateVersionRow, run: RunRow, change: ResourceChange, outside: bool
) -> ResourceEvent:
    by_hand = version.origin not in ("apply", "late")
    snapshot = None if by_hand else db.find(SnapshotRow, run.source_snapshot_id)
    return ResourceEvent(
        run_id=run.id,
        capsule_id=version.capsule_id,
        generation=version.generation,
        at=version.created_at,
        commit=snapshot.resolved_commit if snapshot else None,
        commit_subject=snapshot.commit_subject if snapshot else None,
        requested_by=run.created_by,
        approved_by=[approval.account_id for approval in reviews.approvals(db, run)],
        applied_by=run.applied_by or run.created_by,
        by_hand=by_hand,
        unfinished=run.stage != Stage.SUCCEEDED,
        outside=outside,
        change=change,
    )


def _before(db: Session, place: _Place, run: RunRow, changes: list[ResourceChange]) -> _Place:
    was = next((it.previous_address for it in changes if it.address == place.address), None)
    if was and (other := runs.counterpart_of(run)):
        generation = db.get(RunRow, other.run_id).base_state_generation or 0
        return _Place(other.capsule_id, generation, was)
    return _Place(place.capsule_id, place.generation - 1, was or place.address)


def history(
    s: Services, caller: Caller, capsule_id: str, address: str, window: Window
) -> ResourceHistory:
    events: list[ResourceEvent] = []
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
        place = _Place(capsule.id, capsule.current_state_generation, address)
        if window.cursor is not None:
            place = _Place.of(window.cursor)
            access.load_within(db, capsule.workspace_id, CapsuleRow, place.capsule_id)
        for _ in range(_MOST_VERSIONS):
            version = _version(db, place.capsule_id, place.generation)
            if version is None or len(events) >= window.limit:
                break
            run = db.get(RunRow, version.created_by_run_id)
            found = list(_changes(db, s, version, run, place.address))
            events += [_event(db, version, run, *each) for each in found]
            place = _before(db, place, run, [change for change, _ in found])
    return ResourceHistory(
        events=events, next_cursor=place.cursor if version and place.generation else None
    )
