"""Whether a change can affect a Capsule. Pushes and pull requests both ask here."""

from collections.abc import Collection
from functools import cached_property

from takosumi.ledger.capsules import configs
from takosumi.ledger.sources.snapshots import Content, content_id
from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.runner import packed
from takosumi.runner.scan import touched
from takosumi.runner.tree import Tree
from takosumi.secrecy import net
from takosumi.workflows import run_lifecycle
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader


def is_affected(
    s: Services,
    reader: SnapshotReader,
    config: ConfigRow,
    changed: Collection[str],
    *,
    manifest: bool,
) -> bool:
    """`reader` has the files after the change. What cannot be ruled out counts."""
    settings = config.settings
    if manifest and settings.manifest_use != "ignore":
        return True
    if not changed:
        return False
    if settings.source_build or not all(map(touched.is_stack_file, changed)):
        return True  # a build, a provider or a function may read any file
    try:
        graph = reader.graph(settings.module_path)
    except run_lifecycle.EXPECTED:
        return True
    given = net.plain_texts(configs.variables_of(s.vault, config))
    reach = touched.Reach(graph, reader.source, settings.module_path, settings.var_files, given)
    return any(map(reach.includes, changed))


class Comparison:
    """One snapshot against earlier ones, for any number of Capsules."""

    def __init__(self, s: Services, reader: SnapshotReader) -> None:
        self._s, self._reader = s, reader
        self._trees: dict[str, Tree] = {}
        self._changed: dict[tuple[str, str], set[str]] = {}

    def affects(self, config: ConfigRow, earlier: SnapshotRow) -> bool:
        new, path = self._reader.snapshot, config.settings.module_path
        if content_id(earlier) == content_id(new):
            return False
        if earlier.files_removed:
            return True
        if earlier.tree_ref not in self._trees:
            self._trees[earlier.tree_ref] = Tree.model_validate(
                self._s.blobs.read_json(earlier.tree_ref)
            )
        old_tree, tree = self._trees[earlier.tree_ref], self._reader.tree
        before, after = old_tree.modules.get(path), tree.modules.get(path)
        if (before and before.digest) != (after and after.digest) or earlier.path != new.path:
            return True  # the usual case, known without reading an archive
        if (refs := (earlier.archive_ref, earlier.tree_ref)) not in self._changed:
            moved = self._files(earlier, old_tree).items() ^ self._own_files.items()
            self._changed[refs] = {name for name, _ in moved}
        manifest = earlier.repository_manifest.digest != new.repository_manifest.digest
        changed = self._changed[refs]
        return is_affected(self._s, self._reader, config, changed, manifest=manifest)

    @cached_property
    def _own_files(self) -> dict[str, str]:
        return self._files(self._reader.snapshot, self._reader.tree)

    def _files(self, snapshot: SnapshotRow | Content, tree: Tree) -> dict[str, str]:
        with self._s.blobs.open(snapshot.archive_ref) as stream:
            return {**packed.digests(stream), **tree.obstacles}
