"""All that a form needs to know to configure one module of one SourceSnapshot."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from takosumi.base.database import Session
from takosumi.ledger import access, connections
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections.rules import ANY_PROVIDER
from takosumi.ledger.sources.snapshots import adoptable
from takosumi.ledger.tables.capsules import CapsuleRow, ConnectionUseRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.workspaces import policy
from takosumi.runner.estate.stacks import environment_of, named_environments
from takosumi.runner.manifest.propose import describe
from takosumi.runner.scan.graph import ESCAPES, module_paths
from takosumi.schemas.capsules import InstallConfig
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.connections import VARIABLE_PREFIX, Connection
from takosumi.schemas.modules import InstallModule
from takosumi.workflows.configuration import validation
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.dashboard.forms import surroundings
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
    used_in: dict[str, list[str]]  # by Connection, the environments of its Capsules
    roots: list[str]  # the paths that look deployed, and not just called by others
    files: list[surroundings.VariableFile]

    @property
    def path_from_top(self) -> str:
        return posixpath.normpath(posixpath.join(self.snapshot.path, self.module.path))

    @property
    def reaches_outside(self) -> bool:
        """It needs something above the folder that was fetched."""
        codes = {item.code for item in self.obstacles}
        return self.snapshot.path != "." and bool(codes & {ESCAPES, "symlink_unsupported"})

    def suits(self, connection: Connection, environment: str) -> bool:
        """Not if its Capsules, or else its name, say that it is another environment's."""
        if used := self.used_in.get(connection.id):
            return environment in used
        named = named_environments(connection.display_name or "")
        return not named or bool(named & named_environments(environment))


def inspect_module(
    s: Services,
    caller: Caller,
    snapshot_id: str,
    path: str | None,
    config: InstallConfig | None = None,
) -> InspectedModule:
    """The Connections and files of `config` are offered however many others there are."""
    bound, chosen = (config.connection_ids, config.var_files) if config else ((), [])
    with s.database.read() as db:
        snapshot = adoptable(access.load(db, caller, Action.WRITE, SnapshotRow, snapshot_id))
        rules = policy.of_workspace(db, snapshot.workspace_id)
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        graph = reader.graph(path)
        paths = module_paths(graph.tree)
        roots = surroundings.root_modules(reader) if len(paths) > 1 else paths
        files = surroundings.variable_files(s, reader, graph, chosen)
    module = describe(graph).model_copy(update={"manifest": proposals.judged(graph, rules)})
    found = [*graph.diagnostics, *policy.violations(rules, validation.module_facts(graph))]
    with s.database.read() as db:
        serving = {
            provider: _serving(db, s, snapshot.workspace_id, provider, bound)
            for provider in {need.provider for need in module.provider_requirements}
        }
        used_in = _environments(db, [item.id for items in serving.values() for item in items])
    obstacles = [item for item in found if item.severity == "error"]
    return InspectedModule(snapshot, paths, module, obstacles, serving, used_in, roots, files)


def likely_environment(db: Session, caller: Caller, workspace_id: str, path: str) -> str:
    """The one that the folder is named for, spelt as the Workspace spells it."""
    access.require(db, caller, Action.READ, workspace_id)
    named = environment_of(path.split("/"), [])
    query = sa.select(CapsuleRow.environment).filter_by(workspace_id=workspace_id).distinct()
    # Rules name environments, so `prod` must not slip past those for `production`.
    known = [*sorted(db.execute(query).scalars()), "production"]
    meant = named_environments(named) if named.isalpha() and named not in known else None
    return next(
        (it for it in known if it.isalpha() and meant and named_environments(it) == meant), named
    )


def _environments(db: Session, connection_ids: list[str]) -> dict[str, list[str]]:
    query = (
        sa.select(ConnectionUseRow.connection_id, CapsuleRow.environment)
        .join(CapsuleRow)
        .where(ConnectionUseRow.connection_id.in_(connection_ids), CapsuleRow.status != "destroyed")
    )
    found: dict[str, list[str]] = {}
    for id, environment in db.execute(query.distinct().order_by(CapsuleRow.environment)):
        found.setdefault(id, []).append(environment)
    return found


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
