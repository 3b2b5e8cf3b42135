"""`takosumi demo`: a server, sample repositories and a deployment, through the ordinary API."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer

from takosumi.base.errors import SetupError
from takosumi.cli import profile, review, sample, terminal
from takosumi.cli.change import start_plan
from takosumi.cli.configuration import Choices
from takosumi.cli.failures import report
from takosumi.cli.install import start_install
from takosumi.cli.sample import HELLO
from takosumi.cli.serve import Host, offer_profile
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, say
from takosumi.client import Client
from takosumi.schemas.capsules import PlanRequest

app = typer.Typer()


def _deploy(api: Client, repository: Path) -> None:
    session = Session(next(api.workspaces()).id, False, api)
    if earlier := next(api.capsules(session.workspace.id, name=HELLO), None):
        if api.source(earlier.source_id).url != repository.as_uri():
            raise SetupError(
                f'A Capsule "{HELLO}" of your own is in the way. Set TAKOSUMI_DATA_DIR.'
            )
        run = start_plan(session, earlier, PlanRequest(), sync=True)
    else:
        run = start_install(session, sample.request(repository), Choices())
    review.decide(
        session, run, yes=not (terminal.is_interactive() and run.has_changes), approve=False
    )
    with review.working("Making two more plans, for you to review in the dashboard"):
        sample.leave_plans(api, api.capsule(run.capsule_id or ""), repository.parent)


@app.command(rich_help_panel="Operate")
def demo(
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8080, or any that is free.")
    ] = None,
) -> None:
    """Start a server, then plan and apply a sample module."""
    from takosumi.base.settings import load_settings
    from takosumi.runner.tools import require_git
    from takosumi.server import admin
    from takosumi.server.logging import configure
    from takosumi.server.serve import Server, listen

    require_git()
    settings = load_settings()
    configure(settings, at_least=logging.WARNING)
    try:
        listener = listen(host, 8080 if port is None else port)
    except SetupError:
        if port is not None:
            raise
        listener = listen(host, 0)
    server = Server(settings, listener, worker=True, trial=True)
    repository, database = settings.demo_dir / HELLO, server.services.database
    sample.make(repository)
    server.start()
    connected, code = offer_profile(server), 0
    say(f"Takosumi is serving at {server.local_url}", "bold green")
    say(f"Deploying the sample repository {repository}")
    email = admin.operator_email(database, settings)
    try:
        session_id = admin.issue_token(database, email, operator=True, session=True)
        _deploy(Client(server.local_url or "", session_id), repository)
    except (Exception, KeyboardInterrupt) as error:
        code = report(error)
    server.catch_signals()
    if terminal.is_interactive() and code in (0, Exit.NOT_APPLIED):
        link = admin.login_link(database, server.services.public_url, email)
        say(f"\nOpen the dashboard as {email}. The link works once, within an hour:", "bold")
        say(f"  {link}")
        _suggest(repository, None if connected else server.local_url, email)
        server.wait()
        code = 0
    server.stop(code)


def _suggest(repository: Path, url: str | None, email: str) -> None:
    me, folder = terminal.program(), shlex.quote(str(repository))
    say("\nThe server keeps running until you press Ctrl-C. In another terminal, try:\n", "bold")
    if url:
        say(f"  export {profile.URL}={url}")
        say(f"  export {profile.TOKEN}=$({me} admin token {shlex.quote(email)})")
    say(f"  {me} status {HELLO}")
    say(f"  $EDITOR {folder}/main.tf && git -C {folder} commit -am Change")
    say(f"  {me} apply {HELLO}")
    say(f"  {me} install https://YOUR/REPOSITORY.git")
