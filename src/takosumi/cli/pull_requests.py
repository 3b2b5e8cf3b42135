"""`takosumi pr`."""

from typing import Annotated

import typer

from takosumi.cli import terminal
from takosumi.cli.lists import changes
from takosumi.cli.session import Session, command, pick
from takosumi.cli.sources import Name
from takosumi.cli.terminal import Exit, Stop
from takosumi.schemas.pull_requests import HOLDS, OUTCOMES, ForgeKind, PullRequest, PullRequestSetup

app = typer.Typer(help="Plan pull requests.", no_args_is_help=True)
Number = Annotated[int, typer.Argument(min=1, help="Its number on the forge.")]


def _find(session: Session, name: str, number: int) -> PullRequest:
    source = session.source(name)
    known = session.api.pull_requests(source.workspace_id, source_id=source.id, include_closed=True)
    found = next((pull for pull in known if pull.number == number), None)
    hint = f"To read it from the forge: takosumi pr plan {source.id} {number}"
    return pick("pull request", str(number), [found] if found else [], str, hint)


@command(app)
def enable(
    session: Session,
    name: Name,
    forge: Annotated[ForgeKind, typer.Option(help="Forgejo is gitea.")],
    connection: Annotated[str, typer.Option(help="A Git token that may comment.")],
    api_url: Annotated[str | None, typer.Option(help="If it is not the usual one.")] = None,
    repository: Annotated[str | None, typer.Option(help="If it is not the URL's path.")] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Show masked diffs and errors to all who read it.")
    ] = False,
    trust_bot: Annotated[
        list[str] | None, typer.Option(metavar="LOGIN", help="Plan its commits without a go-ahead.")
    ] = None,
) -> None:
    """Plan a Source's pull requests from now on."""
    source = session.source(name)
    setup = PullRequestSetup(
        forge=forge,
        connection_id=session.connection(connection, source.workspace_id).id,
        api_url=api_url,
        repository=repository,
        details=details,
        trusted_bots=trust_bot or [],
    )
    made = session.api.turn_on_pull_request_plans(source.id, setup)
    session.show(
        made,
        f"{made.account} will comment on {made.repository}, and set the status {made.status_name}."
        f"\nHave the webhook send pull request events. To make one: "
        f"takosumi source webhook {source.id}",
    )


@command(app)
def disable(session: Session, name: Name) -> None:
    """Stop planning a Source's pull requests."""
    source = session.source(name)
    session.api.turn_off_pull_request_plans(source.id)
    session.show({"settings": None}, f"The pull requests of {source.name} are no longer planned.")


@command(app, "list")
def list_pull_requests(
    session: Session,
    closed: Annotated[bool, typer.Option("--all", help="Closed ones too.")] = False,
) -> None:
    """List pull requests."""
    api, ids = session.api, [workspace.id for workspace in session.workspaces]
    names = {source.id: source.name for id in ids for source in api.sources(id)}
    session.table(
        (pull for id in ids for pull in api.pull_requests(id, include_closed=closed)),
        {
            "SOURCE": lambda pull: names.get(pull.source_id),
            "NUMBER": lambda pull: pull.number,
            "STATUS": lambda pull: terminal.status(pull.status),
            "COMMIT": lambda pull: (pull.head_commit or "")[:10],
            "AUTHOR": lambda pull: pull.author,
            "TITLE": lambda pull: pull.title,
        },
        "There are no pull requests. `takosumi pr enable` has a Source's planned.",
    )


@command(app)
def show(session: Session, name: Name, number: Number) -> None:
    """Show a pull request and its plans."""
    pull = _find(session, name, number)
    if session.as_json:
        return terminal.print_json(pull)
    facts = {
        "Title": pull.title,
        "Address": pull.url,
        "Author": pull.author,
        "Status": terminal.status(pull.status),
        "Base": pull.base_ref,
        "Commit": pull.head_commit,
        "Merged as": pull.merge_commit,
        "Conflicts": ", ".join(pull.conflicts),
        "Not valid": "\n".join(map(str, pull.scan_errors)),
        "Error": pull.error,
        "Forge": pull.forge_error,
    }
    terminal.print_table([], ((label, value) for label, value in facts.items() if value))
    if pull.status == "waiting":
        go = f"takosumi pr go-ahead {pull.source_id} {number} --commit {pull.head_commit}"
        terminal.say(
            f"{HOLDS.get(pull.hold or '', 'It waits.')} Once you have read the commit: {go}"
        )
    if pull.plans:
        rows = (
            (
                f"{p.name}@{p.run.environment}",
                terminal.status(p.run.status),
                changes(p.run),
                p.run.review and f"{p.run.review.given} of {p.run.review.required}",
                p.run.id,
            )
            for p in pull.plans
        )
        terminal.print_table(["CAPSULE", "STATUS", "CHANGES", "APPROVALS", "RUN"], rows)
    for p in (p for p in pull.plans if p.unknown_inputs):
        names = ", ".join(p.unknown_inputs)
        terminal.say(f"More may change in {p.name}. Known only after apply: {names}", "yellow")
    if pull.applies:
        after = (
            (f"{it.name}@{it.environment}", OUTCOMES.get(it.outcome), it.run and it.run.id)
            for it in pull.applies
        )
        terminal.print_table(["CAPSULE", "AFTER THE MERGE", "RUN"], after)
    return None


@command(app)
def plan(session: Session, name: Name, number: Number) -> None:
    """Read a pull request from the forge and plan it afresh."""
    pull = session.api.plan_pull_request(session.source(name).id, number)
    session.show(pull, f"Asked. To see how it stands: takosumi pr show {pull.source_id} {number}")


@command(app, "go-ahead")
def go_ahead(
    session: Session,
    name: Name,
    number: Number,
    commit: Annotated[str, typer.Option(help="The commit that you have read, in full.")],
) -> None:
    """Let one commit of a pull request run with the Capsules' credentials."""
    if len(commit) != 40:  # an author can make another commit with the same short id
        raise Stop("--commit takes all 40 digits of the commit's id.", Exit.USAGE)
    pull = _find(session, name, number)
    pull = session.api.go_ahead(pull.id, commit.lower(), base_ref=pull.base_ref)
    session.show(pull, f"Commit {commit[:10]} will be planned. A newer one waits again.")
