"""Changing a Capsule from a form: what it has now, and the plan of what was typed."""

from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Refusal
from takosumi.ledger import access, capsules
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, InstallPlanRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow, SourceRow
from takosumi.schemas.capsules import InstallConfig
from takosumi.schemas.changes import ConfigurationRequest, ReadoptionRequest
from takosumi.workflows.capsules import configure, revise
from takosumi.workflows.dashboard.views import supplies
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class CurrentConfiguration:
    capsule: CapsuleRow
    source: SourceRow
    config: InstallConfig
    deployed: SnapshotRow
    newest: SnapshotRow
    supplied: dict[str, supplies.Supply]  # the variables that Dependencies set
    revision: InstallPlanRow | None  # one that is under way

    @property
    def needs_fix(self) -> bool:
        """Its own commit has never been applied in full, so a newer one is the one to edit."""
        return self.capsule.status in ("pending", "error") and self.newest.ref == self.deployed.ref


def current_configuration(
    db: Session, caller: Caller, s: Services, capsule_id: str
) -> CurrentConfiguration:
    capsule = access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    capsules.require_live(capsule)
    deployed = plan.deployed_snapshot(db, capsule)
    return CurrentConfiguration(
        capsule=capsule,
        source=db.get(SourceRow, capsule.source_id),
        config=configs.get(db, caller, s.vault, capsule.install_config_id),
        deployed=deployed,
        newest=plan.next_snapshot(db, capsule),
        supplied=supplies.of_capsule(db, capsule),
        revision=revise.in_flight(db, capsule.id),
    )


def run_of_source(db: Session, caller: Caller, source: SourceRow, run_id: str) -> RunRow:
    access.require(db, caller, Action.READ, source.workspace_id)
    run = access.load_within(db, source.workspace_id, RunRow, run_id)
    if run.source_snapshot_id:
        snapshots.of_source(db, source, run.source_snapshot_id)
    return run


def planned_before(db: Session, caller: Caller, capsule: CapsuleRow, key: str) -> str | None:
    """The Run of an earlier submission with this key."""
    query = sa.select(InstallPlanRow).filter_by(
        capsule_id=capsule.id, created_by=caller.account_id, idempotency_key=key
    )
    row = db.first(query)
    return row.plan_run_id if row else None


def submit(
    s: Services,
    caller: Caller,
    capsule: CapsuleRow,
    key: str,
    request: ConfigurationRequest,
    secrets: dict[str, str],
) -> str:
    """The plan's Run. Only a re-adoption can name new secrets."""
    if isinstance(request, ReadoptionRequest):
        request.secrets = secrets or None
    try:
        return configure.create(s, caller, capsule.id, key, request).plan_run_id
    except (Refusal, Failure):
        with s.database.read() as db:
            run_id = planned_before(db, caller, capsule, key)
        if run_id is None:
            raise
        return run_id
