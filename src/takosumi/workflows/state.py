"""Moving raw state in and out, and editing it. State holds secrets, so all this is for owners."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import digest
from takosumi.ledger import access, activity, capsules, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.runs import results, views
from takosumi.ledger.state import imports
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import PendingEdit, StoredState
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner import archive, sandbox
from takosumi.runner.diff.edits import edit_diff
from takosumi.runner.tofu.state import State, read_state
from takosumi.schemas import codec
from takosumi.schemas.capsules import Release, ReleaseRequest
from takosumi.schemas.runs import Run
from takosumi.schemas.state import (
    Inventory,
    InventoryResource,
    StateEdit,
    StateImport,
    StateOrigin,
    StateVersion,
)
from takosumi.workflows.execution.secrets import address_masker
from takosumi.workflows.notifications import events
from takosumi.workflows.run_requests import ending, pending_state_edits
from takosumi.workflows.services import Services


def store(s: Services, document: bytes, parsed: State | None = None) -> StoredState:
    parsed = parsed or read_state(document)
    return StoredState(
        blob_ref=s.blobs.put("states", document),
        digest=digest(document),
        size_bytes=len(document),
        lineage=parsed.lineage,
        serial=parsed.serial,
        resource_count=parsed.resource_count,
    )


def _read_upload(upload: Path) -> tuple[bytes, State]:
    document = upload.read_bytes()
    try:
        # PowerShell's `>` writes UTF-16, and OpenTofu reads neither that nor a BOM.
        document = document.decode(json.detect_encoding(document)).encode()
        parsed = read_state(document)
        if not parsed.terraform_version:
            raise ValueError("it has no terraform_version, which OpenTofu requires")
    except ValueError as error:
        advice = "Give the output of `tofu state pull`."
        if b'"encrypted_data"' in document[:4096]:
            advice = "It is encrypted: `tofu state pull` prints it in clear."
        raise Invalid(f"This is not an OpenTofu state of version 4 ({error}). {advice}") from None
    return document, parsed


def import_state(s: Services, caller: Caller, workspace_id: str, upload: Path) -> StateImport:
    stored = store(s, *_read_upload(upload))
    with s.database.write() as db:
        return imports.create(db, caller, workspace_id, stored)


def replace_state(
    db: Session, capsule: CapsuleRow, actor: str, stored: StoredState, origin: StateOrigin
) -> StateVersionRow:
    run = pending_state_edits.begin(db, capsule, actor)
    return pending_state_edits.make_current(db, run, actor, stored, origin)


def _change(
    s: Services,
    caller: Caller,
    capsule_id: str,
    generation: int,
    document: bytes,
    parsed: State,
    origin: StateOrigin,
    edited: StateEdit | None = None,
) -> StateVersion | Run:
    """A Run, if approval rules hold the change back."""
    with s.database.read() as db:
        capsule = writable(db, caller, capsule_id, generation)
        current, is_held = (
            state.current(db, capsule),
            pending_state_edits.required_review(db, capsule),
        )
        masker = address_masker(db, s, current)
    held, stored = None, store(s, document, parsed)
    if is_held:
        before = read_state(state.document(s.blobs, current) if current else None)
        diff = edit_diff(before, parsed, masker)
        diff_ref = s.blobs.put("plans", codec.dumps(diff))
        held = PendingEdit(stored=stored, origin=origin, diff_ref=diff_ref, changes=diff.changes)
    with s.database.write() as db:
        capsule, actor = writable(db, caller, capsule_id, generation), caller.account_id
        if review := pending_state_edits.required_review(db, capsule):
            if held is None:
                raise Conflict("The approval rules have just changed. Try again.")
            run = results.submit_edit(
                db, pending_state_edits.begin(db, capsule, actor, held), review
            )
            events.plan_ready(db, s, run)
            return views.view(db, run)
        version = replace_state(db, capsule, actor, stored, origin)
        if edited:
            verb, addresses = _command(edited)
            shown = list(map(masker.address, addresses))
            activity.record(db, actor, f"capsule.state_{verb}", capsule, addresses=shown)
        return StateVersion.of(version)


def release(s: Services, caller: Caller, capsule_id: str, request: ReleaseRequest) -> Release:
    """The last state stays as it is, so an owner can still download it."""
    with s.database.read() as db:
        current = state.current(db, writable(db, caller, capsule_id, request.generation))
        masker = address_masker(db, s, current)
    diff = edit_diff(
        read_state(state.document(s.blobs, current) if current else None), State(), masker
    )
    diff_ref = s.blobs.put("plans", codec.dumps(diff))
    with s.database.write() as db:
        capsule, actor = writable(db, caller, capsule_id, request.generation), caller.account_id
        ending.require_acknowledged(db, capsule)
        review = pending_state_edits.required_review(db, capsule)
        if review and current:
            facts = {"diff_ref": diff_ref, "changes": diff.changes, "releases": True}
            held = PendingEdit.model_validate(
                facts | {"stored": StoredState.of(current), "origin": "edit"}
            )
            run = results.submit_edit(
                db, pending_state_edits.begin(db, capsule, actor, held), review
            )
            events.plan_ready(db, s, run)
            return Release(run=views.view(db, run))
        ended = ending.end(db, s, capsule, actor, "released")
    s.blobs.delete(diff_ref)
    return Release(capsule=capsules.view(ended))


def writable(db: Session, caller: Caller, capsule_id: str, generation: int) -> CapsuleRow:
    capsule = capsules.lock(db, caller, capsule_id, Action.OWN)
    capsules.require_live(capsule)
    capsules.require_idle(capsule)
    if generation != capsule.current_state_generation:
        raise Conflict(
            f"The state is at generation {capsule.current_state_generation}, not {generation}. "
            "Read it again and redo your change.",
            reason="state_generation_mismatch",
        )
    return capsule


def push(
    s: Services, caller: Caller, capsule_id: str, generation: int, force: bool, upload: Path
) -> StateVersion | Run:
    document, parsed = _read_upload(upload)
    with s.database.read() as db:
        current = state.current(db, writable(db, caller, capsule_id, generation))
        is_contested = current is not None and state.was_raised_by_hand(db, current)
    if current and not force:
        _require_successor(s, document, parsed, current, is_contested)
    return _change(s, caller, capsule_id, generation, document, parsed, "push")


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


def _command(request: StateEdit) -> tuple[str, list[str]]:
    move = request.move
    return ("mv", [move.source, move.destination]) if move else ("rm", request.remove or [])


def edit(s: Services, caller: Caller, capsule_id: str, request: StateEdit) -> StateVersion | Run:
    """OpenTofu makes the edit, so that addresses mean what they mean by hand."""
    with s.database.read() as db:
        current = state.current(db, writable(db, caller, capsule_id, request.generation))
    if current is None:
        raise Conflict("The Capsule has no state yet.")
    box, (verb, addresses) = s.own_sandbox, _command(request)
    with files.scratch(s.settings.scratch_dir) as work:
        (work / "terraform.tfstate").write_bytes(state.document(s.blobs, current))
        argv = [box.tofu_program, "state", verb, "-no-color", *addresses]
        result = sandbox.run(box.command(work, argv), s.settings.scratch_dir)
        document = archive.collect(work, "terraform.tfstate", 2 * s.settings.limits.state_size)
    if result.code or document is None:
        cause = " ".join(result.stderr.replace("Error: ", "").split())
        raise Invalid(f"{cause} `takosumi state list` shows the addresses.")
    parsed = read_state(document)
    return _change(s, caller, capsule_id, request.generation, document, parsed, "edit", request)


def download(s: Services, caller: Caller, version_id: str) -> tuple[int, Iterator[bytes]]:
    """The size and the bytes. The audit event is committed before any of them leaves."""
    with s.database.read() as db:
        stream = s.blobs.open(
            access.load(db, caller, Action.OWN, StateVersionRow, version_id).blob_ref
        )
    first = stream.read(1 << 20)  # while a failure of storage can still be the answer
    with s.database.write() as db:
        version = access.load(db, caller, Action.OWN, StateVersionRow, version_id)
        activity.record(db, caller.account_id, "state_version.downloaded", version)
    return version.size_bytes, itertools.chain([first], iter(lambda: stream.read(1 << 20), b""))


def inventory(s: Services, caller: Caller, capsule_id: str) -> Inventory | None:
    with s.database.read() as db:
        version = state.current(db, access.load(db, caller, Action.READ, CapsuleRow, capsule_id))
        masker = address_masker(db, s, version)
    if version is None:
        return None
    return Inventory.of(
        version,
        kind="takosumi.capsule-current-resource-inventory@v1",
        state_version_id=version.id,
        apply_run_id=version.created_by_run_id,
        plan_run_id=version.created_by_run_id,
        recorded_at=version.created_at,
        availability="recorded",
        resources=[
            InventoryResource(
                address=masker.address(resource.address(instance)),
                type=resource.type,
                provider_source=resource.provider_source,
            )
            for resource, instance in read_state(state.document(s.blobs, version)).managed()
            if instance.deposed is None
        ],
    )
