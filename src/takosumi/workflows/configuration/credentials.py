"""Getting each ProviderBinding's Connection to its provider configuration, and to no other.

The environment serves when all configurations of a provider share one Connection. Otherwise each
gets its own as arguments, through ephemeral variables, which reach neither plan nor state.
"""

from dataclasses import dataclass
from string import Template
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import connections
from takosumi.ledger.connections import Secrets, rules
from takosumi.ledger.connections.catalog import Recipe
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.literals import without_templates
from takosumi.runner.tofu.workdir import Inputs, SecretFile
from takosumi.schemas.capsules import ProviderBinding
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import ProviderResolution, ResolutionEvidence, ResolvedRequirement
from takosumi.secrecy import net
from takosumi.secrecy.net import Secret
from takosumi.workflows.configuration.workload_identity import Grant
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class Credential:
    connection: ConnectionRow
    recipe: Recipe
    mode: str
    secrets: Secrets
    grant: Grant

    @property
    def pre_run(self) -> PreRun | None:
        return self.recipe.pre_run.get(self.mode)

    @property
    def values(self) -> dict[str, str]:
        values, grant = self.secrets.values, self.grant
        if self.pre_run:
            values = self.pre_run.values(
                values,
                planning=grant.phase == "plan",
                token_file=str(grant.folder / self.connection.id),
                run_id=grant.run_id,
            )
        return {self.recipe.renamed.get(k, k): v for k, v in values.items()}

    @property
    def secret_values(self) -> list[Secret]:
        """What a pre-run action needs or makes names a role or a file, and opens nothing."""
        action = self.pre_run
        public = {*self.recipe.auth_modes[self.mode], *action.env} if action else set()
        given = [(name, value) for name, value in self.values.items() if name not in public]
        given += [(file.path, file.content) for file in self.secrets.files]
        return [secret for name, text in given for secret in net.of_credential(name, text)]

    @property
    def arguments(self) -> dict[str, str]:
        return self.recipe.arguments | (self.pre_run.arguments if self.pre_run else {})

    @property
    def mode_arguments(self) -> dict[str, str]:
        return self.recipe.mode_arguments.get(self.mode, {})

    @property
    def script_files(self) -> list[tuple[str, str]]:
        """Each variable and its file's text, without the lines for values that it lacks."""
        values, found = self.values, []
        for name, text in self.recipe.mode_files.get(self.mode, {}).items():
            lines = map(Template, text.splitlines(keepends=True))
            known = (line for line in lines if {*line.get_identifiers()} <= values.keys())
            found.append((name, "".join(line.safe_substitute(values) for line in known)))
        return found

    @property
    def fits_arguments(self) -> bool:
        known = self.arguments.keys() | self.mode_arguments.keys()
        return not self.secrets.files and self.values.keys() <= known


@dataclass(frozen=True)
class BoundConnection(Credential):
    binding: ProviderBinding


def _open(
    db: Session, s: Services, workspace_id: str, connection_id: str, grant: Grant
) -> Credential:
    connection = connections.usable(db, workspace_id, connection_id)
    recipe = connections.recipe_of(s.recipes, connection)
    if recipe is None or (use := connection.credential_recipe) is None:
        raise _invalid(f"{connections.label(connection)} is for Git, or its recipe was removed.")
    secrets = connections.secrets_of(s.vault, connection)
    item = Credential(connection, recipe, use.auth_mode, secrets, grant)
    if item.pre_run and {*recipe.auth_modes[item.mode]} - item.secrets.values.keys():
        raise _invalid(f"{connections.label(connection)} lacks values that its recipe now needs.")
    return item


def _invalid(message: str) -> Invalid:
    return Invalid(message, reason="provider_binding_invalid")


def bind(
    db: Session,
    s: Services,
    workspace_id: str,
    graph: ModuleGraph,
    bindings: list[ProviderBinding],
    grant: Grant,
) -> list[BoundConnection]:
    free = {(item.provider, item.label) for item in graph.requirements}
    choices = ", ".join(f"{label} ({provider})" for provider, label in sorted(free)) or "none"
    bound = []
    for binding in bindings:
        if (binding.provider, binding.label) not in free:
            raise _invalid(
                f"The binding for {binding.label} ({binding.provider}) is given twice, or matches "
                f"no provider configuration of the module. The module has: {choices}."
            )
        free.remove((binding.provider, binding.label))
        item = _open(db, s, workspace_id, binding.connection_id, grant)
        connection = item.connection
        if not {binding.provider, rules.ANY_PROVIDER} & {
            connection.provider,
            *item.recipe.providers,
        }:
            raise _invalid(
                f"{connections.label(connection)} is for {connection.provider}, "
                f"not {binding.provider}."
            )
        bound.append(BoundConnection(**vars(item), binding=binding))
    return bound


def unbound(
    db: Session, s: Services, workspace_id: str, ids: list[str], grant: Grant
) -> list[Credential]:
    return [_open(db, s, workspace_id, connection_id, grant) for connection_id in ids]


def deliver_unbound(found: list[Credential], inputs: Inputs) -> None:
    for item in found:
        _as_environment(item, inputs, skip=set(item.mode_arguments), files=item.script_files)
        inputs.secrets += item.secret_values


