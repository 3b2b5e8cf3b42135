"""`takosumi connection`."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from takosumi.cli import terminal, values
from takosumi.cli.session import CapsuleName, Session, command
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas import codec
from takosumi.schemas.connections import (
    Connection,
    ConnectionCreate,
    ConnectionFile,
    ConnectionRotation,
    ConnectionUser,
    CredentialRecipe,
    GitKind,
    RecipeChoice,
    ScopeHints,
)
from takosumi.schemas.env_file import read_env

app = typer.Typer(help="Store credentials. They can be used, never read.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The Connection's name or id.")]
NewName = Annotated[str, typer.Argument(help="A name for it.")]
Expires = Annotated[datetime | None, typer.Option(help="When it stops working, in UTC.")]
Env = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME[=VALUE]", help="Without VALUE: from your environment or a prompt."),
]
EnvFile = Annotated[list[Path] | None, typer.Option(help="A .env file of NAME=value lines.")]
Files = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=PATH", help="Store a file. NAME will hold its path in a Run."),
]


def _secrets(
    env: list[str] | None, env_files: list[Path] | None, files: list[str] | None
) -> tuple[dict[str, str], list[ConnectionFile]]:
    given: dict[str, str] = {}
    for path in env_files or []:
        try:
            given |= read_env(values.read_text(path))
        except ValueError as error:
            raise Stop(f"{path}: {error}.", Exit.USAGE) from None
    for key, equals, value in (item.partition("=") for item in env or []):
        given[key] = value if equals else values.secret(key, key)
    return given, [
        ConnectionFile(
            path=f"{key}/{Path(path).name}",
            content=values.read_text(Path(path).expanduser()),
            env_name=key,
        )
        for key, path in values.pairs("--file", files).items()
    ]


def _settings(option: str, given: list[str] | None) -> dict[str, Any] | None:
    """JSON where it is JSON, and otherwise text."""
    found: dict[str, Any] = values.pairs(option, given)
    for name, text in found.items():
        with suppress(ValueError):
            found[name] = codec.loads(text)
    return found or None


def _test(session: Session, connection: Connection) -> None:
    result = session.api.test_connection(connection.id)
    name = connection.display_name or connection.id
    shown = {"connection": connection.model_copy(update={"status": result.status}), "test": result}
    session.show(shown, f'Connection "{name}" is {result.status}. {result.detail}')
    if result.status != "verified":
        raise Stop("It cannot be used until a test passes.", reported=True)


def _create(session: Session, name: str, expires: datetime | None, **fields: Any) -> None:
    workspace_id = session.workspace.id
    if any(old.display_name == name for old in session.api.connections(workspace_id)):
        raise Stop(f'There is already a Connection "{name}". Rotate it, or choose another name.')
    expires_at = expires.replace(tzinfo=UTC) if expires else None
    request = ConnectionCreate(
        workspace_id=workspace_id, display_name=name, expires_at=expires_at, **fields
    )
    _test(session, session.api.create_connection(request))


@command(app)
def add(
    session: Session,
    name: NewName,
    provider: Annotated[str | None, typer.Option(help="Such as hashicorp/aws.")] = None,
    recipe: Annotated[str, typer.Option(help="See `connection recipes`.")] = "generic-env",
    mode: Annotated[str | None, typer.Option(help="One of the recipe's auth modes.")] = None,
    env: Env = None,
    env_file: EnvFile = None,
    file: Files = None,
    config: Annotated[
        list[str] | None,
        typer.Option(metavar="ARGUMENT=VALUE", help="A provider argument that is not secret."),
    ] = None,
    default: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIABLE=VALUE", help="A default for modules that declare it."),
    ] = None,
    expires: Expires = None,
) -> None:
    """Store a provider's credentials, and test them."""
    given, stored = _secrets(env, env_file, file)
    if not given and not stored:
        raise Stop(
            "Give at least one value or file. See `takosumi connection recipes`.", Exit.USAGE
        )
    hints = ScopeHints(
        provider_config=_settings("--config", config),
        module_input_defaults=_settings("--default", default),
    )
    choice = RecipeChoice(id=recipe, auth_mode=mode)
    fields = {"provider": provider, "credential_recipe": choice, "scope_hints": hints}
    _create(session, name, expires, values=given, files=stored, **fields)


@command(app)
def add_git(
    session: Session,
    name: NewName,
    url: Annotated[str, typer.Argument(help="A repository to test it on. It serves that host.")],
    username: Annotated[str | None, typer.Option(help="For HTTPS.")] = None,
    ssh_key: Annotated[Path | None, typer.Option(help="A private key, without passphrase.")] = None,
    known_hosts: Annotated[Path | None, typer.Option(help="The host's public keys.")] = None,
    expires: Expires = None,
) -> None:
    """Store access to private repositories: an SSH key, or a token from $GIT_HTTPS_TOKEN."""
    settings = {"repositoryUrl": url} | ({"username": username} if username else {})
    kind: GitKind = "source_git_ssh_key" if ssh_key else "source_git_https_token"
    if ssh_key and not known_hosts:
        raise Stop("SSH needs --known-hosts FILE. `ssh-keyscan HOST` writes one.", Exit.USAGE)
    if ssh_key and known_hosts:
        settings["knownHostsEntry"] = values.read_text(known_hosts)
        secret = {"GIT_SSH_PRIVATE_KEY": values.read_text(ssh_key)}
    else:
        secret = {"GIT_HTTPS_TOKEN": values.secret("the token", "GIT_HTTPS_TOKEN")}
    hints = ScopeHints(provider_settings=settings)
    _create(session, name, expires, kind=kind, values=secret, scope_hints=hints)


