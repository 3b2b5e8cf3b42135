"""How one Capsule stands: what it should be, what is deployed, and which Runs are about that."""

from dataclasses import dataclass
from functools import cached_property

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import consumed, dependencies, runs
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import users
from takosumi.ledger.dependencies import pins
from takosumi.ledger.runs import kinds
from takosumi.ledger.runs.stages import REVIEWABLE, WORKING, stage_of
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, Hold
from takosumi.ledger.tables.documents import DependencyPin
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.conditions import Difference
from takosumi.schemas.consumed import ConsumedInterface

_REMEMBERED_RUNS = 20


@dataclass(frozen=True)
class Standing:
    db: Session
    capsule: CapsuleRow
    head: SnapshotRow | None
    inputs: list[DependencyPin]
    missing_inputs: Conflict | None  # why its Dependencies give none
    applied: RunRow | None  # the last that succeeded
    unended: list[RunRow]  # those that can change it, oldest first

    @cached_property
    def working(self) -> list[RunRow]:
        return [run for run in self.unended if run.stage in WORKING]

    @cached_property
    def open(self) -> list[RunRow]:
        return [run for run in self.unended if stage_of(run) in REVIEWABLE]

    @cached_property
    def failed_apply(self) -> RunRow | None:
        """The one that left it in error. None also if someone set that status by hand."""
        is_broken = self.capsule.status == "error"
        ended = RunRow.stage.in_([Stage.FAILED, Stage.CANCELLED])
        since = RunRow.number > (self.applied.number if self.applied else 0)
        return runs.last_applied(self.db, self.capsule.id, ended, since) if is_broken else None

    @cached_property
    def differs(self) -> list[Difference]:
        """From the last apply. After a failed one, that shows what may have mended it."""
        last = self.failed_apply or self.applied
        if last is None:
            return []
        checks: dict[Difference, bool] = {
            "code": not self.has_code(last),
            "inputs": not self.has_inputs(last),
            "configuration": self.has_new_configuration,
        }
        return [name for name, holds in checks.items() if holds]

    @property
    def has_new_configuration(self) -> bool:
        """One that nobody has applied, not even in vain."""
        tried = {run.install_config_id for run in (self.applied, self.failed_apply) if run}
        is_new = self.capsule.install_config_id not in tried or self.has_new_secret
        return self.applied is not None and is_new

    @cached_property
    def connections(self) -> list[users.Use]:
        return users.of_capsule(self.db, self.capsule)

    @cached_property
    def rotations(self) -> dict[str, int]:
        return users.rotations(use.connection for use in self.connections)

    @cached_property
    def has_new_secret(self) -> bool:
        """A rotated secret variable changes what is deployed. A provider's credential does not."""
        last = self.failed_apply or self.applied
        if last is None or not self.rotations:
            return False
        held = {use.id: use.connection.changed_in for use in self.connections if use.connection}
        return any(
            held.get(it.connection_id, {}).get(it.key, 0) > last.rotations.get(it.connection_id, 0)
            for it in configs.settings_of(self.db, self.capsule).secret_variables.values()
        )

    @cached_property
    def lost_interface(self) -> ConsumedInterface | None:
        """An alias that leads nowhere, even by the configuration that is in force."""
        uses = consumed.of_settings(self.db, configs.settings_of(self.db, self.capsule))
        return next((use for use in uses if not use.available), None)

    @property
    def was_targeted(self) -> bool:
        return bool(self.applied and runs.plan_options(self.applied).target)

    @property
    def has_update(self) -> bool:
        """There is something that auto-update or a RunGroup would take."""
        return self.capsule.status == "error" or "code" in self.differs or "inputs" in self.differs

    @property
    def is_behind(self) -> bool:
        return (
            self.has_update or self.has_new_configuration or self.was_targeted or not self.applied
        )

    @cached_property
    def producers(self) -> list[CapsuleRow]:
        has_some = self.inputs or self.missing_inputs
        return dependencies.upstream(self.db, self.capsule) if has_some else []

    def producer_that(self, *holds: Hold) -> CapsuleRow | None:
        """The nearest with the first of these that any has."""
        return next((row for hold in holds for row in self.producers if row.hold == hold), None)

    @cached_property
    def attempts(self) -> list[RunRow]:
        """The Runs that were, or are, for just what is wanted now. Newest first."""
        recent = runs.latest_plans(self.db, self.capsule.id, _REMEMBERED_RUNS)
        return [run for run in recent if self.is_attempt(run)]

    def is_attempt(self, run: RunRow) -> bool:
        options, capsule = runs.plan_options(run), self.capsule
        states = run.base_state_version_id, run.state_version_id
        return (
            (options.mode, options.target, run.ref) == ("plan", None, capsule.lane_ref)
            and stage_of(run) not in (Stage.SUCCEEDED, Stage.EXPIRED)
            and run.error_code != runs.SUPERSEDED
            and run.install_config_id == capsule.install_config_id
            and capsule.current_state_version_id in (states if run.state_version_id else states[:1])
            and (run.rotations == self.rotations or run.stage == Stage.QUEUED)
            and self.has_code(run)
            and self.has_inputs(run)
        )

    def has_code(self, run: RunRow) -> bool:
        if self.head is None or run.source_snapshot_id == self.head.id:
            return True
        own = self.db.get(SnapshotRow, run.source_snapshot_id)
        return snapshots.are_alike(self.capsule, own, self.head)

    def has_inputs(self, run: RunRow) -> bool:
        own = pins.of_run(self.db, run)
        now = pins.as_read_by(self.db, self.capsule, self.inputs, own)
        return self.missing_inputs is None and pins.values(own) == pins.values(now)


def read(db: Session, capsule: CapsuleRow) -> Standing:
    try:
        inputs, missing = pins.current(db, capsule), None
    except Conflict as refusal:
        inputs, missing = [], refusal
    unended = [
        run
        for run in runs.of_capsule(db, capsule.id, WORKING | REVIEWABLE)
        if kinds.of(run).can_be_applied and run.error_code != runs.SUPERSEDED
    ]
    applied = db.find(RunRow, capsule.applied_run_id)
    return Standing(db, capsule, snapshots.head(db, capsule), inputs, missing, applied, unended)
