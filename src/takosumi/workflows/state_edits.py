"""Pushing, editing and releasing state, for owners. Rules and freezes hold as for an apply."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.ledger import access, capsules, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs, freezes
from takosumi.ledger.runs import results, views
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit, StoredState
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner import archive, sandbox
from takosumi.runner.diff.edits import edit_diff
from takosumi.runner.masking import Masker
from takosumi.runner.tofu import kept_files
from takosumi.runner.tofu.lockfile import on_our_registry
from takosumi.runner.tofu.state import State, empty_state, read_state
from takosumi.schemas import codec
from takosumi.schemas.capsules import Release, ReleaseRequest
from takosumi.schemas.diff import PlanDiff
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import full_name
from takosumi.schemas.state import MoveTarget, StateEdit, StateOrigin, StateVersion
from takosumi.workflows.execution import secrets
from takosumi.workflows.notifications import events
from takosumi.workflows.run_requests import ending, pending_state_edits
from takosumi.workflows.services import Services
from takosumi.workflows.state import read_upload, store


@dataclass(frozen=True)
class _Base:
    """A Capsule as it was when the edit was worked out."""

    capsule: CapsuleRow
    version: StateVersionRow | None
    document: bytes | None
    masker: Masker


@dataclass(frozen=True)
class _Change:
    capsule: CapsuleRow
    edit: PendingEdit
    is_held_by_rule: bool


def writable(db: Session, caller: Caller, capsule_id: str, generation: int) -> CapsuleRow:
    capsule = capsules.lock(db, caller, capsule_id, Action.OWN)
    capsules.require_live(capsule)
    capsules.require_idle(capsule)
    freezes.require_none(capsule)
    if generation != capsule.current_state_generation:
        raise Conflict(
            f'The state of "{full_name(capsule)}" is at generation '
            f"{capsule.current_state_generation}, not {generation}. "
            "Read it again and redo your change.",
            reason="state_generation_mismatch",
        )
    return capsule


def _base(s: Services, caller: Caller, capsule_id: str, generation: int) -> _Base:
    with s.database.read() as db:
        capsule = writable(db, caller, capsule_id, generation)
        version = state.current(db, capsule)
        masker = secrets.address_masker(db, s, version)
    return _Base(capsule, version, state.document(s.blobs, version) if version else None, masker)


def _judged(s: Services, base: _Base, diff: PlanDiff) -> bool:
    with s.database.read() as db:
        return pending_state_edits.judge(db, base.capsule, diff)


def _pending(s: Services, stored: StoredState, origin: StateOrigin, diff: PlanDiff) -> PendingEdit:
    diff_ref = s.blobs.put("plans", codec.dumps(diff))
    return PendingEdit(stored=stored, origin=origin, diff_ref=diff_ref, changes=diff.changes)


def _change(
    s: Services,
    base: _Base,
    document: bytes,
    origin: StateOrigin,
    moved: tuple[str, str] | None = None,
) -> _Change:
    parsed = read_state(document)
    diff = edit_diff(read_state(base.document), parsed, base.masker, moved)
    is_held = _judged(s, base, diff)
    return _Change(base.capsule, _pending(s, store(s, document, parsed), origin, diff), is_held)


def _submit(s: Services, caller: Caller, *changes: _Change) -> RunRow:
    """All of them or none. Returns the first Run, which has ended unless it needs approval."""
    actor = caller.account_id
    with s.database.write() as db:
        for it in sorted(changes, key=lambda it: it.capsule.id):
            capsule = writable(db, caller, it.capsule.id, it.capsule.current_state_generation)
            if it.edit.releases:
                ending.require_acknowledged(db, capsule)
        found = [db.get(CapsuleRow, it.capsule.id) for it in changes]
        pairs = list(zip(found, changes, strict=True))
        reviews = [
            pending_state_edits.required_review(db, c, it.is_held_by_rule) for c, it in pairs
        ]
        begun = [pending_state_edits.begin(db, capsule, actor, it.edit) for capsule, it in pairs]
        begun = results.pair(db, *begun) if begun[1:] else begun
        for run, review in zip(begun, reviews, strict=True):
            if not any(reviews):
                pending_state_edits.carry_out(db, s, results.apply_at_once(db, run, actor), actor)
            elif (held := results.submit_edit(db, run, review)).review:
                events.plan_ready(db, s, held)
        return db.get(RunRow, begun[0].id)


def _answer(s: Services, run: RunRow) -> StateVersion | Run:
    with s.database.read() as db:
        version = db.find(StateVersionRow, run.state_version_id)
        return StateVersion.of(version) if version else views.view(db, run)


def release(s: Services, caller: Caller, capsule_id: str, request: ReleaseRequest) -> Release:
    """The last state stays as it is, so an owner can still download it."""
    base = _base(s, caller, capsule_id, request.generation)
    if base.version is None:
        with s.database.write() as db:
            capsule = writable(db, caller, capsule_id, request.generation)
            return Release(
                capsule=capsules.view(ending.end(db, s, capsule, caller.account_id, "released"))
            )
    diff = edit_diff(read_state(base.document), State(), base.masker)
    is_held, edit = _judged(s, base, diff), _pending(s, StoredState.of(base.version), "edit", diff)
    edit.releases = True
    run = _submit(s, caller, _Change(base.capsule, edit, is_held))
    with s.database.read() as db:
        if run.stage == Stage.SUCCEEDED:
            return Release(capsule=capsules.view(db.get(CapsuleRow, capsule_id)))
        return Release(run=views.view(db, run))


def push(
    s: Services, caller: Caller, capsule_id: str, generation: int, force: bool, upload: Path
) -> StateVersion | Run:
    """A Run, if it waits for approval."""
    document, parsed = read_upload(upload)
    base = _base(s, caller, capsule_id, generation)
    if base.version and not force:
        with s.database.read() as db:
            is_contested = state.was_raised_by_hand(db, base.version)
        _require_successor(s, document, parsed, base.version, is_contested)
    return _answer(s, _submit(s, caller, _change(s, base, document, "push")))


def _require_successor(
    s: Services, document: bytes, pushed: State, current: StateVersionRow, is_contested: bool
) -> None:
    advice = "Pull the current state and edit that, or push with --force."
    if pushed.lineage != current.lineage:
        message = f"This state has another lineage: it belongs to another deployment. {advice}"
        raise Conflict(message, reason="state_lineage_mismatch")
    if pushed.serial < current.serial:
        message = f"This state is older: serial {pushed.serial}, not {current.serial}. {advice}"
        raise Conflict(message, reason="state_serial_older")
    if pushed.serial > current.serial:
        return
    stored = codec.loads(state.document(s.blobs, current))
    # Letting go of all that an apply made, as for moving out, undoes nobody's edit.
    emptied = [] if is_contested else [stored | {"resources": []}]
    if codec.loads(document) not in [stored, *emptied]:
        raise Conflict(
            f"Another state already has serial {current.serial}. Pull the current state, edit "
            "that and raise its serial, or push with --force.",
            reason="state_serial_taken",
        )


def _run_tofu(s: Services, argv: list[str], *states: bytes) -> list[bytes]:
    """OpenTofu makes the edit, so that addresses mean what they mean by hand."""
    box, names = s.own_sandbox, ["terraform.tfstate", "other.tfstate"][: len(states)]
    options = [f"-state={names[0]}", *(f"-state-out={name}" for name in names[1:])]
    with files.scratch(s.settings.scratch_dir) as work:
        for name, document in zip(names, states, strict=True):
            (work / name).write_bytes(document)
        argv = [box.tofu_program, "state", argv[0], "-no-color", *options, *argv[1:]]
        result = sandbox.run(box.command(work, argv), s.settings.scratch_dir)
        edited = [archive.collect(work, name, 2 * s.settings.limits.state_size) for name in names]
    if result.code or None in edited:
        cause = " ".join(result.stderr.replace("Error: ", "").split())
        raise Invalid(f"{cause} Take the address from the Capsule's list of resources.")
    return list(filter(None, edited))


def _receiver(s: Services, caller: Caller, giver: _Base, to: MoveTarget) -> _Base:
    if to.capsule_id == giver.capsule.id:
        raise Invalid("That is the same Capsule. Name another, or none.")
    with s.database.read() as db:
        access.load_within(db, giver.capsule.workspace_id, CapsuleRow, to.capsule_id)
    base = _base(s, caller, to.capsule_id, to.generation)
    return _Base(base.capsule, base.version, base.document, base.masker.plus(giver.masker.secrets))


def _bring_along(s: Services, giver: _Base, document: bytes, edit: PendingEdit) -> None:
    """The receiver must hide what the giver hid, and read the resources with their providers."""
    assert giver.version
    with s.database.read() as db:
        known = secrets.of_state(db, s, giver.capsule, giver.version)
    held = Masker(known).held_by(document.decode(errors="replace"))
    brought = pending_state_edits.Brought(
        secrets=[it for it in known if it.text in held],
        keys=state.secret_keys(s.vault, giver.version),
    )
    edit.brought_ref = s.blobs.put("plans", codec.dumps(brought))
    needed = set(map(on_our_registry, read_state(document).providers))
    edit.provider_lock = {k: v for k, v in giver.capsule.provider_lock.items() if k in needed}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _bring_files(s: Services, giver: _Base, left: bytes, receiver: _Base) -> str | None:
    """Without the kept files that they name, the next plan would make the resources anew."""
    if not (giver.version and giver.version.files_ref):
        return None
    staying = read_state(left).objects()
    gone = (
        it for key, (_, it) in read_state(giver.document).objects().items() if key not in staying
    )
    paths = {text for it in gone for text in _texts(codec.loads(bytes(it.attributes)))}
    with s.database.read() as db:
        old, new = (configs.settings_of(db, it.capsule).module_path for it in (giver, receiver))
    with files.scratch(s.settings.scratch_dir) as work, ExitStack() as stack:
        theirs = stack.enter_context(s.blobs.open(giver.version.files_ref))
        own_ref = receiver.version and receiver.version.files_ref
        own = stack.enter_context(s.blobs.open(own_ref)) if own_ref else None
        has_any = kept_files.hand_over(theirs, paths, (old, new), own, work / "kept.tar")
        return s.blobs.put("states", work / "kept.tar") if has_any else None


def edit(s: Services, caller: Caller, capsule_id: str, request: StateEdit) -> StateVersion | Run:
    """A Run, if it waits for approval."""
    base, move = _base(s, caller, capsule_id, request.generation), request.move
    if base.document is None:
        raise Conflict("The Capsule has no state yet.")
    argv = ["mv", move.source, move.destination] if move else ["rm", *(request.remove or [])]
    if move and move.to:
        other = _receiver(s, caller, base, move.to)
        left, grown = _run_tofu(s, argv, base.document, other.document or empty_state())
        addresses = move.source, move.destination
        changes = [_change(s, base, left, "edit"), _change(s, other, grown, "edit", addresses)]
        _bring_along(s, base, grown, changes[1].edit)
        changes[1].edit.files_ref = _bring_files(s, base, left, other)
    else:
        changes = [_change(s, base, _run_tofu(s, argv, base.document)[0], "edit")]
    for change in changes:
        change.edit.command = [argv[0], *map(base.masker.address, argv[1:])]
    return _answer(s, _submit(s, caller, *changes))
