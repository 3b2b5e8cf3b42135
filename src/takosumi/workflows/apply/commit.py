"""Recording an apply's outcome: state, Outputs, adoption and the Run's end, in one transaction."""

from contextlib import suppress
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Unavailable
from takosumi.ledger import activity, runs, state
from takosumi.ledger.capsules import configs
from takosumi.ledger.runs import logs
from takosumi.ledger.runs.stages import Stage
from takosumi.ledger.sources import snapshots
from takosumi.ledger.state import StoredState, outputs, secrets
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.tofu.state import State, empty_state
from takosumi.schemas.common import Diagnostic
from takosumi.workflows import staleness
from takosumi.workflows.apply.outcome import Outcome
from takosumi.workflows.interfaces import blueprints, consumers, resolve
from takosumi.workflows.notifications import events
from takosumi.workflows.run_requests import groups
from takosumi.workflows.services import Services
from takosumi.workflows.state import store


def commit(s: Services, run_id: str, outcome: Outcome) -> None:
    document = outcome.document or (None if outcome.failure else empty_state())
    stored = store(s, document, outcome.state if outcome.document else None) if document else None
    unreadable = store(s, outcome.unreadable, State()) if outcome.unreadable else None
    with s.database.write() as db:
        groups.lock_with_consumers(db, db.get(RunRow, run_id).capsule_id or "")
        run = runs.lock(db, run_id)
        if run.collected or (run.stage != Stage.APPLYING and not outcome.collected):
            return
        if unreadable:
            _keep_unreadable(db, s, run, outcome, unreadable)
        if run.stage != Stage.APPLYING:
            _late(db, s, run, outcome, stored)
        elif outcome.failure:
            _failed(db, s, run, outcome, outcome.failure, stored)
        elif stored and outcome.outputs:
            _succeeded(db, s, run, outcome, outcome.outputs, stored)
        if outcome.collected:
            db.update(RunRow, run.id, collected=True, checkpoint_ref=None)
            capsule = db.get(CapsuleRow, run.capsule_id)
            if capsule.applying_run_id == run.id:
                db.update(CapsuleRow, capsule.id, applying_run_id=None)
    if outcome.collected and run.checkpoint_ref:
        with suppress(Unavailable):
            s.blobs.delete(run.checkpoint_ref)


def _add_version(
    db: Session, s: Services, run: RunRow, outcome: Outcome, stored: StoredState, **facts: Any
) -> StateVersionRow:
    version = state.add(db, run, stored, **facts)
    state.set_secret_keys(db, s.vault, version, outcome.secret_keys)
    if outcome.remembered:
        secrets.remember(db, s.vault, version, outcome.remembered)
    if not version.beside:
        why = f"Run {run.id} moved the state to generation {version.generation}."
        runs.expire_plans(db, version.capsule_id, "state_generation_mismatch", why)
        lock = db.get(PlanRow, run.id).provider_lock
        db.update(
            CapsuleRow,
            version.capsule_id,
            provider_lock=lock,
            compatibility_report_id=run.compatibility_report_id,
        )
    return version


def _keep_unreadable(
    db: Session, s: Services, run: RunRow, outcome: Outcome, stored: StoredState
) -> None:
    version = _add_version(db, s, run, outcome, stored, origin="apply", partial=True, beside=True)
    db.update(RunRow, run.id, needs_acknowledgement=True)
    note = f"A state that cannot be read is kept as StateVersion {version.id}. Download it."
    logs.add_diagnostics(db, s.vault, run, [Diagnostic(severity="warning", message=note)])


