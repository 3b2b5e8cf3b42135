"""Asking once more for what a Run was asked to do, with its own commit or with the newest."""

from takosumi.base.database import Session
from takosumi.base.errors import Conflict
from takosumi.ledger import access, activity, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import kinds, views
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.schemas.runs import Run
from takosumi.workflows.run_requests import configurations, plan
from takosumi.workflows.services import Services


def _chose_its_code(run: RunRow) -> bool:
    """Any other plans whatever is deployed when it is asked for."""
    options = runs.plan_options(run)
    return kinds.of(run).deploys and options.mode == "plan" and not options.deployed


def wants_newest(db: Session, run: RunRow) -> bool:
    """Whether to repeat it with its ref's newest commit, which may hold the fix."""
    if not _chose_its_code(run) or runs.plan_options(run).rollback:
        return False
    capsule = db.get(CapsuleRow, run.capsule_id)
    adopted = capsule.adopted_source_revision
    is_deployed = adopted and (adopted.ref, adopted.resolved_commit) == (
        run.ref,
        run.resolved_commit,
    )
    is_called_off = run.stage != Stage.FAILED and capsule.status != "error"
    return not (is_deployed and is_called_off)


def offers_newest(run: RunRow) -> bool:
    """A whole destroy takes the newest commit only when someone asks for that."""
    return runs.is_destroy(run) and not runs.plan_options(run).target


def takes_newest(db: Session, caller: Caller, run_id: str, is_asked: bool) -> bool:
    run = access.load(db, caller, Action.WRITE, RunRow, run_id)
    return kinds.of(run).deploys and (wants_newest(db, run) or (is_asked and offers_newest(run)))


def same_snapshot(db: Session, run: RunRow) -> SnapshotRow:
    if _chose_its_code(run):
        return db.get(SnapshotRow, run.source_snapshot_id)
    return plan.deployed_snapshot(db, db.get(CapsuleRow, run.capsule_id))


def _readopt_again(db: Session, caller: Caller, capsule: CapsuleRow, run: RunRow) -> CapsuleRow:
    """A re-adoption that was withdrawn with its plan comes back with the next."""
    config = db.get(ConfigRow, run.install_config_id)
    if config.fallback_id != capsule.install_config_id or not _chose_its_code(run):
        return capsule
    configurations.require_no_apply(db, capsule)
    activity.record(db, caller.account_id, "capsule.readopted", capsule, installConfigId=config.id)
    return configurations.put_in_force(db, capsule, config)


def plan_again(db: Session, caller: Caller, s: Services, run_id: str, newest: bool) -> Run:
    run = runs.lock_for(db, caller, run_id)
    if run.capsule_id is None or not kinds.of(run).can_be_repeated:
        raise Conflict(f"Run {run.id} is not a plan, so it cannot be planned again.")
    capsule = _readopt_again(db, caller, db.get(CapsuleRow, run.capsule_id), run)
    options, snapshot = runs.plan_options(run), same_snapshot(db, run)
    if newest:
        own = db.get(SnapshotRow, run.source_snapshot_id)
        snapshot = snapshots.latest(db, own.source_id, own.ref, own.path) or own
    is_chosen = options.runner_id != configs.settings_of(db, run).runner_id
    runner_id = options.runner_id if is_chosen else plan.runner_of(db, capsule)
    options = options.model_copy(update={"runner_id": runner_id, "automatic": False})
    again = plan.start(db, s, capsule, caller.account_id, snapshot, options, kind=run.kind)
    return views.view(db, again)