@command(app)
def rotate(
    session: Session,
    name: Name,
    env: Env = None,
    env_file: EnvFile = None,
    file: Files = None,
    ssh_key: Annotated[Path | None, typer.Option(help="For Git: a new private key.")] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove this one.")
    ] = None,
    expires: Expires = None,
) -> None:
    """Test new values, and put them in place of the old. What is not named stays as it is."""
    connection, (given, stored) = session.connection(name), _secrets(env, env_file, file)
    if ssh_key:
        given["GIT_SSH_PRIVATE_KEY"] = values.read_text(ssh_key)
    elif connection.kind == "source_git_https_token" and not (given or expires):
        given["GIT_HTTPS_TOKEN"] = values.secret("the token", "GIT_HTTPS_TOKEN")
    if not (given or stored or unset or expires):
        holds = " ".join([*connection.env_names, *(connection.file_env_names or [])])
        raise Stop(
            f"Give new values with --env, --env-file or --file. It holds: {holds}", Exit.USAGE
        )
    expires_at = expires.replace(tzinfo=UTC) if expires else None
    request = ConnectionRotation(
        values=given, files=stored, remove=unset or [], expires_at=expires_at
    )
    done = session.api.rotate_connection(connection.id, request)
    lines = [f'Connection "{connection.name}" is rotated. {done.test.detail}']
    if added := sorted(given.keys() - set(connection.env_names)):
        lines.append(f"It did not hold {', '.join(added)} before. Its other values stay in use.")
    if done.connection.user_count:
        lines.append(f"It is used by {done.connection.users(10)}.")
    if count := len(done.expired_run_ids):
        lines.append(f"Open plans with the old values have expired: {count}.")
    if connection.expires_at and not expires:
        lines.append("It no longer expires. --expires gives the new values a date.")
    session.show(done, "\n".join(lines))


def _expiry(connection: Connection) -> Text:
    day = f"{connection.expires_at:%Y-%m-%d}" if connection.expires_at else ""
    return terminal.text(f"{day} (soon)", "yellow") if connection.expires_soon else Text(day)


@command(app, "list")
def list_connections(session: Session) -> None:
    """List Connections, and who uses each."""
    session.table(
        (it for workspace in session.workspaces for it in session.api.connections(workspace.id)),
        {
            "NAME": lambda c: c.display_name,
            "PROVIDER": lambda c: c.provider.removeprefix("registry.opentofu.org/"),
            "STATUS": lambda c: terminal.status(c.status),
            "HOLDS": lambda c: " ".join([*c.env_names, *(c.file_env_names or [])]),
            "USED BY": lambda c: c.users(3) or "nothing",
            "EXPIRES": _expiry,
            "ID": lambda c: c.id,
        },
        "There are no Connections yet. Add one: takosumi connection add",
    )


@command(app)
def show(session: Session, name: Name) -> None:
    """List the Capsules and Sources that use a Connection, and for what."""
    if session.as_json:
        return terminal.print_json({"connection": session.connection(name)})
    columns: dict[str, Callable[[ConnectionUser], object]] = {
        "USED BY": lambda it: it.name,
        "FOR": lambda it: " and ".join(map(str, it.fields)),
    }
    return session.table(session.connection(name).used_by or [], columns, "Nothing uses it.")


@command(app)
def test(session: Session, name: Name) -> None:
    """Test a Connection. Runs can use it only after it has passed."""
    _test(session, session.connection(name))


@command(app)
def revoke(
    session: Session,
    name: Name,
    force: Annotated[bool, typer.Option("--force", help="Even if it is in use.")] = False,
) -> None:
    """Delete a Connection and its secrets. Plans made with it can no longer be applied."""
    connection = session.connection(name)
    if connection.user_count and not force:
        raise Stop(
            f'Connection "{connection.name}" is used by {connection.users()}.\n'
            "To replace its values, use `takosumi connection rotate`. "
            f"To revoke it all the same: takosumi connection revoke {shlex.quote(name)} --force"
        )
    session.api.revoke_connection(connection.id)
    left = f" These need another: {connection.users()}." if connection.user_count else ""
    session.show({"revoked": connection.id}, f'Connection "{connection.name}" is revoked.{left}')


@command(app)
def identity(session: Session, capsule: CapsuleName) -> None:
    """Show what a cloud must trust to let a Capsule's Runs in without a stored key."""
    found = session.api.workload_identity(session.capsule(capsule).id)
    if session.as_json:
        return terminal.print_json({"workloadIdentity": found})
    facts = {
        "Issuer": found.issuer,
        "Audience": ", ".join(found.audiences) or "none: no Connection asks for a token",
        "Plan": found.plan_subject,
        "Apply": found.apply_subject,
    }
    # Not a table, which would fold the subjects.
    return typer.echo("\n".join(f"{label:<10}{value}" for label, value in facts.items()))


def _needs(recipe: CredentialRecipe) -> str:
    keyless = [
        [f"--mode {name}:", *mode.env, *(f"[{value}]" for value in mode.pre_run.plan_values)]
        for name, mode in recipe.auth_modes.items()
        if mode.pre_run
    ]
    return "\n".join(map(" ".join, [*recipe.required_env_groups, *keyless]))


@command(app)
def recipes(session: Session) -> None:
    """List the Credential Recipes, and what each needs."""
    session.table(
        session.api.recipes(),
        {
            "RECIPE": lambda r: r.id,
            "FOR": lambda r: r.display_name,
            "NEEDS (ONE LINE OF)": _needs,
        },
        "There are no recipes.",
    )
