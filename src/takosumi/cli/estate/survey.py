"""From a clone to the first Workspace file for it."""

import os
import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from takosumi.base.errors import Failure
from takosumi.cli import review, terminal, values
from takosumi.cli.proposal import can_ask
from takosumi.cli.session import Session
from takosumi.cli.terminal import say
from takosumi.runner.estate import stacks as finding
from takosumi.runner.estate.old_backend import OldBackend
from takosumi.runner.estate.roots import Clone
from takosumi.runner.estate.stacks import Stack
from takosumi.runner.tree import auto_var_files
from takosumi.schemas.connections import Connection
from takosumi.schemas.modules import Variable
from takosumi.schemas.workspace_file import (
    AdoptEntry,
    CapsuleEntry,
    DependencyEntry,
    SourceEntry,
    Values,
    WorkspaceFile,
)
from takosumi.secrecy import net
from takosumi.secrecy.credentials import find_credential

AT_ONCE = 6
_NEED_NO_LOGIN = {
    "archive",
    "assert",
    "cloudinit",
    "external",
    "http",
    "local",
    "null",
    "random",
    "template",
    "time",
    "tls",
}


def pull_all(clone: Clone, repository: str, found: list[Stack], scratch: Path) -> list[Stack]:
    """One for each of their workspaces that has a state. One that has none stays, to be told of."""
    tofu = values.local_tofu() if found else None

    def pull(stack: Stack) -> list[Stack]:
        assert tofu
        try:
            var_files = finding.likely_var_files(clone, stack)
            backend = OldBackend(
                tofu, stack.root, repository, stack.backend_config, var_files, scratch
            )
            names = [stack.workspace] if stack.workspace else backend.workspaces()
            each = [replace(stack, workspace=name, pulled=backend.pull(name)) for name in names]
        except Failure as failure:
            return [replace(stack, problem=f"Its state cannot be read: {failure}")]
        return [it for it in each if it.pulled] or [stack]

    pulled = []
    with review.working("Reading the states") as spinner, ThreadPoolExecutor(AT_ONCE) as pool:
        for count, each in enumerate(pool.map(pull, found), 1):
            spinner.update(f"Reading the states: {count} of {len(found)}")
            pulled += each
    return pulled


def producers(stack: Stack, found: list[Stack]) -> list[tuple[Stack, bool]]:
    """Each with whether the code seems to use a sensitive Output of it."""
    pairs = []
    for other in found:
        if (
            stack.pulled
            and other.pulled
            and other is not stack
            and other.pulled.place in stack.pulled.reads
        ):
            names = "|".join(map(re.escape, other.pulled.sensitive))
            pairs.append(
                (other, bool(names and re.search(rf'[."]({names})(?![\w-])', stack.root.text)))
            )
    return pairs


def show(clone: Clone, found: list[Stack], *, are_pulled: bool) -> None:
    def reads(stack: Stack) -> str:
        if not stack.pulled:
            return f"{stack.root.state_reads} block(s)" if stack.root.state_reads else ""
        names = [
            it.label + " (with sensitive Outputs)" * secret
            for it, secret in producers(stack, found)
        ]
        return ", ".join(
            [*names, *sorted(stack.pulled.reads - {it.pulled.place for it in found if it.pulled})]
        )

    def state(stack: Stack) -> str:
        where = " ".join([stack.root.backend_type, *stack.backend_config])
        if stack.pulled or not are_pulled:
            return (stack.pulled and stack.pulled.place) or where
        return f"{where}: {'unreadable' if stack.problem else 'no state'}"

    def var_files(stack: Stack) -> str:
        if are_pulled or stack.variant or stack.workspace:
            return ", ".join(finding.likely_var_files(clone, stack))
        likely = finding.likely_var_files(clone, stack)
        others = [
            f"{name}?"
            for name in finding.candidates(clone, stack.root)
            if name not in likely and "../" not in name
        ]
        return ", ".join([*likely, *others])

    terminal.print_table(
        ["CAPSULE", "MODULE", "WORKSPACE", "STATE", "VARIABLE FILES", "PROVIDERS", "READS"],
        (
            [
                s.label,
                s.root.path,
                s.workspace,
                state(s),
                var_files(s),
                ", ".join(s.root.providers),
                reads(s),
            ]
            for s in found
        ),
    )


def _local_files(clone: Clone, stack: Stack, tracked: list[str]) -> list[str]:
    """Those that Git ignores count too: they are where secrets are kept."""
    folder = stack.root.folder
    own = auto_var_files(path.name for path in folder.iterdir())
    names = [
        p.relative_to(folder).as_posix()
        for pattern in ("*.tfvars", "*/*.tfvars")
        for p in folder.glob(pattern)
    ]
    named = [
        n
        for n in sorted(names)
        if finding.is_for(n, stack)
        and posixpath.dirname(n) in ("", "env", "envs", "vars", "tfvars")
    ]
    chosen = dict.fromkeys([*own, *finding.likely_var_files(clone, stack), *named])
    return [
        n
        for n in chosen
        if n not in tracked and not _is_tracked(clone, stack, n) and (folder / n).is_file()
    ]


