"""Variables as people give them: in files, on the command line, or at a prompt."""

import os
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from takosumi.cli import terminal
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas import codec
from takosumi.schemas.modules import Variable
from takosumi.schemas.variable_text import read_typed

if TYPE_CHECKING:
    from takosumi.runner.tools import Tofu

Vars = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="Set a variable.")
]
VarFiles = Annotated[
    list[Path] | None,
    typer.Option("--var-file", help="A .tfvars or .tfvars.json file on this machine."),
]
SecretVars = Annotated[
    list[str] | None,
    typer.Option(
        "--secret-var",
        metavar="NAME[=CONNECTION:KEY]",
        help="A secret variable: from a Connection, or else from $TF_VAR_NAME or a prompt.",
    ),
]


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise Stop(f"Cannot read {path}: {error.strerror}.", Exit.USAGE) from None
    except UnicodeDecodeError:
        raise Stop(f"{path} is not UTF-8 text. Save it as UTF-8.", Exit.USAGE) from None


def pairs(option: str, given: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for item in given or ():
        name, equals, value = item.partition("=")
        if not equals or not name.strip():
            raise Stop(f"{option} takes NAME=VALUE, and one has no name or no '='.", Exit.USAGE)
        found[name.strip()] = value
    return found


def secret(name: str, env_name: str) -> str:
    """Never from the command line, which other users and the shell's history can read."""
    if value := os.environ.get(env_name):
        return value
    if terminal.is_interactive():
        return terminal.ask(name, secret=True)
    raise Stop(f"Put the value of {name} in the environment variable {env_name}.", Exit.USAGE)


def local_tofu() -> "Tofu":
    from takosumi.runner.tools import find_tofu  # the runner is slow to load, and seldom needed

    configured = os.environ.get("TAKOSUMI_TOFU")
    return find_tofu(Path(configured) if configured else None)


def _with_tofu(reader: Literal["decode_tfvars", "evaluate"], text: str) -> Any:
    from takosumi.runner.sandbox import Sandbox
    from takosumi.runner.tofu import tfvars

    read = tfvars.evaluate if reader == "evaluate" else tfvars.decode_tfvars
    with tempfile.TemporaryDirectory() as scratch:
        return read(Sandbox(local_tofu(), bubblewrap=None), Path(scratch), text)


def read_var_files(paths: Iterable[Path] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for path in paths or ():
        text = read_text(path)
        is_json = path.suffix.lower() == ".json"
        if not is_json and "\r" in text and "\n" not in text:  # it would read as one comment
            raise Stop(f"{path} has CR line ends. Save it with LF or CRLF.", Exit.USAGE)
        try:
            found = codec.loads(text) if is_json else _with_tofu("decode_tfvars", text)
        except ValueError as error:
            raise Stop(f"{path} is not a valid variable file: {error}", Exit.USAGE) from None
        if not isinstance(found, dict):
            raise Stop(f"{path} must hold one JSON object of variables.", Exit.USAGE)
        values |= {name: value for name, value in found.items() if name != "//"}
    return values


def parse(text: str, variable: Variable | None) -> Any:
    """As `tofu -var` reads it."""
    if variable is None:
        return text
    try:
        return read_typed(text, variable, partial(_with_tofu, "evaluate"))
    except ValueError:
        example = f"""--var '{variable.name}=["a"]' or '{variable.name}={{a = 1}}'"""
        wanted = "a list, an object or quoted text" if variable.any_type else "a list or an object"
        message = f'The variable "{variable.name}" must be {wanted}, as in {example}.'
        raise Stop(message, Exit.USAGE) from None
