"""Showing what a repository's manifest proposes, and getting the person's answers."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from takosumi.cli import terminal, values
from takosumi.cli.session import Session
from takosumi.cli.terminal import Exit, Stop, err, say, text
from takosumi.client.answers import UnknownVariant
from takosumi.schemas.builds import SourceBuild
from takosumi.schemas.capsules import Capsule, InstallConfig
from takosumi.schemas.consumed import named
from takosumi.schemas.installs import InstallOptions
from takosumi.schemas.manifest import Helper, Label, targets
from takosumi.schemas.modules import InstallModule
from takosumi.schemas.proposals import (
    Grants,
    ManifestUse,
    Proposal,
    VariablePresentation,
    canonical_endpoint,
    changed_grants,
)

Endpoint = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The app's HTTPS address, if its manifest asks for one."),
]
Use = Annotated[
    ManifestUse | None,
    typer.Option("--manifest", help="What to do with the repository's manifest."),
]
ApproveBuild = Annotated[
    bool, typer.Option("--approve-build", help="Run the build that the manifest proposes.")
]
Interfaces = Annotated[
    list[str] | None,
    typer.Option(
        "--interface",
        metavar="ALIAS=CAPSULE",
        help="Whose Interface the app calls: a Capsule, or CAPSULE/INTERFACE.",
    ),
]


def read_interfaces(given: list[str] | None) -> dict[str, str] | None:
    return values.pairs("--interface", given) or None


def can_ask(session: Session) -> bool:
    return terminal.is_interactive() and not session.as_json


def localized(words: Label | Helper) -> str:
    language = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    return words.ja if language.startswith("ja") else words.en


def grant_lines(grants: Grants) -> Iterator[str]:
    for name in grants.names:
        yield f"the Capsule's name, in {name}"
    for item in grants.requires:
        if isinstance(item, UnknownVariant):
            yield f"{item.kind}, which only a newer takosumi command can describe"
            continue
        into = f", in {', '.join(targets(item).values())}" if targets(item) else ""
        if item.kind == "identity.oidc":
            yield f"sign-in at {item.callback_path} with the scopes {' '.join(item.scopes)}{into}"
        elif item.kind == "interface.consume":
            wanted = f"{item.interface.type} {item.interface.version}"
            yield f"the use of a {wanted} Interface: {' '.join(item.permissions)}"
        else:
            yield ("its HTTPS address" if item.kind == "http.endpoint" else "a new secret") + into
    for offer in grants.interfaces:
        yours = " ".join(name for asked in offer.binding_requests for name in asked.permissions)
        access = f", and {yours} on it for the installer" if yours else ""
        yield f"the Interface {offer.name} ({offer.spec.type} {offer.spec.version}){access}"
    for command in grants.source_build.commands if grants.source_build else []:
        place = f" in {command.working_directory}" if command.working_directory else ""
        yield f"a build step{place}: {shlex.join(command.argv)}"


def _show(proposal: Proposal) -> None:
    if lines := list(grant_lines(proposal.grants)):
        say("The repository's manifest asks for:", "bold")
        for line in lines:
            err.print(text(f"  {line}".replace("\n", "\\n")))


@dataclass
class Answers:
    """What the command line says of the manifest. `settle` completes it."""

    options: InstallOptions
    extras: dict[str, Any]
    approve_build: bool = False

    def settle(
        self, session: Session, module: InstallModule, config: InstallConfig | None = None
    ) -> None:
        """Afterwards `module.manifest` is the proposal that will be compiled, if any."""
        use = self.options.manifest_use or (config.manifest_use if config else None)
        proposal = None if use == "ignore" else module.manifest
        if proposal and proposal.status == "invalid":
            if config and not config.manifest:
                module.manifest = None
                return
            errors = [str(item) for item in proposal.diagnostics if item.severity == "error"]
            raise Stop("\n".join([*errors, "To go on without the manifest: --manifest ignore"]))
        module.manifest = proposal
        changed = changed_grants(config.manifest if config else None, proposal, use)
        if proposal and changed:
            _show(proposal)
        if config and changed and not self.options.manifest_use:
            self._take_changes(session, changed, use or "accept")
        if proposal and proposal.needs_endpoint and not (config and config.endpoint):
            self._ask_endpoint(session)
        if proposal and proposal.grants.source_build and use != "without_build":
            self._approve(session, proposal.grants.source_build, config)

    def choose_interfaces(
        self,
        session: Session,
        module: InstallModule,
        environment: str,
        capsule: Capsule | None = None,
    ) -> None:
        """After `settle`, for each new alias that several fit. The server takes an only one."""
        grants = module.manifest.grants.requires if module.manifest else []
        needs = [item for item in grants if item.kind == "interface.consume"]
        needs += self.extras.get("required_interfaces") or []
        if not (needs and can_ask(session)):
            return
        uses = session.api.consumed_interfaces(capsule.id) if capsule else []
        had, given = {use.key: use.interface for use in uses}, self.options.interfaces or {}
        workspace_id = capsule.workspace_id if capsule else session.workspace.id
        for need in needs:
            if need.key in given or had.get(need.key) == need.interface:
                continue
            offers = session.api.offered_interfaces(workspace_id, **dict(need.interface))
            if len(offers) > 1:
                say(f"These fit: {', '.join(offer.label for offer in offers)}")
                question = f'Which Interface does it call as "{need.key}"?'
                while len(found := named(terminal.ask(question).strip(), environment, offers)) != 1:
                    say("Give one of them.", "red")
                self.options.interfaces = given = given | {need.key: found[0].id}

    def _take_changes(self, session: Session, changed: list[str], use: ManifestUse) -> None:
        news = f"This commit's manifest changes what the Capsule is granted: {', '.join(changed)}."
        if not (can_ask(session) and terminal.confirm(f"{news} Accept?")):
            raise Stop(f"{news} To re-adopt it, plan with --manifest {use}.")
        self.options.manifest_use = use

    def _ask_endpoint(self, session: Session) -> None:
        while self.options.endpoint is None and can_ask(session):
            try:
                self.options.endpoint = canonical_endpoint(terminal.ask("The app's HTTPS address"))
            except ValueError as error:
                say(f"It {error}.", "red")

    def _approve(self, session: Session, build: SourceBuild, config: InstallConfig | None) -> None:
        current = config.source_build if config else None
        was_proposed = config and config.manifest and config.manifest.builds
        has_own = self.extras.get("source_build") or (current and not was_proposed)
        if current == build or (has_own and not self.approve_build):
            return
        question = "Run this build before every plan?"
        if not (self.approve_build or (can_ask(session) and terminal.confirm(question))):
            advice = "Pass --approve-build, or go on without it: --manifest without_build"
            raise Stop(f"The proposed build is not approved. {advice}", Exit.USAGE)
        self.extras["source_build"] = build


def ask_inputs(
    module: InstallModule, proposal: Proposal, settled: set[str], *, optional: bool
) -> dict[str, Any]:
    """In the manifest's order. With `optional`, also what Enter may leave out."""
    answers: dict[str, Any] = {}
    declared = {variable.name: variable for variable in module.variables}
    features = [item for item in proposal.install_experience.features or [] if item.optional]
    off = {name for item in features if settled.isdisjoint(item.inputs) for name in item.inputs}
    for item in proposal.variable_presentation:
        feature = next((feature for feature in features if item.name in feature.inputs), None)
        if feature and optional and item.name in off:
            features.remove(feature)
            if terminal.confirm(f"{localized(feature.label)}?"):
                off -= set(feature.inputs)
        variable, is_on = declared[item.name], item.name not in off
        has_value = variable.has_default or module.has_var_files
        needed = not has_value or bool(item.required and is_on)
        is_asked = needed or (optional and is_on and not item.advanced)
        if item.name not in settled and is_asked and (answer := _ask(item, needed)):
            answers[item.name] = values.parse(answer, variable)
    return answers


def _ask(item: VariablePresentation, needed: bool) -> str:
    if item.helper:
        err.print(text(localized(item.helper), "dim"))
    hints = [item.name, item.placeholder and f"such as {item.placeholder}"]
    hints.append(None if needed else "Enter keeps the default")
    question = f"{localized(item.label)} ({', '.join(filter(None, hints))})"
    while not (answer := terminal.ask(question, secret=bool(item.secret))) and needed:
        say("It needs a value.", "red")
    return answer
