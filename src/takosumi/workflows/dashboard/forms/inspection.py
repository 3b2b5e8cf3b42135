"""All that a form needs to know to configure one module of one SourceSnapshot."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access, connections
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections.rules import ANY_PROVIDER
from takosumi.ledger.sources.snapshots import adoptable
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.manifest.propose import describe
from takosumi.runner.scan.graph import module_paths
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.connections import VARIABLE_PREFIX, Connection
from takosumi.schemas.modules import InstallModule
from takosumi.workflows.configuration import validation
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_MOST = 200


@dataclass(frozen=True)
class InspectedModule:
    snapshot: SnapshotRow
    paths: list[str]
    module: InstallModule
    obstacles: list[Diagnostic]
    connections: dict[str, list[Connection]]  # those that can serve each provider


def inspect_module(
    s: Services, caller: Caller, snapshot_id: str, path: str | None, bound: Collection[str] = ()
) -> InspectedModule:
    """`bound` names Connections that are offered however many newer ones there are."""
    with s.database.read() as db:
        snapshot = adoptable(access.load(db, caller, Action.WRITE, SnapshotRow, snapshot_id))
        rules = policy.of_workspace(db, snapshot.workspace_id)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        graph = reader.graph(path)
    module = describe(graph).model_copy(update={"manifest": proposals.judged(graph, rules)})
    found = [*graph.diagnostics, *policy.violations(rules, validation.module_facts(graph))]
    with s.database.read() as db:
        serving = {
            provider: _serving(db, s, snapshot.workspace_id, provider, bound)
            for provider in {need.provider for need in module.provider_requirements}
        }
    obstacles = [item for item in found if item.severity == "error"]
    return InspectedModule(snapshot, module_paths(graph.tree), module, obstacles, serving)


def git_credentials(db: Session, caller: Caller, workspace_id: str) -> list[Connection]:
    access.require(db, caller, Action.WRITE, workspace_id)
    return _usable(db, workspace_id, ConnectionRow.kind.is_not(None))


def _usable(db: Session, workspace_id: str, *where: sa.ColumnElement[bool]) -> list[Connection]:
    query = sa.select(ConnectionRow).where(ConnectionRow.workspace_id == workspace_id, *where)
    rows = db.all(query.order_by(ConnectionRow.created_at.desc()).limit(_MOST))
    return [connections.view(row) for row in rows if connections.status_of(row) == "verified"]


def _serving(
    db: Session, s: Services, workspace_id: str, provider: str, bound: Collection[str]
) -> list[Connection]:
    def serves(connection: Connection) -> bool:
        recipe = connection.credential_recipe and s.recipes.get(connection.credential_recipe.id)
        names = {connection.provider, *(recipe.providers if recipe else [])}
        return not names.isdisjoint({provider, ANY_PROVIDER})

    siblings = {p for r in s.recipes.values() if provider in r.providers for p in r.providers}
    holds_variables = sa.cast(ConnectionRow.env_names, sa.Text).startswith(
        f'["{VARIABLE_PREFIX}', autoescape=True
    )
    found = [
        *_usable(db, workspace_id, ConnectionRow.provider.in_({provider, *siblings})),
        *_usable(db, workspace_id, ConnectionRow.provider == ANY_PROVIDER, ~holds_variables),
        *_usable(db, workspace_id, ConnectionRow.id.in_(bound)),
    ]
    return list({item.id: item for item in found if serves(item)}.values())
