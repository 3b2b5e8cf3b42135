"""Rolling back: a fresh plan of an earlier StateVersion's code, on today's state."""

from takosumi.base.errors import Conflict
from takosumi.ledger import access, capsules
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import views
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.documents import PlanOptions
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.runs import Run
from takosumi.workflows.capsules import revise
from takosumi.workflows.configuration import compatibility
from takosumi.workflows.run_requests import plan
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import read_module


def request_rollback(s: Services, caller: Caller, version_id: str) -> Run:
    with s.database.read() as db:
        version = access.load(db, caller, Action.WRITE, StateVersionRow, version_id)
        snapshot = db.get(SnapshotRow, version.source_snapshot_id)
        config = db.get(ConfigRow, db.get(CapsuleRow, version.capsule_id).install_config_id)
    graph = read_module(s, snapshot, config.settings.module_path)
    with s.database.write() as db:
        capsule = capsules.lock(db, caller, version.capsule_id)
        capsules.require_live(capsule)
        if capsule.install_config_id != config.id:
            raise Conflict(
                "The configuration just changed. Ask again.", reason="configuration_changed"
            )
        report = compatibility.record(db, snapshot, graph, caller.account_id, capsule.id)
        compatibility.require_ready(report)
        try:
            revise.require_fit(db, s, capsule, graph, "readoption_required")
        except Conflict as misfit:
            misfit.details["sourceSnapshotId"] = snapshot.id
            raise
        options = PlanOptions(runner_id=config.settings.runner_id, rollback=True)
        run = plan.start(db, s, capsule, caller.account_id, snapshot, options, report_id=report.id)
        return views.view(db, run)
