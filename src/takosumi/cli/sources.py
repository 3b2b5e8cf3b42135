"""`takosumi source`."""

import re
from typing import Annotated

import typer

from takosumi.cli import review, terminal, values
from takosumi.cli.session import Session, command
from takosumi.schemas.installs import InstallSource
from takosumi.schemas.sources import (
    SourceCreate,
    SourcePatch,
    SyncRequest,
    best_source,
    free_name,
    repository_name,
)

app = typer.Typer(help="See and follow Git repositories.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="SOURCE", help="Its name or id.")]


def slug_of(url: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", repository_name(url).lower()).strip("-")


def find_or_add(session: Session, workspace_id: str, wanted: InstallSource) -> str:
    """The id of a Source for this repository."""
    request = SourceCreate(
        workspace_id=workspace_id,
        name=wanted.name,
        url=wanted.url,
        default_ref=wanted.ref,
        default_path=wanted.path,
        auth_connection_id=wanted.auth_connection_id,
    )
    found = list(session.api.sources(workspace_id))
    if old := best_source(found, request):
        return old.id
    request.name = free_name(found, request)
    return session.api.create_source(request).source.id


@command(app, "list")
def list_sources(session: Session) -> None:
    """List Sources."""
    session.table(
        (
            source
            for workspace in session.workspaces
            for source in session.api.sources(workspace.id)
        ),
        {
            "NAME": lambda s: s.name,
            "URL": lambda s: s.url,
            "REF": lambda s: s.default_ref,
            "STATUS": lambda s: terminal.status(s.status),
            "AUTO-SYNC": lambda s: "on" if s.auto_sync else "off",
            "ID": lambda s: s.id,
        },
        "There are no Sources yet. `takosumi install URL` adds one.",
    )


@command(app)
def sync(session: Session, name: Name) -> None:
    """Fetch every ref that is followed, and mark the Capsules that are behind as stale."""
    started = session.api.sync(session.source(name).id, SyncRequest(intent="manual_plan"))
    with review.working("Fetching the repository"):
        run = review.require_success(session, review.wait(session, started))
    session.show({"run": run}, f"{run.ref} is at {run.resolved_commit}.")


@command(app)
def update(
    session: Session,
    name: Name,
    auto_sync: Annotated[bool | None, typer.Option(help="Look for commits on a schedule.")] = None,
    enabled: Annotated[
        bool | None, typer.Option("--enable/--disable", help="A disabled one is not fetched.")
    ] = None,
    ref: Annotated[str | None, typer.Option(help="The default. Capsules keep theirs.")] = None,
    git_connection: Annotated[str | None, typer.Option(help="Sign in with this one.")] = None,
) -> None:
    """Change a Source."""
    source = session.source(name)
    patch = SourcePatch(auto_sync=auto_sync, default_ref=ref)
    if enabled is not None:
        patch.status = "active" if enabled else "disabled"
    if git_connection:
        patch.auth_connection_id = session.connection(git_connection, source.workspace_id).id
    session.show(session.api.update_source(source.id, patch), f"Updated {source.name}.")


@command(app)
def rename(
    session: Session, name: Name, new_name: Annotated[str, typer.Argument(help="Its new name.")]
) -> None:
    """Give a Source another name."""
    source = session.api.update_source(session.source(name).id, SourcePatch(name=new_name))
    session.show(source, f'It is now called "{source.name}".')


@command(app)
def remove(session: Session, name: Name) -> None:
    """Remove a Source that no Capsule uses. Its webhook stops working."""
    source = session.source(name)
    session.api.remove_source(source.id)
    session.show({"removed": source.id}, f'The Source "{source.name}" is removed.')


@command(app)
def webhook(
    session: Session,
    name: Name,
    signing_token: Annotated[
        bool,
        typer.Option(
            "--signing-token", help="Take GitLab's, from a prompt or $TAKOSUMI_SIGNING_TOKEN."
        ),
    ] = False,
) -> None:
    """Print the webhook's address and a new secret. The old secret stops working."""
    api, id = session.api, session.source(name).id
    given = values.secret("the signing token", "TAKOSUMI_SIGNING_TOKEN") if signing_token else None
    # On the server's own machine, the CLI knows it by an address that no forge can reach.
    url = f"{api.discovery().apiBaseUrl.removesuffix('/api/v1')}/hooks/sources/{id}"
    secret = api.rotate_hook_secret(id, signing_token=given).hook_secret
    api.update_source(id, SourcePatch(auto_sync=True))
    if given:
        return session.show({"url": url}, f"{url} now takes what that token signs.")
    terminal.say("Add this push webhook on GitHub, GitLab or Gitea. The secret is shown once.")
    return session.show({"url": url, "hookSecret": secret}, f"URL     {url}\nSecret  {secret}")