def _succeeded(
    db: Session,
    s: Services,
    run: RunRow,
    outcome: Outcome,
    chosen: outputs.OutputValues,
    stored: StoredState,
) -> None:
    """A refresh or a destroy puts no code into effect, and does not finish a half-done apply."""
    options, before = runs.plan_options(run), db.get(CapsuleRow, run.capsule_id)
    base = db.find(StateVersionRow, run.base_state_version_id)
    gone = options.mode == "destroy" and not options.target and not stored.resource_count
    partial = bool(base and base.partial) and options.mode != "plan" and not gone
    deploys = options.mode == "plan" or (before.applied_run_id is None and not partial)
    adopt = snapshots.revision(db.get(SnapshotRow, run.source_snapshot_id)) if deploys else None
    version = _add_version(
        db, s, run, outcome, stored, origin="apply", adopt=adopt, partial=partial
    )
    output_id = None if partial else outputs.add(db, s.vault, version, chosen, outcome.values).id
    capsule = db.update(
        CapsuleRow,
        before.id,
        status="destroyed" if gone else "error" if partial else "active",
        applied_run_id=run.id if deploys else before.applied_run_id,
    )
    logs.add_diagnostics(db, s.vault, run, outcome.warnings)
    run = runs.move(db, run, Stage.SUCCEEDED, state_version_id=version.id, output_id=output_id)
    action = "run.destroyed" if gone else "run.applied"
    counts = {**(run.summary or {}), "changes": run.changes}
    activity.record(db, run.applied_by, action, run, capsuleId=run.capsule_id, **counts)
    # Going back on purpose does not make it stale. The next sync does.
    latest = snapshots.latest(db, capsule.source_id, capsule.lane_ref, capsule.lane_path)
    if before.status == "stale" or (latest and latest.created_at > run.created_at):
        staleness.refresh(db, capsule.id, run.id)
    groups.replan_consumers(db, s, run)
    resolve.follow_capsule(db, s, capsule.id)
    if deploys or gone:
        settings = configs.settings_of(db.get(ConfigRow, run.install_config_id))
        blueprints.materialize(db, s, capsule, [] if gone else settings.interface_blueprints or [])
        consumers.withdraw_outdated(db, capsule)


def _failed(
    db: Session,
    s: Services,
    run: RunRow,
    outcome: Outcome,
    failure: Failure,
    stored: StoredState | None,
) -> None:
    base = db.find(StateVersionRow, run.base_state_version_id)
    facts: dict[str, Any] = {}
    if stored and (base is None or base.digest != stored.digest):
        version = _add_version(db, s, run, outcome, stored, origin="apply", partial=True)
        facts["state_version_id"] = version.id
    if outcome.unsettled is not None:
        facts |= {"unsettled_resources": outcome.unsettled, "needs_acknowledgement": True}
    if facts or failure.code != "cancelled":
        db.update(CapsuleRow, run.capsule_id or "", status="error")
        resolve.follow_capsule(db, s, run.capsule_id or "")
    logs.add_diagnostics(db, s.vault, run, failure.diagnostics)
    if failure.code == "cancelled":
        runs.move(db, run, Stage.CANCELLED, **facts)
    else:
        run = runs.fail(db, run, failure.code or "apply_failed", str(failure), **facts)
        events.run_failed(db, s, run)


def _late(
    db: Session, s: Services, run: RunRow, outcome: Outcome, stored: StoredState | None
) -> None:
    """The Run was given up for lost, and now its node is back with the state."""
    known = db.find(StateVersionRow, run.state_version_id or run.base_state_version_id)
    if stored is None or (known and known.digest == stored.digest):
        return
    capsule = db.get(CapsuleRow, run.capsule_id)
    moved = capsule.current_state_version_id != (known.id if known else None)
    beside = moved or capsule.applying_run_id not in (None, run.id) or capsule.status == "destroyed"
    version = _add_version(db, s, run, outcome, stored, origin="late", partial=True, beside=beside)
    waiting = db.get(RunRow, run.id).needs_acknowledgement or beside
    db.update(RunRow, run.id, state_version_id=version.id, needs_acknowledgement=waiting)
    fate = "The state has moved on, so it is kept beside it" if beside else "It is now current"
    note = f"This Run's state arrived late. {fate}, as StateVersion {version.id}."
    logs.add_diagnostics(db, s.vault, run, [Diagnostic(severity="warning", message=note)])
    activity.record(db, None, "state_version.arrived_late", version, run.id, beside=beside)
