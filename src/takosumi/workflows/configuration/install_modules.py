"""The modules of a SourceSnapshot, as an installer chooses among them."""

from takosumi.base.errors import Conflict
from takosumi.ledger import access
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.sources import snapshots
from takosumi.ledger.tables.sources import SourceRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.manifest.propose import describe
from takosumi.runner.scan.graph import module_paths
from takosumi.schemas.modules import InstallModules
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader


def list_modules(
    s: Services, caller: Caller, source_id: str, snapshot_id: str, only: str | None = None
) -> InstallModules:
    with s.database.read() as db:
        source = access.load(db, caller, Action.READ, SourceRow, source_id)
        snapshot = snapshots.of_source(db, source, snapshot_id)
        rules = policy.of_workspace(db, source.workspace_id)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        paths = module_paths(reader.tree) if only is None else [only]
        if len(paths) > s.settings.limits.modules:
            message = f"The snapshot has {len(paths)} modules. Ask for one with ?path=."
            raise Conflict(message, reason="too_large")
        reader.scan([path for path in paths if path in reader.tree.modules])
        modules = [
            describe(graph).model_copy(update={"manifest": proposals.judged(graph, rules)})
            for graph in map(reader.graph, paths)
        ]
    status = "ready" if reader.tree.modules else "empty"
    return InstallModules(status=status, source_snapshot_id=snapshot.id, modules=modules)
