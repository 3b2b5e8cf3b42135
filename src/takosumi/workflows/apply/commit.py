"""Recording an apply's outcome: state, Outputs, adoption and the Run's end, in one transaction."""

from contextlib import suppress

from takosumi.base.database import Session
from takosumi.base.errors import Failure, Unavailable
from takosumi.ledger import activity, capsules, dependencies, runs, state
from takosumi.ledger.capsules import configs, status
from takosumi.ledger.dependencies import former_states, pins
from takosumi.ledger.runs import logs, results
from takosumi.ledger.sources import snapshots
from takosumi.ledger.state import outputs, secrets
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.tofu.state import State, empty_state, read_state
from takosumi.schemas.capsules import SourceRevision
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import UnsettledResource
from takosumi.schemas.state import StateOrigin
from takosumi.workflows import resource_index
from takosumi.workflows.apply import actions
from takosumi.workflows.apply.outcome import Outcome, find_unsettled
from takosumi.workflows.interfaces import blueprints, consumers, resolve
from takosumi.workflows.notifications import events
from takosumi.workflows.services import Services
from takosumi.workflows.state import store


def commit(s: Services, run_id: str, outcome: Outcome) -> None:
    document = outcome.document or (None if outcome.failure else empty_state())
    stored = store(s, document, outcome.state if outcome.document else None) if document else None
    unreadable = store(s, outcome.unreadable, State()) if outcome.unreadable else None
    if_beside = _unsettled_if_beside(s, run_id, outcome)
    with s.database.write() as db:
        _lock_with_consumers(db, db.get(RunRow, run_id).capsule_id or "")
        run = runs.lock(db, run_id)
        is_stray = run.checkpoint_ref is not None and run.checkpoint_ref == outcome.checkpoint_ref
        if run.collected or not (run.stage == Stage.APPLYING or outcome.collected or is_stray):
            return
        if unreadable:
            _keep_unreadable(db, s, run, outcome, unreadable)
        if run.stage != Stage.APPLYING:
            _late(db, s, run, outcome, stored, if_beside)
        elif outcome.failure:
            _failed(db, s, run, outcome, outcome.failure, stored)
        elif stored and outcome.outputs:
            _succeeded(db, s, run, outcome, outcome.outputs, stored)
        if outcome.collected:
            results.mark_collected(db, run)
            capsules.release_write_lock(db, run)
        elif is_stray:
            results.drop_checkpoint(db, run)
    if (outcome.collected or is_stray) and run.checkpoint_ref:
        with suppress(Unavailable):
            s.blobs.delete(run.checkpoint_ref)


def _lock_with_consumers(db: Session, capsule_id: str) -> None:
    """So that they are reconciled with the new Outputs at once. By id, as everywhere."""
    edges = dependencies.of_producer(db, capsule_id)
    for id in sorted({capsule_id, *(edge.consumer_capsule_id for edge in edges)}):
        db.changed.add(db.get(CapsuleRow, id, lock=True).id)


def _add_version(
    db: Session,
    s: Services,
    run: RunRow,
    outcome: Outcome,
    stored: StoredState,
    *,
    partial: bool = True,
    beside: bool = False,
    adopt: SourceRevision | None = None,
) -> StateVersionRow:
    origin: StateOrigin = "apply" if run.stage == Stage.APPLYING else "late"
    version = state.add(db, run, stored, origin, partial=partial, beside=beside, adopt=adopt)
    state.set_secret_keys(db, s.vault, version, outcome.secret_keys)
    if outcome.files_ref is not False:
        state.set_files(db, version, outcome.files_ref)
    if outcome.remembered:
        secrets.remember(db, s.vault, version, outcome.remembered)
    if not version.beside:
        why = f"Run {run.id} moved the state to generation {version.generation}."
        runs.expire_plans(db, version.capsule_id, "state_generation_mismatch", why)
        capsules.adopt_providers(db, run, db.get(PlanRow, run.id).provider_lock)
        resource_index.update(db, s, version.capsule_id, outcome.state)
        if partial:
            outputs.record_unfinished(db, s.vault, version, outcome.values)
    return version


