"""One command's connection to the server, and the names that stand for ids."""

import difflib
import functools
import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import typer

from takosumi.cli import profile, terminal
from takosumi.cli.terminal import Exit, Stop
from takosumi.client import ApiError, Client, Unreachable
from takosumi.schemas.capsules import Capsule
from takosumi.schemas.connections import Connection
from takosumi.schemas.runs import Run
from takosumi.schemas.selection import Selection, as_argument, full_name, is_pattern
from takosumi.schemas.sources import Source
from takosumi.schemas.workspaces import Workspace

T = TypeVar("T")


def pick(noun: str, name: str, found: Sequence[T], describe: Callable[[T], str], hint: str) -> T:
    if not found:
        raise Stop(f'There is no {noun} "{name}". {hint}')
    if len(found) > 1:
        choices = ", ".join(map(describe, found))
        raise Stop(f'"{name}" could be any of these, so name one: {choices}.', Exit.USAGE)
    return found[0]


class Session:
    def __init__(self, workspace: str | None, as_json: bool, client: Client | None = None) -> None:
        self.as_json = as_json
        self._named, self._given = workspace, client

    @functools.cached_property
    def api(self) -> Client:
        if self._given:
            return self._given
        settings = profile.current()
        try:
            return Client(settings["url"], settings["token"])
        except ValueError as error:
            raise Stop(str(error), Exit.USAGE) from None

    @functools.cached_property
    def workspaces(self) -> list[Workspace]:
        """Where names are looked up: the Workspace that was named, or all."""
        if self._named is None:
            return list(self.api.workspaces())
        everyone = self.api.workspaces(include_archived=True)
        found = [item for item in everyone if self._named in (item.id, item.handle)]
        return [pick("Workspace", self._named, found, str, "`takosumi workspaces` lists yours.")]

    @property
    def workspace(self) -> Workspace:
        """Where new things go. Never a guess between a team's Workspaces."""
        if len(self.workspaces) == 1:
            return self.workspaces[0]
        preferred = None if self._given else profile.current().get("workspace")
        for workspace in self.workspaces:
            if workspace.id == preferred:
                return workspace
        handles = ", ".join(workspace.handle for workspace in self.workspaces)
        if not handles:
            raise Stop("You have no Workspace. Make one: takosumi workspace create HANDLE")
        advice = "Pass --workspace, or set a default with `takosumi workspace use`."
        raise Stop(f"Which Workspace: {handles}? {advice}", Exit.USAGE)

    def capsule(self, name: str) -> Capsule:
        """By id, NAME or NAME@ENVIRONMENT. A destroyed one only if none is live."""
        if name.startswith("cap_"):
            return self.api.capsule(name)
        bare, _, environment = name.partition("@")
        found = [
            capsule
            for workspace in self.workspaces
            for capsule in self.api.capsules(workspace.id, name=bare, include_destroyed=True)
            if environment in ("", capsule.environment)
        ]
        found = [capsule for capsule in found if capsule.status != "destroyed"] or found[-1:]
        handles = {workspace.id: workspace.handle for workspace in self.workspaces}

        def describe(capsule: Capsule) -> str:
            return f"{bare}@{capsule.environment} -w {handles[capsule.workspace_id]} ({capsule.id})"

        hint = "`takosumi capsules` lists them."
        if not found and (close := difflib.get_close_matches(bare, self.capsule_names(), 1)):
            hint = hint if close[0] == bare else f'Did you mean "{close[0]}"? {hint}'
        return pick("Capsule", name, found, describe, hint)

    @functools.cached_property
    def _rivals(self) -> list[Workspace]:
        """Where a suggested command would look, since it is typed without this one's options."""
        is_lasting = self._given or self._named in (None, os.environ.get("TAKOSUMI_WORKSPACE"))
        return self.workspaces if is_lasting else list(self.api.workspaces())

    def name_of(self, capsule: Capsule) -> str:
        """The shortest arguments that name it and no other."""
        same = [c for w in self._rivals for c in self.api.capsules(w.id, name=capsule.name)]
        others = [other for other in same if other.id != capsule.id]
        if capsule.workspace_id not in {workspace.id for workspace in self._rivals}:
            return capsule.id
        if not others:
            return capsule.name
        twins = [other for other in others if other.environment == capsule.environment]
        if capsule.status == "destroyed" or any(
            t.workspace_id == capsule.workspace_id for t in twins
        ):
            return capsule.id
        handle = next(w.handle for w in self._rivals if w.id == capsule.workspace_id)
        return as_argument(capsule) + (f" -w {handle}" if twins else "")

    def full_names(self, workspace_id: str) -> dict[str | None, str]:
        """For lists. Two Projects can have the same name, and then only the id tells them apart."""
        found = list(self.api.capsules(workspace_id, include_destroyed=True))
        live = Counter(full_name(it) for it in found if it.status != "destroyed")
        return {it.id: full_name(it) + f" ({it.id})" * (live[full_name(it)] > 1) for it in found}

    def select(self, selection: Selection) -> list[Capsule]:
        found = list(self.api.capsules(self.workspace.id))
        if problem := selection.why_unmatched([*found]):
            raise Stop(problem)
        return sorted(filter(selection.covers, found), key=full_name)

    def capsule_names(self) -> list[str]:
        return sorted({c.name for w in self.workspaces for c in self.api.capsules(w.id)})

    def latest_run(self, capsule: Capsule, wanted: Callable[[Run], bool]) -> Run | None:
        """A Capsule's name never stands for a trial."""
        runs = self.api.runs(capsule.workspace_id, capsule_id=capsule.id)
        found = next((run for run in runs if not run.trial and wanted(run)), None)
        return self.api.run(found.id) if found else None

    def run(self, name: str, prefer: Callable[[Run], bool] | None = None) -> Run:
        """By id, or a Capsule's newest."""
        if name.startswith("run_"):
            return self.api.run(name)
        capsule = self.capsule(name)
        run = self.latest_run(capsule, prefer) if prefer else None
        if run := run or self.latest_run(capsule, lambda run: run.type != "restore"):
            return run
        raise Stop(f'"{name}" has no Run yet. Start one with `takosumi plan {name}`.')

    def connection(self, name: str, workspace_id: str | None = None) -> Connection:
        found = [
            connection
            for id in ([workspace_id] if workspace_id else [w.id for w in self.workspaces])
            for connection in self.api.connections(id)
            if name in (connection.id, connection.display_name)
        ]
        hint = "`takosumi connection list` lists them."
        return pick("Connection", name, found, lambda connection: connection.id, hint)

    def source(self, name: str) -> Source:
        if name.startswith("src_"):
            return self.api.source(name)
        found = [s for w in self.workspaces for s in self.api.sources(w.id) if s.name == name]
        hint = "`takosumi source list` lists them."
        return pick("Source", name, found, lambda s: f"{s.id} ({s.default_ref})", hint)

    def emails(self, workspace_id: str) -> dict[str, str]:
        return {member.account_id: member.email for member in self.api.members(workspace_id)}

    def show(self, value: Any, message: str) -> None:
        terminal.print_json(value) if self.as_json else terminal.out.print(terminal.advice(message))

    def table(
        self, items: Iterable[T], columns: dict[str, Callable[[T], object]], empty: str
    ) -> None:
        if self.as_json:
            return terminal.print_json(list(items))
        rows = ([cell(item) for cell in columns.values()] for item in items)
        return terminal.print_table(list(columns), rows, empty)


