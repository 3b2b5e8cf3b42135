"""From the options of `install` and `plan` to a module's variables and ProviderBindings."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel

from takosumi.cli import proposal, terminal, values
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.client import ApiError
from takosumi.schemas import codec
from takosumi.schemas.capsules import CapsuleExtras, ProviderBinding, SecretReference
from takosumi.schemas.connections import secrets_connection
from takosumi.schemas.modules import InstallModule
from takosumi.schemas.variable_text import to_text
from takosumi.secrecy.credentials import find_credential
from takosumi.secrecy.names import meaning

Connections = Annotated[
    list[str] | None,
    typer.Option(
        "--connection",
        "-c",
        metavar="[PROVIDER=]CONNECTION",
        help="Give a provider a Connection. PROVIDER is as in the module: aws or aws.east.",
    ),
]


Extras = Annotated[
    Path | None,
    typer.Option(
        "--settings", metavar="FILE", help="JSON: sourceBuild, outputAllowlist, lifecycleActions."
    ),
]
TrackedVarFiles = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A variable file in the repository, read by each Run."),
]
OpenTofu = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help='The OpenTofu to run, such as 1.11.5, or "default".'),
]
Parallelism = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=0,
        max=1000,
        help="How many resources OpenTofu works on at once. 0 for the runner profile's number.",
    ),
]
TofuWorkspace = Annotated[
    str | None, typer.Option(metavar="NAME", help="What terraform.workspace is.")
]
FormerState = Annotated[
    str | None,
    typer.Option(metavar="PLACE", help="Where its state used to be, such as s3://BUCKET/KEY."),
]
EnvConnections = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONNECTION", help='For the environment, without a provider. "" for none.'
    ),
]
M = TypeVar("M", bound=BaseModel)


def connection_ids(
    session: Session, workspace_id: str, names: list[str] | None
) -> list[str] | None:
    return names and [session.connection(name, workspace_id).id for name in names if name]


def read_document(path: Path, model: type[M]) -> M:
    try:
        document = codec.loads(values.read_text(path))
    except ValueError as error:
        raise Stop(f"{path} is not JSON: {error}", Exit.USAGE) from None
    return model.model_validate(document)


def read_extras(path: Path | None) -> dict[str, Any]:
    """Only what the file names, since null removes a setting."""
    extras = read_document(path, CapsuleExtras) if path else CapsuleExtras()
    return {name: getattr(extras, name) for name in extras.model_fields_set}


@dataclass
class Choices:
    """What was typed. Files are read at once, so that a bad one stops the command early."""

    from_files: dict[str, Any] = field(default_factory=dict)
    assigned: dict[str, str] = field(default_factory=dict)
    secret_names: list[str] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    secret_texts: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        var: list[str] | None,
        var_file: list[Path] | None,
        secret_var: list[str] | None,
        connection: list[str] | None,
    ) -> "Choices":
        assigned = values.pairs("--var", var)
        return cls(values.read_var_files(var_file), assigned, secret_var or [], connection or [])

    @property
    def names(self) -> list[str]:
        return [*self.assigned, *(item.partition("=")[0] for item in self.secret_names)]

    def read_secrets(self) -> None:
        """Each is asked for once, however many Capsules get it."""
        for name in (
            it for it in self.secret_names if "=" not in it and it not in self.secret_texts
        ):
            self.secret_texts[name] = values.secret(name, f"TF_VAR_{name}")

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass
class Configuration:
    variables: dict[str, Any]
    secret_variables: dict[str, SecretReference]
    bindings: list[ProviderBinding]
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # values, as text
    json_secrets: list[str] = field(default_factory=list)

    @contextmanager
    def for_install(self, session: Session, workspace_id: str, capsule: str) -> Iterator[None]:
        """Puts its secrets into a new Connection, which goes again if the install is refused."""
        if not self.secrets:
            yield
            return
        taken = {it.display_name for it in session.api.connections(workspace_id)}
        request, keys = secrets_connection(workspace_id, capsule, self.secrets, taken)
        made = session.api.create_connection(request)
        session.api.test_connection(made.id)
        for name, key in keys.items():
            is_json = name in self.json_secrets or None
            self.secret_variables[name] = SecretReference(
                connection_id=made.id, key=key, is_json=is_json
            )
        say(f'Kept as secrets, in the Connection "{made.name}": {", ".join(keys)}', "dim")
        try:
            yield
        except (ApiError, Stop) as error:
            if getattr(error, "status", 400) < 500:
                session.api.revoke_connection(made.id)
                say("That Connection is removed again.", "dim")
            raise


def configure(
    session: Session,
    workspace_id: str,
    module: InstallModule,
    choices: Choices,
    already_set: Collection[str] = (),
    *,
    ask_optional: bool = False,
) -> Configuration:
    declared = {variable.name: variable for variable in module.variables}
    bindings = _bindings(session, workspace_id, module, choices.connections)
    if unused := sorted(choices.from_files.keys() - declared.keys()):
        say(f"Warning: the module does not declare {', '.join(unused)}, so not sent.", "yellow")
    given = {name: value for name, value in choices.from_files.items() if name in declared}
    given |= {
        name: values.parse(text, declared.get(name)) for name, text in choices.assigned.items()
    }
    references, secrets = {}, {}
    choices.read_secrets()
    for name, _, place in (item.partition("=") for item in choices.secret_names):
        given.pop(name, None)
        if place:
            references[name] = _reference(session, workspace_id, name, place)
        else:
            secrets[name] = values.parse(choices.secret_texts[name], declared.get(name))
    if proposal.can_ask(session) and (module.manifest or not module.has_var_files):
        settled = {
            *given,
            *references,
            *secrets,
            *already_set,
            *_defaults(session, workspace_id, bindings),
        }
        given |= _ask(module, settled, ask_optional)
    asked = module.manifest.variable_presentation if module.manifest else []
    for name in given.keys() & declared.keys():
        is_secret = declared[name].is_marked
        is_secret |= any(item.secret for item in asked if item.name == name)
        if given[name] not in (None, "") and (is_secret or find_credential({name: given[name]})):
            secrets[name] = given.pop(name)
    texts = {n: to_text(v, declared[n]) if n in declared else v for n, v in secrets.items()}
    return Configuration(given, references, bindings, texts)


def _ask(module: InstallModule, settled: set[str], optional: bool) -> dict[str, Any]:
    answers = {}
    if module.manifest:
        answers = proposal.ask_inputs(module, module.manifest, settled, optional=optional)
        settled = {*settled, *answers, *module.manifest.supplied_variables}
    for variable in [] if module.has_var_files else module.variables:
        if not variable.has_default and variable.name not in settled:
            hint = f" ({variable.description.strip()})" if variable.description else ""
            is_secret = variable.is_marked or meaning(variable.name) == "credential"
            answer = terminal.ask(variable.name + hint, secret=is_secret)
            answers[variable.name] = values.parse(answer, variable)
    return answers


def _defaults(session: Session, workspace_id: str, bindings: list[ProviderBinding]) -> set[str]:
    used = {binding.connection_id for binding in bindings}
    hints = [c.scope_hints for c in session.api.connections(workspace_id) if c.id in used]
    return {name for hint in hints if hint for name in hint.module_input_defaults or {}}


def _reference(session: Session, workspace_id: str, name: str, place: str) -> SecretReference:
    connection, colon, key = place.rpartition(":")
    if not colon or not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key):
        message = f"--secret-var takes no value. Use {name}=CONNECTION:KEY, or set TF_VAR_{name}."
        raise Stop(message, Exit.USAGE)
    return SecretReference(connection_id=session.connection(connection, workspace_id).id, key=key)


def _bindings(
    session: Session, workspace_id: str, module: InstallModule, given: list[str]
) -> list[ProviderBinding]:
    needs, chosen = module.provider_requirements, {}
    # One that names its provider configuration beats one that serves all of a provider's.
    for item in sorted(given, key=lambda item: "=" in item):
        label, _, name = item.rpartition("=")
        connection = session.connection(name, workspace_id)
        matches = [
            n for n in needs if (n.label == label if label else n.provider == connection.provider)
        ]
        if not matches:
            labels = ", ".join(need.label for need in needs) or "none"
            message = f"--connection {item} fits no provider of the module. It has: {labels}."
            raise Stop(f"{message} Name one: --connection PROVIDER={name}", Exit.USAGE)
        for need in matches:
            chosen[need.label] = ProviderBinding(**dict(need), connection_id=connection.id)
    return list(chosen.values())
