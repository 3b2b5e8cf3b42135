"""A Workspace's or one Capsule's records and current states, sealed in blob storage."""

import io
import tarfile
from pathlib import Path
from typing import Any

from takosumi.base import files
from takosumi.base.blobs import Blobs
from takosumi.base.database import Session
from takosumi.base.ids import file_digest
from takosumi.base.vault import Vault
from takosumi.ledger import access, backups, capsules, dependencies, runs, state
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.tables.capsules import CapsuleRow, ConfigRow
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas import codec
from takosumi.schemas.backups import Artifact, Backup
from takosumi.schemas.dependencies import Dependency
from takosumi.schemas.sources import Source
from takosumi.schemas.workspaces import Workspace
from takosumi.workflows.services import Services


def _describe(db: Session, vault: Vault, capsule: CapsuleRow) -> dict[str, Any]:
    """All that installing it again takes, but for its Connections' secrets."""
    config = db.get(ConfigRow, capsule.install_config_id)
    return {
        "capsule": capsules.view(capsule),
        "source": Source.of(db.get(SourceRow, capsule.source_id)),
        "settings": config.settings,
        "variables": configs.variables_of(vault, config),
        "dependencies": list(map(Dependency.of, dependencies.of_consumer(db, capsule.id))),
    }


def _store(s: Services, path: Path) -> Artifact:
    """The digest is keyed: a viewer knows all else in the records, and could guess a secret."""
    ref, keyed = s.blobs.put("backups", path), s.vault.fingerprint(file_digest(path))
    return Artifact(ref=ref, digest=keyed, size_bytes=path.stat().st_size)


def _pack_states(blobs: Blobs, versions: list[StateVersionRow], target: Path) -> None:
    with tarfile.open(target, "w") as archive:
        for version in versions:
            parts = {"tfstate": state.document(blobs, version)}
            parts |= {"files.tar": blobs.read(version.files_ref)} if version.files_ref else {}
            for ending, content in parts.items():
                member = tarfile.TarInfo(f"{version.capsule_id}.{ending}")
                member.size, member.mode = len(content), 0o600
                archive.addfile(member, io.BytesIO(content))


def create_workspace_backup(s: Services, caller: Caller, workspace_id: str) -> Backup:
    with s.database.read() as db:
        access.require(db, caller, Action.WRITE, workspace_id)
        chosen = capsules.live(db, CapsuleRow.workspace_id == workspace_id)
    return _create(s, caller, workspace_id, chosen)


def create_capsule_backup(s: Services, caller: Caller, capsule_id: str) -> Backup:
    with s.database.read() as db:
        capsule = access.load(db, caller, Action.WRITE, CapsuleRow, capsule_id)
    return _create(s, caller, capsule.workspace_id, [capsule], only=capsule)


def _create(
    s: Services,
    caller: Caller,
    workspace_id: str,
    chosen: list[CapsuleRow],
    only: CapsuleRow | None = None,
) -> Backup:
    with s.database.read() as db:
        records = {
            "kind": "takosumi.workspace-backup@v1",
            "workspace": Workspace.of(db.get(WorkspaceRow, workspace_id)),
            "capsules": [_describe(db, s.vault, capsule) for capsule in chosen],
        }
        versions = list(filter(None, (state.current(db, capsule) for capsule in chosen)))
    with files.scratch(s.settings.scratch_dir) as folder:
        (folder / "records").write_text(codec.pretty(records), "utf-8")
        _pack_states(s.blobs, versions, folder / "states")
        stored = _store(s, folder / "records")
        states = _store(s, folder / "states") if versions else None
    with s.database.write() as db:
        access.require(db, caller, Action.WRITE, workspace_id)
        run = runs.create(db, "backup", workspace_id, caller.account_id, capsule=only)
        return backups.record(db, runs.complete(db, run), stored, states)
