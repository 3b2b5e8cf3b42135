"""`takosumi adopt`."""

import posixpath
import re
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from takosumi.cli import clones, terminal, vendor
from takosumi.cli.estate import document
from takosumi.cli.estate.converge import Estate
from takosumi.cli.estate.document import Document
from takosumi.cli.proposal import can_ask
from takosumi.cli.session import Session, Yes, command
from takosumi.cli.terminal import Exit, Stop, say
from takosumi.schemas.sources import repository_name
from takosumi.schemas.workspace_file import DEFAULT_FILE, SourceEntry

if TYPE_CHECKING:
    from takosumi.runner.estate.roots import Clone
    from takosumi.runner.estate.stacks import Stack

app = typer.Typer()


def _offer_vendoring(session: Session, clone: "Clone", found: "list[Stack]", yes: bool) -> None:
    count = sum(bool(stack.root.remote_sources) for stack in found)
    question = f"{count} stack(s) call remote modules, which Runs never fetch. Copy them in now?"
    if count and not yes and can_ask(session) and terminal.confirm(question):
        vendor.vendor(clone.top)
        raise Stop("Once that is pushed, run `takosumi adopt` again.", Exit.NOT_APPLIED)


def _as_listed(
    estate: Estate, clone: "Clone", pulled: "list[Stack]", scratch: Path
) -> "dict[str, Stack]":
    """The states of those that the file lists and that are not adopted yet."""
    from takosumi.cli.estate import adoption, survey
    from takosumi.runner.estate.stacks import Stack

    have = {
        (it.root.path, it.workspace, *it.backend_config): it
        for it in pulled
        if it.pulled and not it.variant
    }
    found, missing = {}, list[tuple[str, Stack]]()
    for entry in estate.file.capsules:
        source = estate.file.sources[entry.source]
        root = clone.modules.get(posixpath.normpath(f"{source.path}/{entry.module}"))
        if entry.adopt and root and not adoption.is_adopted(estate.live.find(entry)):
            config, workspace = entry.adopt.backend_config, entry.tofu_workspace or "default"
            files = [*entry.var_files, *entry.adopt.local_var_files]
            if known := have.get((root.path, workspace, *config)):
                found[entry.label] = known
            else:
                stack = Stack(root, None, config, workspace, files, entry.name, entry.environment)
                missing.append((repository_name(source.url), stack))
    for repository in {name for name, _ in missing}:
        own = [stack for name, stack in missing if name == repository]
        found |= {it.label: it for it in survey.pull_all(clone, repository, own, scratch)}
    return found


@command(app, panel="Deploy")
def adopt(
    session: Session,
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", exists=True, file_okay=False, help="In a clone.")
    ] = Path(),
    file: Annotated[
        Path | None, typer.Option(help=f"The Workspace file. Default: {DEFAULT_FILE} in DIR.")
    ] = None,
    discover: Annotated[
        bool,
        typer.Option("--discover", help="Only show what the clone holds. Nothing is contacted."),
    ] = False,
    yes: Yes = False,
) -> None:
    """Move a repository's stacks in with their states. Only plans without changes are applied."""
    from takosumi.cli.estate import adoption, survey  # slow to load, and only needed here
    from takosumi.runner.estate import stacks
    from takosumi.runner.estate.roots import Clone

    again = [
        "takosumi",
        "adopt",
        *[str(folder)] * (folder != Path()),
        *["--file", str(file)] * bool(file),
    ]
    clone, file = Clone(folder), file or folder / DEFAULT_FILE
    url, ref, commit = clones.origin(clone.top)
    repository, found = repository_name(url), list["Stack"]()
    with (
        tempfile.TemporaryDirectory(prefix="takosumi-adopt-") as scratch,
        terminal.aside(session.as_json),
    ):
        if discover or not file.exists():
            if not (
                found := stacks.find(clone, folder.resolve().relative_to(clone.top).as_posix())
            ):
                raise Stop(f"There is no root module in {folder}.")
            if not discover:
                session.workspace  # noqa: B018 - a login that fails should do so before the slow part
                found = survey.pull_all(clone, repository, found, Path(scratch))
            stacks.give_names(found, repository)
            survey.show(clone, found, are_pulled=not discover)
            if discover:
                return
            name = re.sub(r"[^a-z0-9]+", "-", repository.lower()).strip("-") or "code"
            proposed = survey.propose(session, clone, found, name, SourceEntry(url=url, ref=ref))
            if not proposed.capsules:
                raise Stop("None of them has a state, so use `takosumi install`.")
            file.write_text(document.dumps(proposed), "utf-8")
            say(f"Wrote {file}. You can edit it, also before you answer.")
            _offer_vendoring(session, clone, found, yes)
        question = f"Adopt what {file} lists into {session.workspace.handle}?"
        if not yes and not (can_ask(session) and terminal.confirm(question)):
            step = shlex.join([*again, "-w", session.workspace.handle, "--yes"])
            raise Stop(f"Nothing is adopted yet. To go on: {step}", Exit.NOT_APPLIED)
        estate = Estate(session, Document(file))
        for entry in estate.file.capsules:
            estate.wanted.whole(entry, None)
        listed = _as_listed(estate, clone, found, Path(scratch))
        _offer_vendoring(session, clone, [] if found else list(listed.values()), yes)
        verdicts = adoption.Adoption(estate, clone, listed).carry_out()
        if others := estate.commits - {commit}:
            say(
                f"Warning: the remote is at {min(others)[:10]}, and your clone at {commit[:10]}.",
                "yellow",
            )
    columns = {
        "CAPSULE": lambda it: it.capsule,
        "RESULT": lambda it: (
            terminal.text("adopted", "green") if it.adopted else terminal.advice(it.detail)
        ),
        "RUN": lambda it: it.run_id,
    }
    session.table(verdicts, columns, f"{file} lists no Capsule.")
    if left := sum(not it.adopted for it in verdicts):
        message = f"{left} of {len(verdicts)} are not adopted, and nothing of theirs has changed."
        raise Stop(
            f"{message} Mend the cause, and run this again.", Exit.NOT_APPLIED, reported=True
        )
    say("Their states now live here. Let nobody apply to the old backend again.", "green")
