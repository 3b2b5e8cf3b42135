"""`takosumi admin`, for accounts. Like the rest of `admin`, it imports the server late."""

import itertools
import shlex
from typing import Annotated

import typer

from takosumi.cli import audit, terminal
from takosumi.cli.admin import Email
from takosumi.cli.lists import Limit
from takosumi.cli.session import Json
from takosumi.cli.terminal import say
from takosumi.schemas.people import Account

app = typer.Typer()


def _standing(account: Account) -> str:
    words = ["operator"] * account.is_operator + ["unverified"] * (not account.email_verified)
    return ", ".join(["disabled" if account.disabled_at else "active", *words])


@app.command()
def accounts(as_json: Json = False) -> None:
    """List every account, with its Workspaces."""
    from takosumi.server import accounts as directory

    found = list(directory.every_account())
    if as_json:
        return terminal.print_json(found)
    rows = (
        (
            it.email,
            _standing(it),
            it.last_sign_in_at and terminal.ago(it.last_sign_in_at),
            " ".join(it.workspaces),
        )
        for it in found
    )
    return terminal.print_table(
        ["EMAIL", "STATUS", "SIGNED IN", "WORKSPACES"], rows, "There is no account."
    )


@app.command()
def disable(email: Email) -> None:
    """End an account's sessions, passkeys, tokens, app sign-ins and memberships."""
    from takosumi.server.accounts import offboarding, transaction

    with transaction() as db:
        done = offboarding.disable(db, None, email)
    say(
        f"{done.account.email} is disabled. "
        "Rotate the credentials and webhook secrets that they knew."
    )
    for handle in done.ownerless_workspaces:
        say(
            f'"{handle}" has no owner now. To name one: takosumi admin owner {handle} EMAIL',
            "yellow",
        )


@app.command()
def enable(email: Email) -> None:
    """Let a disabled account sign in again. Its old credentials and memberships do not return."""
    from takosumi.server.accounts import offboarding, transaction

    with transaction() as db:
        offboarding.enable(db, None, email)
    say(f"{email} is enabled. For a way in: takosumi admin login-link {shlex.quote(email)}")


@app.command()
def owner(handle: Annotated[str, typer.Argument(help="The Workspace's.")], email: Email) -> None:
    """Give a Workspace whose last owner is disabled a new one."""
    from takosumi.server.accounts import offboarding, transaction

    with transaction() as db:
        offboarding.name_owner(db, None, handle, email)
    say(f'{email} now owns "{handle}".')


@app.command()
def activity(
    person: audit.Person = None,
    action: audit.Action = None,
    since: audit.Since = None,
    until: audit.Until = None,
    limit: Limit = 30,
    as_lines: audit.Lines = False,
) -> None:
    """Show sign-ins, changes to credentials, and operators' commands, newest first."""
    from takosumi.server import accounts as directory

    found = directory.every_event(audit.filter_of(person, action, since, until))
    if as_lines:
        return audit.print_lines(found)
    rows = (
        (audit.when(it), it.actor_email, it.action, it.account_email, audit.details(it))
        for it in itertools.islice(found, limit)
    )
    return terminal.print_table(
        ["WHEN", "WHO", "WHAT", "ACCOUNT", "DETAILS"], rows, "No event matches."
    )