def deliver(
    graph: ModuleGraph, bound: list[BoundConnection], inputs: Inputs
) -> list[ProviderResolution]:
    resolutions = []
    for item in bound:
        separate = _needs_arguments(item.binding.provider, graph, bound)
        arguments = item.mode_arguments | (item.arguments if separate else {})
        _as_environment(
            item, inputs, skip=set(arguments), files=[] if separate else item.script_files
        )
        _as_arguments(item, inputs, graph, arguments)
        inputs.secrets += item.secret_values
        resolutions.append(_resolution(item, graph, separate))
    return resolutions


def _needs_arguments(provider: str, graph: ModuleGraph, bound: list[BoundConnection]) -> bool:
    """Whether arguments must keep a credential from a configuration that it is not for."""
    peers = {item.binding.label: item for item in bound if item.binding.provider == provider}
    labels = [need.label for need in graph.requirements if need.provider == provider]
    one_connection = len({item.connection.id for item in peers.values()}) == 1
    odd = next((item for item in peers.values() if not item.fits_arguments), None)
    if one_connection:
        # A configuration without a Connection blocks no plan. If need be it shares, with a warning.
        return len(peers) < len(labels) and odd is None
    if odd:
        raise _invalid(
            f"{' and '.join(peers)} have different Connections, but the recipe "
            f'"{odd.recipe.id}" can pass its values only through the environment, which '
            "they share. Bind them all to one Connection, or give the module secret variables "
            "and set them in its provider blocks."
        )
    return True


def shared_by_accident(
    graph: ModuleGraph, resolutions: list[ProviderResolution]
) -> list[Diagnostic]:
    in_environment = {r.evidence.provider for r in resolutions if r.evidence.kind == "environment"}
    bound = {(r.requirement.module_local_name, r.requirement.child_alias) for r in resolutions}
    return [
        Diagnostic(
            severity="warning",
            code="credentials_shared",
            message=f"{need.label} has no Connection, but can read that of another configuration.",
            detail="Its recipe passes credentials through the environment, which they share.",
        )
        for need in graph.requirements
        if need.provider in in_environment
        and (need.module_local_name, need.child_alias) not in bound
    ]


def _as_environment(
    item: Credential, inputs: Inputs, skip: set[str], files: list[tuple[str, str]]
) -> None:
    for name, value in item.values.items():
        if name not in skip and inputs.env.setdefault(name, value) != value:
            raise _invalid(
                f"Two Connections set {name} differently, and a Run has one environment."
            )
    for file in item.secrets.files:
        path = f"{item.connection.id}/{file.path}"
        inputs.files[path] = SecretFile(file.content, file.mode or 0o600, file.env_name)
    for name, text in files:
        inputs.files[f"{item.connection.id}/.{name.lower()}"] = SecretFile(text, 0o600, name)
    names = [*inputs.env, *(file.env_name for file in inputs.files.values() if file.env_name)]
    if len(names) != len(set(names)):
        raise _invalid("Two Connections name the same variable, and a Run has one environment.")


def _literal(value: Any) -> Any:
    """In JSON configuration every string is a template."""
    if isinstance(value, dict):
        return {_literal(key): _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return without_templates(value) if isinstance(value, str) else value


def _as_arguments(
    item: BoundConnection, inputs: Inputs, graph: ModuleGraph, names: dict[str, str]
) -> None:
    label, outline = item.binding.label, graph.root.outline
    own = outline.provider_blocks.get(label, []) if outline else []
    arguments: dict[str, Any] = {}
    for name, value in sorted(item.values.items()):
        block, _, argument = names.get(name, "").rpartition(".")
        # What the module sets itself wins, as it does over the environment.
        if argument and (block or argument) not in own:
            variable = f"takosumi_{len(inputs.ephemeral)}_{name.lower()}"
            inputs.ephemeral[variable] = value
            target = arguments.setdefault(block, {}) if block else arguments
            target[argument] = f"${{var.{variable}}}"
    config = {name: value for name, value in item.recipe.provider_config.items() if name not in own}
    config = _literal(config | (connections.hints_of(item.connection).provider_config or {}))
    for name, setting in config.items():
        both_blocks = isinstance(setting, dict) and isinstance(arguments.get(name), dict)
        arguments[name] = arguments[name] | setting if both_blocks else setting
    if item.binding.region:
        arguments["region"] = _literal(item.binding.region)
    if arguments:
        inputs.provider_arguments[label] = arguments
        if all(need.label != label for need in graph.root.providers):
            inputs.child_providers[item.binding.module_local_name] = item.binding.provider


def _resolution(item: BoundConnection, graph: ModuleGraph, separate: bool) -> ProviderResolution:
    binding = item.binding
    file_names = [file.env_name for file in item.secrets.files if file.env_name]
    return ProviderResolution(
        requirement=ResolvedRequirement(
            provider_source=binding.provider,
            provider_name=binding.provider.rpartition("/")[2],
            module_path=graph.path,
            module_local_name=binding.module_local_name,
            child_alias=binding.child_alias,
        ),
        status="resolved_provider_connection",
        connection_id=item.connection.id,
        evidence=ResolutionEvidence(
            kind="ephemeral_variables" if separate else "environment",
            provider=binding.provider,
            required_env_names=sorted([*item.values, *file_names]),
        ),
    )