def selection_of(names: list[str] | None, environments: list[str] | None) -> Selection:
    return Selection(capsules=names or None, environments=environments or None)


def only_one(selection: Selection) -> str | None:
    """The name, if that is all that was given."""
    names, places = selection.capsules or [], selection.environments or []
    if not selection.is_given:
        raise Stop("Name a Capsule, a pattern such as 'db@*', or --environment.", Exit.USAGE)
    if len(names) != 1 or places[1:] or any(map(is_pattern, [*names, *places])):
        return None
    if places and ("@" in names[0] or names[0].startswith("cap_")):
        return None
    return "@".join([*names, *places])


def _completer(names: Callable[[Session], Iterable[str]]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        with suppress(Stop, ApiError, Unreachable):  # an error would land in the command line
            return [name for name in names(Session(None, False)) if name.startswith(incomplete)]
        return []

    return complete


complete_capsule = _completer(Session.capsule_names)
_complete_workspace = _completer(lambda session: (w.handle for w in session.workspaces))


CapsuleName = Annotated[
    str,
    typer.Argument(
        metavar="CAPSULE", help="NAME, NAME@ENVIRONMENT or id.", autocompletion=complete_capsule
    ),
]
CapsuleNames = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="CAPSULE",
        help="NAME, NAME@ENVIRONMENT or id. Several, or a pattern such as 'db@*', select many.",
        autocompletion=complete_capsule,
    ),
]
InEnvironments = Annotated[
    list[str] | None, typer.Option("--environment", "-e", help="Select Capsules in this one.")
]
RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A Run's id, or a Capsule for its newest.",
        autocompletion=complete_capsule,
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Approve = Annotated[
    bool, typer.Option("--approve", help="With --yes: also approve a plan that needs it.")
]
_Workspace = Annotated[
    str | None,
    typer.Option(
        "--workspace",
        "-w",
        envvar="TAKOSUMI_WORKSPACE",
        metavar="HANDLE",
        help="Only this Workspace.",
        autocompletion=_complete_workspace,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def command(
    app: typer.Typer, name: str | None = None, panel: str | None = None
) -> Callable[[Callable[..., None]], None]:
    """Registers a function of a Session as a command, with --workspace and --json."""

    def register(function: Callable[..., None]) -> None:
        @functools.wraps(function)
        def run(*, in_workspace: str | None, as_json: bool, **arguments: Any) -> None:
            function(Session(in_workspace, as_json), **arguments)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            *list(inspect.signature(function).parameters.values())[1:],
            inspect.Parameter("in_workspace", keyword, default=None, annotation=_Workspace),
            inspect.Parameter("as_json", keyword, default=False, annotation=Json),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name, rich_help_panel=panel)(run)

    return register
