"""The command tree."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from takosumi.cli import (
    accounts,
    admin,
    adopt,
    as_code,
    check,
    connections,
    demo,
    dependencies,
    deploy,
    doctor,
    groups,
    install,
    interfaces,
    issuer,
    lists,
    login,
    manage,
    members,
    notifications,
    policy,
    pull_requests,
    resources,
    serve,
    shares,
    sign_ins,
    sources,
    state,
    status,
    tokens,
    vendor,
    workspaces,
)
from takosumi.cli.failures import report

app = typer.Typer(
    name="takosumi",
    help="Plan, review and apply OpenTofu modules from Git.",
    epilog="Exit codes: 0 done, 1 failed or refused, 2 wrong usage, 3 planned but not applied, "
    "4 not allowed, 5 server unreachable, 130 interrupted.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
admin.app.add_typer(accounts.app)
admin.app.add_typer(issuer.app)
workspaces.app.add_typer(as_code.app)
for module in (
    install,
    adopt,
    deploy,
    status,
    lists,
    resources,
    groups,
    manage,
    login,
    check,
    vendor,
    demo,
    serve,
    doctor,
):
    app.add_typer(module.app)
for name, group, panel in (
    ("connection", connections.app, "Prepare"),
    ("state", state.app, "Manage"),
    ("source", sources.app, "Manage"),
    ("pr", pull_requests.app, "Manage"),
    ("dependency", dependencies.app, "Manage"),
    ("share", shares.app, "Manage"),
    ("interface", interfaces.app, "Manage"),
    ("policy", policy.app, "Manage"),
    ("notify", notifications.app, "Manage"),
    ("session", sign_ins.app, "Manage"),
    ("token", tokens.app, "Manage"),
    ("workspace", workspaces.app, "Manage"),
    ("member", members.app, "Manage"),
    ("admin", admin.app, "Operate"),
):
    app.add_typer(group, name=name, rich_help_panel=panel)


def _print_version(wanted: bool) -> None:
    if wanted:
        sys.stdout.write(f"takosumi {version('takosumi')}\n")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(20_000)  # at the default, a sixth of the server's start is spent collecting
    try:
        app(prog_name="takosumi")
    except Exception as error:
        sys.exit(report(error))
