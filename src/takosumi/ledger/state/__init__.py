"""StateVersions. They are only ever added."""

import sqlalchemy as sa

from takosumi.base.blobs import Blobs
from takosumi.base.database import Session
from takosumi.base.errors import Unavailable
from takosumi.base.ids import digest, new_id
from takosumi.base.paging import Window, page
from takosumi.base.vault import Vault
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.documents import StoredState
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.schemas.capsules import SourceRevision
from takosumi.schemas.state import StateOrigin, StateVersion, StateVersionPage


def add(
    db: Session,
    run: RunRow,
    stored: StoredState,
    origin: StateOrigin,
    *,
    partial: bool = False,
    beside: bool = False,
    adopt: SourceRevision | None = None,
) -> StateVersionRow:
    """Unless it is kept beside, it becomes current. Without `adopt` it inherits the revision."""
    capsule = db.get(CapsuleRow, run.capsule_id, lock=True)
    adopted, before = adopt or capsule.adopted_source_revision, current(db, capsule)
    version = db.insert(
        StateVersionRow,
        id=new_id("state"),
        workspace_id=capsule.workspace_id,
        capsule_id=capsule.id,
        environment=capsule.environment,
        generation=capsule.current_state_generation + (not beside),
        origin=origin,
        partial=partial,
        beside=beside,
        created_by_run_id=run.id,
        source_snapshot_id=run.source_snapshot_id,
        adopted_source_revision=adopted,
        sealed_secret_keys=before.sealed_secret_keys if before else None,
        blob_ref=stored.blob_ref,
        files_ref=before.files_ref if before else None,
        digest=stored.digest,
        size_bytes=stored.size_bytes,
        lineage=stored.lineage,
        serial=stored.serial,
        resource_count=stored.resource_count,
    )
    if not beside:
        db.update(
            CapsuleRow,
            capsule.id,
            current_state_generation=version.generation,
            current_state_version_id=version.id,
            needs_index=True,
            adopted_source_revision=adopted,
            lane_ref=adopt.ref if adopt else capsule.lane_ref,
            lane_path=adopt.path if adopt else capsule.lane_path,
        )
    return version


def set_files(db: Session, version: StateVersionRow, ref: str | None) -> None:
    db.update(StateVersionRow, version.id, files_ref=ref)


def current(db: Session, capsule: CapsuleRow) -> StateVersionRow | None:
    return db.find(StateVersionRow, capsule.current_state_version_id)


def was_raised_by_hand(db: Session, version: StateVersionRow) -> bool:
    """Then someone else, who pulled the same state, may have chosen the same serial."""
    query = sa.select(StateVersionRow).filter_by(capsule_id=version.capsule_id, beside=False)
    before = db.first(query.filter_by(generation=version.generation - 1))
    return version.origin == "push" and before is not None and before.serial < version.serial


def secret_keys(vault: Vault, version: StateVersionRow | None) -> list[str]:
    """Kept with the state, because the Connection that tells them apart may be revoked."""
    sealed = version and version.sealed_secret_keys
    return vault.open(sealed, _keys_context(version)) if version and sealed else []


def set_secret_keys(db: Session, vault: Vault, version: StateVersionRow, keys: list[str]) -> None:
    sealed = vault.seal(keys, _keys_context(version)) if keys else None
    if sealed or version.sealed_secret_keys:
        db.update(StateVersionRow, version.id, sealed_secret_keys=sealed)


def _keys_context(version: StateVersionRow) -> str:
    """The Capsule's, since a version inherits them."""
    return f"{version.capsule_id} secret keys"


def document(blobs: Blobs, version: StateVersionRow) -> bytes:
    content = blobs.read(version.blob_ref)
    if digest(content) != version.digest:
        raise Unavailable(f"StateVersion {version.id} in blob storage does not match its digest.")
    return content


def get(db: Session, caller: Caller, version_id: str) -> StateVersion:
    return StateVersion.of(access.load(db, caller, Action.READ, StateVersionRow, version_id))


def list_versions(db: Session, caller: Caller, capsule_id: str, window: Window) -> StateVersionPage:
    access.load(db, caller, Action.READ, CapsuleRow, capsule_id)
    rows, cursor = page(db, StateVersionRow, window, StateVersionRow.capsule_id == capsule_id)
    return StateVersionPage(state_versions=list(map(StateVersion.of, rows)), next_cursor=cursor)


def list_current(
    db: Session, caller: Caller, workspace_id: str, window: Window
) -> StateVersionPage:
    """Paged by Capsule, whose order an apply does not change."""
    access.require(db, caller, Action.READ, workspace_id)
    has_state = CapsuleRow.current_state_version_id.is_not(None)
    capsules, cursor = page(
        db, CapsuleRow, window, CapsuleRow.workspace_id == workspace_id, has_state
    )
    ids = [capsule.current_state_version_id for capsule in capsules]
    rows = db.all(sa.select(StateVersionRow).where(StateVersionRow.id.in_(ids)))
    rows.sort(key=lambda row: ids.index(row.id))
    return StateVersionPage(state_versions=list(map(StateVersion.of, rows)), next_cursor=cursor)
