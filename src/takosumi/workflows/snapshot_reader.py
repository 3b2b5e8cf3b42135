"""Reading a SourceSnapshot's modules. It is unpacked only if a scan is not in the cache."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from takosumi.base import files
from takosumi.base.ids import digest
from takosumi.base.locks import KeyedLocks
from takosumi.ledger import snapshot_files
from takosumi.ledger.sources import snapshots
from takosumi.ledger.sources.snapshots import Content
from takosumi.ledger.tables.sources import ScanRow, SnapshotRow
from takosumi.runner.manifest.propose import chosen_module
from takosumi.runner.scan.graph import ModuleGraph, read_graph
from takosumi.runner.scan.module import SCAN_FORMAT, ModuleScan, scan_module
from takosumi.runner.tree import Tree
from takosumi.schemas import codec
from takosumi.workflows.services import Services

_scanners = ThreadPoolExecutor(4, "scan")
_locks = KeyedLocks()


class SnapshotReader(ExitStack):
    def __init__(self, s: Services, snapshot: SnapshotRow | Content, workspace_id: str) -> None:
        super().__init__()
        if not isinstance(snapshot, Content):
            snapshot_files.require(snapshot)
        self._s, self.snapshot, self._workspace_id = s, snapshot, workspace_id
        self.tree = Tree.model_validate(s.blobs.read_json(snapshot.tree_ref))
        self._source: Path | None = None
        self._scans: dict[str, ModuleScan] = {}

    def unpack(self, target: Path) -> Path:
        with self._s.blobs.open(self.snapshot.archive_ref) as stream:
            self.tree.unpack(stream, target)
        self._source = target
        return target

    @property
    def source(self) -> Path:
        scratch = self._s.settings.scratch_dir
        return self._source or self.unpack(self.enter_context(files.scratch(scratch)))

    def graph(self, module_path: str | None) -> ModuleGraph:
        path = module_path or chosen_module(self.tree)
        return read_graph(self.tree, path, self.scan, self._s.settings.limits)

    def scan(self, folders: list[str]) -> list[ModuleScan]:
        # Whoever comes second waits, and then finds the result in the cache.
        with _locks.of(self.snapshot.archive_ref):
            if missing := self.recall(folders):
                self._scan_afresh(missing)
        return [self._scans[folder] for folder in folders]

    def remembered(self, question: str, find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Another finding about these files, kept beside the scans. It must hold no secret."""
        s, workspace_id = self._s, self._workspace_id
        refs = self.snapshot.archive_ref, self.snapshot.tree_ref
        key = digest(ascii([SCAN_FORMAT, *refs, question]).encode())
        known = sa.select(ScanRow).filter_by(workspace_id=workspace_id, inputs_digest=key)
        with _locks.of(self.snapshot.archive_ref):
            with s.database.read() as db:
                if row := db.first(known):
                    return row.result
            found = find()
            with s.database.write() as db:
                snapshots.cache_scan(db, workspace_id, key, found)
        return found

    def recall(self, folders: Iterable[str]) -> dict[str, str]:
        """Loads the cached scans of these in one query. Returns the other modules, by key."""
        inputs = f"{SCAN_FORMAT} {self._s.base_sandbox.tofu.version}"
        missing = {
            digest(f"{inputs} {folder} {self.tree.modules[folder].digest}".encode()): folder
            for folder in folders
            if folder in self.tree.modules and folder not in self._scans
        }
        if missing:
            known = sa.select(ScanRow).where(
                ScanRow.workspace_id == self._workspace_id, ScanRow.inputs_digest.in_(missing)
            )
            with self._s.database.read() as db:
                for row in db.all(known):
                    self._scans[missing.pop(row.inputs_digest)] = ModuleScan.model_validate(
                        row.result
                    )
        return missing

    def _scan_afresh(self, folders: dict[str, str]) -> None:
        s = self._s
        box, source, scratch = s.own_sandbox, self.source, s.settings.scratch_dir
        results = _scanners.map(lambda f: scan_module(box, source, f, scratch), folders.values())
        self._scans.update(zip(folders.values(), results, strict=True))
        with s.database.write() as db:
            for key, folder in folders.items():
                # A failure may be this machine's and not the module's, so it is not remembered.
                if not self._scans[folder].diagnostics:
                    result = codec.loads(codec.dumps(self._scans[folder]))
                    snapshots.cache_scan(db, self._workspace_id, key, result)


def read_module(s: Services, snapshot: SnapshotRow, module_path: str | None) -> ModuleGraph:
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        return reader.graph(module_path)
