"""Moving raw state in and out. It holds secrets, so only its inventory is for everyone."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from takosumi.base.database import Session
from takosumi.base.errors import Invalid, NotFound
from takosumi.base.ids import digest
from takosumi.ledger import access, activity, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.state import imports
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.state import OutputRow, StateVersionRow
from takosumi.runner.tofu.state import State, read_state
from takosumi.schemas.state import (
    Inventory,
    InventoryResource,
    RevealedOutput,
    StateImport,
    StateOrigin,
)
from takosumi.workflows.execution.secrets import address_masker
from takosumi.workflows.run_requests import pending_state_edits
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


def read_upload(upload: Path) -> tuple[bytes, State]:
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
    stored = store(s, *read_upload(upload))
    with s.database.write() as db:
        return imports.create(db, caller, workspace_id, stored)


def replace_state(
    db: Session,
    s: Services,
    capsule: CapsuleRow,
    actor: str,
    stored: StoredState,
    origin: StateOrigin,
) -> StateVersionRow:
    run = pending_state_edits.begin(db, capsule, actor)
    return pending_state_edits.make_current(db, s, run, actor, stored, origin)


def reveal(s: Services, caller: Caller, capsule_id: str, name: str) -> RevealedOutput:
    """Of the last successful apply. The audit event is committed before the value leaves."""
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.OWN, CapsuleRow, capsule_id)
        output = db.find(OutputRow, capsule.output_id)
        version = db.find(StateVersionRow, output.state_version_id if output else None)
    found = read_state(state.document(s.blobs, version) if version else None).outputs or {}
    if name not in found:
        raise NotFound(f'There is no Output "{name}". There are: {", ".join(found) or "none"}.')
    with s.database.write() as db:
        access.require(db, caller, Action.OWN, capsule.workspace_id)
        activity.record(db, caller.account_id, "capsule.output_revealed", capsule, output=name)
    return RevealedOutput(name=name, value=found[name].value)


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


def download_files(s: Services, caller: Caller, version_id: str) -> bytes | None:
    """What applies have left in the checkout, as a tar archive."""
    with s.database.write() as db:
        version = access.load(db, caller, Action.OWN, StateVersionRow, version_id)
        if version.files_ref:
            activity.record(db, caller.account_id, "state_version.downloaded", version, files=True)
    return s.blobs.read(version.files_ref) if version.files_ref else None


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
                tainted=instance.status == "tainted" or None,
            )
            for resource, instance in read_state(state.document(s.blobs, version)).managed()
            if instance.deposed is None
        ],
    )
