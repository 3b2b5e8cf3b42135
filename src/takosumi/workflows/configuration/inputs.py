"""From an InstallConfig and its Connections to what one Run is given."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from takosumi.base.database import Session
from takosumi.base.errors import Invalid
from takosumi.ledger import connections
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.workdir import Inputs
from takosumi.schemas.capsules import CapsuleSettings, SecretReference
from takosumi.schemas.modules import Variable
from takosumi.schemas.runs import ProviderResolution
from takosumi.schemas.variable_text import is_expression, read_expression
from takosumi.secrecy import net
from takosumi.workflows.configuration import credentials, variables
from takosumi.workflows.configuration.workload_identity import Grant
from takosumi.workflows.services import Services


@dataclass(frozen=True)
class Resolved:
    inputs: Inputs
    resolutions: list[ProviderResolution]
    pre_run: dict[str, PreRun]  # by Connection

    @property
    def env_names(self) -> list[str]:
        files = [file.env_name for file in self.inputs.files.values() if file.env_name]
        return sorted([*self.inputs.env, *files])


def resolve(
    db: Session,
    s: Services,
    workspace_id: str,
    graph: ModuleGraph,
    settings: CapsuleSettings,
    values: dict[str, Any],
    supplied: Collection[str] = (),
    grant: Grant | None = None,
) -> Resolved:
    """Refuses a configuration that does not fit the module, so it also serves as the check."""
    declared = {variable.name: variable for variable in graph.root.variables}
    inputs = Inputs(variables=dict(values), var_files=settings.var_files)
    bound = credentials.bind(
        db, s, workspace_id, graph, settings.provider_bindings, grant or Grant()
    )
    for item in bound:
        defaults = connections.hints_of(item.connection).module_input_defaults or {}
        inputs.defaults |= {name: value for name, value in defaults.items() if name in declared}
    if twice := values.keys() & settings.secret_variables.keys():
        raise Invalid(f'"{min(twice)}" is both a variable and a secret variable. Keep one.')
    elsewhere = [*settings.secret_variables, *(name for name in supplied if name in declared)]
    variables.check(graph, inputs.defaults | values, elsewhere, settings.var_files)
    for name, reference in settings.secret_variables.items():
        inputs.variables[name] = _secret(db, s, workspace_id, declared[name], reference)
    secret = settings.secret_names
    inputs.secret_names = {n for n in inputs.variables if n in secret or declared[n].is_marked}
    for name, value in (inputs.defaults | inputs.variables).items():
        marked, is_given = declared[name].is_marked, name in secret
        inputs.secrets += net.of_variable(name, value, marked=marked, given_as_secret=is_given)
    ids = settings.environment_connections or []
    free = credentials.unbound(db, s, workspace_id, ids, grant or Grant())
    credentials.deliver_unbound(free, inputs)
    pre_run = {item.connection.id: item.pre_run for item in (*bound, *free) if item.pre_run}
    return Resolved(inputs, credentials.deliver(graph, bound, inputs), pre_run)


def _secret(
    db: Session, s: Services, workspace_id: str, variable: Variable, reference: SecretReference
) -> Any:
    connection = connections.usable(db, workspace_id, reference.connection_id)
    values = {} if connection.kind else connections.secrets_of(s.vault, connection).values
    if reference.key not in values:
        raise Invalid(
            f'The secret variable "{variable.name}" names {reference.key}, which the Connection '
            f'"{connection.display_name or connection.id}" does not hold for Runs. '
            f"It holds: {', '.join(values) or 'none'}."
        )
    text = values[reference.key]
    try:
        is_read = reference.is_json or is_expression(text, variable)
        return read_expression(text, s.evaluate) if is_read else text
    except ValueError:
        message = f'The secret variable "{variable.name}" must be a value in JSON or HCL.'
        raise Invalid(message) from None
