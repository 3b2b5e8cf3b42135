"""`takosumi admin`. It works on the data directly, and imports the server late."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from takosumi.cli.terminal import say

app = typer.Typer(help="Work on the server's data, also while it runs.", no_args_is_help=True)
Email = Annotated[str, typer.Argument(help="The account's email address.")]


@app.command()
def token(
    email: Email,
    operator: Annotated[bool, typer.Option("--operator", help="Make it an operator.")] = False,
    session: Annotated[bool, typer.Option("--session", help="A session id instead.")] = False,
) -> None:
    """Print a new personal access token, making the account if there is none."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin
    from takosumi.server.compose import open_database

    database = open_database(load_settings())
    sys.stdout.write(admin.issue_token(database, email, operator=operator, session=session) + "\n")


@app.command()
def login_link(
    email: Email,
    hours: Annotated[int, typer.Option(min=1, max=168, help="Until it expires.")] = 1,
) -> None:
    """Print a link that signs someone in once, making the account if there is none."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin

    settings = load_settings()
    database = admin.open_existing(settings)
    sys.stdout.write(admin.login_link(database, admin.public_url(settings), email, hours) + "\n")
    if not admin.is_verified(database, email):
        say(
            "This account was made from an invitation, so someone else may hold it. Using the link "
            "ends its other sessions, tokens and passkeys. If you know that the right person holds "
            f"it, they can keep those: takosumi admin verify {shlex.quote(email)}"
        )


@app.command()
def verify(
    email: Email,
    reset: Annotated[
        bool, typer.Option("--reset", help="First take every credential from the account.")
    ] = False,
) -> None:
    """Vouch that an account belongs to the owner of its address."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin

    admin.verify(admin.open_existing(load_settings()), email, reset=reset)
    say(f"{email} is verified." + (" Nobody is signed in to it any more." if reset else ""))
    say(f"For a way in: takosumi admin login-link {shlex.quote(email)}")


@app.command()
def demote(email: Email) -> None:
    """Make an operator an ordinary account. Its sessions and tokens stay valid as such."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin

    admin.demote(admin.open_existing(load_settings()), email)
    say(f"{email} is no longer an operator. Sources and channels that it added still work.")


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new .tar file.")]) -> None:
    """Write the database and the blobs to one file. The master key is not in it."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin
    from takosumi.server.backup import backup

    backup(settings := load_settings(), file)
    admin.record(settings, "backup_written", file=file.name)
    say(f"Wrote {file}. It can be read only with today's master key: keep that too, elsewhere.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `admin backup`.")],
    key_file: Annotated[Path | None, typer.Option(help="The backup's master key.")] = None,
) -> None:
    """Fill an empty data folder or database from a backup."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin
    from takosumi.server.backup import restore

    settings = load_settings()
    has_key = restore(settings, file, key_file)
    admin.record(settings, "backup_restored", file=file.name)
    first = "Start" if has_key else f"Copy its master key to {settings.key_file}, then start"
    say(f"Restored. {first} the server with `takosumi serve`.")


@app.command()
def migrate_store() -> None:
    """Move a stopped server's data to TAKOSUMI_DATABASE_URL and TAKOSUMI_STORAGE_URL."""
    from takosumi.base.settings import load_settings
    from takosumi.server.store_migration import migrate_store

    settings = load_settings()
    if moved := migrate_store(settings):
        say(f"Moved and verified {moved.rows} rows and {moved.blobs} blobs.")
        say(f"{moved.jobs} job(s) will carry on there.")
    else:
        say("It has been moved already.")
    say("Give every server and worker these two settings, and TAKOSUMI_PUBLIC_URL.")
    if not settings.master_key:
        say(f"Set their TAKOSUMI_MASTER_KEY to the key in {settings.key_file}.")


@app.command()
def export_backup(
    id: Annotated[str, typer.Argument(help="From `takosumi workspace backups`.")],
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
) -> None:
    """Write a Workspace backup's records and states to a folder, in clear."""
    from takosumi.base.settings import load_settings
    from takosumi.server import admin

    admin.export_backup(load_settings(), id, folder)
    say(f"Wrote {folder}. It holds secrets. Each state fits `takosumi install --state`.")


@app.command()
def rotate_key(
    new_key_file: Annotated[Path | None, typer.Option(help="Default: a random key.")] = None,
) -> None:
    """Replace the master key. Earlier backups still need the old one."""
    from takosumi.base.keys import retired_file
    from takosumi.base.settings import load_settings
    from takosumi.server import admin

    settings = load_settings()
    admin.rotate_key(settings, new_key_file)
    if settings.master_key:
        say("Rotated. From now on TAKOSUMI_MASTER_KEY needs only the new key.")
    else:
        say(f"Rotated. The new key is in {settings.key_file}: keep a copy.")
    say(f"Earlier backups need the old one, which is now in {retired_file(settings)}. Keep a copy.")