def _keep_unreadable(
    db: Session, s: Services, run: RunRow, outcome: Outcome, stored: StoredState
) -> None:
    version = _add_version(db, s, run, outcome, stored, beside=True)
    results.ask_acknowledgement(db, run)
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
    version = _add_version(db, s, run, outcome, stored, adopt=adopt, partial=partial)
    output_id = None if partial else outputs.add(db, s.vault, version, chosen, outcome.values).id
    if deploys:
        capsules.record_deployment(db, run)
    capsule = status.apply_event(
        db, before.id, "removed" if gone else "left_half_done" if partial else "applied"
    )
    logs.add_diagnostics(db, s.vault, run, outcome.warnings)
    run = runs.move(db, results.save_state(db, run, version.id, output_id), Stage.SUCCEEDED)
    action = "run.destroyed" if gone else "run.applied"
    counts = {**dict(run.summary or {}), "changes": run.changes}
    activity.record(db, run.applied_by, action, run, capsuleId=run.capsule_id, **counts)
    resolve.follow_capsule(db, s, capsule.id)
    reads = former_states.reads_of(pins.of_run(db, run))
    if deploys and (reads or capsule.state_reads or capsule.former_state):
        capsules.record_reads(db, capsule.id, reads)
        former_states.link(db, capsule.id, capsule.former_state)
    if deploys or gone:
        settings = configs.settings_of(db, run)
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
    only_actions_left = outcome.outputs is not None
    # What actions have done, or left undone, shows in no state: an unchanged one is partial too.
    has_acted = only_actions_left or actions.any_started(db, run)
    if stored and (has_acted or base is None or base.digest != stored.digest):
        run = results.save_state(db, run, _add_version(db, s, run, outcome, stored).id)
    if outcome.unsettled is not None:
        results.mark_interrupted(db, run, outcome.unsettled)
    is_touched = has_acted or run.state_version_id or outcome.unsettled is not None
    if is_touched or failure.code != "cancelled":
        capsule = status.apply_event(db, run.capsule_id or "", "apply_failed")
        resolve.follow_capsule(db, s, capsule.id)
    cut_short = actions.unfinished(db, run, all_due=only_actions_left)
    if cut_short and failure.code != runs.ACTION_FAILED:
        failure = Failure([*failure.diagnostics, cut_short])
    logs.add_diagnostics(db, s.vault, run, failure.diagnostics)
    if failure.code == "cancelled" and cut_short:
        runs.end(db, run, Stage.CANCELLED, runs.ACTION_FAILED, str(cut_short))
    elif failure.code == "cancelled":
        runs.move(db, run, Stage.CANCELLED)
    else:
        events.run_failed(db, s, runs.fail(db, run, failure.code or "apply_failed", str(failure)))


def _unsettled_if_beside(s: Services, run_id: str, late: Outcome) -> list[UnsettledResource]:
    """What the state that the Run was given up with lacks, now that its log may be known."""
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
        known = db.find(StateVersionRow, run.state_version_id)
    if run.stage == Stage.APPLYING or run.collected:
        return []
    document = state.document(s.blobs, known) if known else None
    earlier = Outcome(document, read_state(document))
    find_unsettled(s, run, earlier, late.progress)
    return earlier.unsettled or []


def _late(
    db: Session,
    s: Services,
    run: RunRow,
    outcome: Outcome,
    stored: StoredState | None,
    if_beside: list[UnsettledResource],
) -> None:
    """The Run was given up for lost, and now there is more of its state."""
    known = db.find(StateVersionRow, run.state_version_id or run.base_state_version_id)
    beside, note = False, "It had saved no newer state."
    if stored and not (known and known.digest == stored.digest):
        capsule = db.get(CapsuleRow, run.capsule_id)
        moved = capsule.current_state_version_id != (known.id if known else None)
        is_taken = capsule.applying_run_id not in (None, run.id) or capsule.status == "destroyed"
        version = _add_version(db, s, run, outcome, stored, beside=(beside := moved or is_taken))
        results.save_state(db, run, version.id, run.output_id)
        resolve.follow_capsule(db, s, capsule.id)
        fate = "The state has moved on, so it is kept beside it" if beside else "It is now current"
        note = f"This Run's state arrived late. {fate}, as StateVersion {version.id}."
        activity.record(db, None, "state_version.arrived_late", version, run.id, beside=beside)
    elif known and known.beside:
        return  # that is still all there is
    unsettled = if_beside if beside else outcome.unsettled or []
    advice = "The state lacks nothing."
    if unsettled:
        advice = "Check the unsettled resources, and import or delete those that exist."
    running = "" if outcome.collected else " OpenTofu may still be running there."
    error = f"Node {run.node_id} stopped answering for a time.{running} {note} {advice}"
    is_news = beside and not run.needs_acknowledgement
    whole = f"{error}\n{cut_short}" if (cut_short := actions.unfinished(db, run)) else error
    run = results.revise_interruption(db, run, unsettled, whole, acknowledge_again=beside)
    logs.replace_diagnostic(db, s.vault, run, Diagnostic(code="interrupted", message=error))
    if is_news:
        events.run_failed(db, s, run)