def _is_tracked(clone: Clone, stack: Stack, name: str) -> bool:
    return posixpath.normpath(f"{stack.root.path}/{name}") in clone.tracked


def _from_environment(stack: Stack, given: Iterable[str]) -> dict[str, Any]:
    found = {}
    for name, block in stack.root.variables.items():
        if name not in given and (text := os.environ.get(f"TF_VAR_{name}")) is not None:
            kind = block.attributes.get("type", "string").strip('"')
            is_plain = kind in ("string", "number", "bool")
            found[name] = (
                text
                if is_plain
                else values.parse(text, Variable(name=name, type="json", has_default=True))
            )
    return found


def _entry(clone: Clone, stack: Stack, found: list[Stack], source: str) -> CapsuleEntry:
    root = stack.root
    tracked = [
        name for name in finding.likely_var_files(clone, stack) if _is_tracked(clone, stack, name)
    ]
    local = _local_files(clone, stack, tracked)
    auto = auto_var_files(path.name for path in root.folder.iterdir())
    # As by hand: a -var-file beats what is loaded unasked, and any file beats the environment.
    stronger = {name for file in tracked for name in finding.sets(root, file)}
    given = values.read_var_files(root.folder / name for name in local if name in auto)
    given = {name: value for name, value in given.items() if name not in stronger}
    given |= values.read_var_files(root.folder / name for name in local if name not in auto)
    given |= _from_environment(
        stack, {*given, *stronger, *(n for file in auto for n in finding.sets(root, file))}
    )
    entry = CapsuleEntry(
        name=stack.name,
        environment=stack.environment,
        source=source,
        module=root.path,
        tofu_workspace=None if stack.workspace == "default" else stack.workspace,
        former_state=stack.pulled.place if stack.pulled else None,
        var_files=tracked,
        dependencies=[
            DependencyEntry(producer=other.label, former_state=True, sensitive=is_secret)
            for other, is_secret in producers(stack, found)
        ],
        adopt=AdoptEntry(
            backend_config=[
                it
                for it in stack.backend_config
                if not find_credential(dict([it.partition("=")[::2]]), by_name=True)
            ]
        ),
    )
    for name in sorted(given.keys() & root.variables.keys()):
        marks = (root.variables[name].literal(mark) for mark in ("sensitive", "ephemeral"))
        if any(marks) or net.of_variable(name, given[name], marked=False):
            entry.secret_variables[name] = ""
        else:
            entry.variables[name] = given[name]
    if entry.variables:
        names = ", ".join(entry.variables)
        advice = "Move any that is secret to secretVariables before you commit the file."
        say(
            f"Warning: {entry.label} gets values from outside Git: {names}. {advice}",
            "yellow",
        )
    if entry.adopt and entry.secret_variables:
        entry.adopt.local_var_files = local
    return entry


def _choose(
    session: Session, question: str, choices: list[Connection], environment: str
) -> str | None:
    names = [it.display_name or it.id for it in choices]
    fitting = [
        name for name in names if finding.meanings(name) & finding.meanings(environment)
    ] or names
    guess = fitting[0] if len(fitting) == 1 else None
    while can_ask(session) and names:
        answer = terminal.ask(
            f"{question} ({', '.join(names)}, or - for none) [{guess or '-'}]"
        ).strip()
        if answer in ("", "-", *names):
            return None if answer == "-" else answer or guess
    return guess


def propose(
    session: Session, clone: Clone, found: list[Stack], name: str, source: SourceEntry
) -> WorkspaceFile:
    held = [it for it in session.api.connections(session.workspace.id) if it.status == "verified"]
    host = re.sub(r"^\w+://|^[^/]*@", "", source.url).split("/")[0].split(":")[0]
    for_git = [
        it
        for it in held
        if it.kind and (it.kind == "source_git_https_token") == source.url.startswith("http")
    ]
    if host:
        source.connection = _choose(
            session,
            "The Connection for Git",
            [it for it in for_git if host in str(it.scope_hints)],
            "",
        )
    chosen = [stack for stack in found if stack.pulled or stack.problem]
    file = WorkspaceFile(
        sources={name: source}, capsules=[_entry(clone, it, found, name) for it in chosen]
    )
    needs = {
        (it.environment, p) for it in chosen for p in it.root.providers if p not in _NEED_NO_LOGIN
    }
    for environment, provider in sorted(needs):
        kind = provider.removesuffix("-beta")
        choices = [it for it in held if not it.kind and it.provider.rpartition("/")[2] == kind]
        if answer := _choose(
            session, f"The Connection for {provider} in {environment}", choices, environment
        ):
            file.environments.setdefault(environment, Values()).connections[provider] = answer
        else:
            say(
                f"No Connection is chosen for {provider} in {environment}. Name one in the file.",
                "yellow",
            )
    return file
