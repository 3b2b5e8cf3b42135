"""The files that differ between two commits, as seen from one path of the repository."""

from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.schemas.manifest import MANIFEST
from takosumi.workflows.affected import is_affected
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader


class Change:
    def __init__(self, path: str, names: set[str]) -> None:
        self.prefix = prefix = "" if path == "." else f"{path}/"
        self.files = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        self._has_manifest = MANIFEST in names
        # The path has become a link, or the rules for checking it out have changed.
        above = {name.removesuffix(".gitattributes").rstrip("/") for name in names}
        self._is_moved = bool(prefix) and any(
            prefix.startswith(f"{name}/".lstrip("/")) for name in above
        )
        self.is_empty = not (self.files or self._has_manifest or self._is_moved)

    def affects(self, s: Services, reader: SnapshotReader, config: ConfigRow) -> bool:
        return self._is_moved or is_affected(
            s, reader, config, self.files, manifest=self._has_manifest
        )
