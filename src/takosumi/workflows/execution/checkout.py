"""Laying out a job folder. A plan and its apply start from the same one."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from takosumi.base.errors import Failure, Invalid
from takosumi.base.settings import MiB
from takosumi.ledger import runs, state
from takosumi.ledger.runs import kinds
from takosumi.ledger.tables.capsules import ConfigRow
from takosumi.ledger.tables.runs import PlanRow, RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner.masking import marked
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.supervisor.backend import PRIVATE_ADDRESS
from takosumi.runner.supervisor.folder import JobFolder
from takosumi.runner.tofu import kept_files
from takosumi.runner.tofu.plan import ShownPlan
from takosumi.runner.tofu.state import read_state
from takosumi.runner.tofu.workdir import TOKENS, Workdir
from takosumi.schemas.capsules import CapsuleSettings
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import Phase
from takosumi.schemas.sources import repository_name
from takosumi.secrecy import net
from takosumi.secrecy.net import Secret
from takosumi.workflows.configuration import (
    inputs,
    runners,
    tofu_version,
    variables,
    workload_identity,
)
from takosumi.workflows.configuration.manifests import proposals
from takosumi.workflows.configuration.validation import READOPT
from takosumi.workflows.execution import dependency_inputs, follow, secrets, variable_values
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader


@dataclass(frozen=True)
class BaseState:
    """What a plan must know of the state that it starts from, which is too large to hold on to."""

    resource_count: int
    providers: set[str]
    types: set[str]
    identifiers: set[str]
    secrets: list[Secret]


@dataclass(frozen=True)
class Checkout:
    folder: JobFolder
    workdir: Workdir
    snapshot: SnapshotRow
    graph: ModuleGraph
    settings: CapsuleSettings
    resolved: inputs.Resolved
    state: BaseState
    tokens: list[str] = field(repr=False)
    known: secrets.KnownSecrets
    restored: list[str]  # the files that earlier applies left
    injected: dependency_inputs.Injected = field(repr=False)
    warnings: list[Diagnostic]
    scan_seconds: float

    @property
    def parallelism(self) -> list[str]:
        """The option, if anyone has chosen. Otherwise TF_CLI_ARGS may."""
        chosen = self.settings.parallelism or self.workdir.box.profile.parallelism
        return [f"-parallelism={chosen}"] if chosen else []

    @property
    def given(self) -> list[Any]:
        """What must be the same at apply as at plan."""
        given = self.resolved.inputs
        return [given.variables, given.defaults, given.var_files, given.provider_arguments]

    def secrets_in(self, shown: ShownPlan) -> list[Secret]:
        """Committed files and defaults give values that we have not seen before."""
        found: list[Secret] = []
        for item in self.graph.root.variables:
            if item.name not in self.resolved.inputs.variables:
                value = shown.variables.get(item.name, {}).get("value")
                found += net.of_variable(item.name, value, marked=item.is_marked, committed=True)
        return [*found, *marked.in_plan(shown, self.state.identifiers)]


def _lay_out_state(s: Services, version: StateVersionRow | None, folder: JobFolder) -> BaseState:
    document = state.document(s.blobs, version) if version else None
    if document:
        folder.base_state_file.write_bytes(document)
    parsed = read_state(document)
    identifiers = marked.identifiers_in(parsed)
    found = marked.in_state(parsed, identifiers)
    types = {resource.type for resource in parsed.resources or []}
    return BaseState(parsed.resource_count, parsed.providers, types, identifiers, found)


def misfit_advice(run: RunRow, to_deploy: str = READOPT) -> str:
    """For a configuration that does not fit the code. A pull request's is to be deployed."""
    if kinds.of(run).is_trial and not run.pull_request:
        return "A trial has the Capsule's configuration, and any variables that it was given."
    return to_deploy


def lacking(run: RunRow, missing: variables.Missing) -> Diagnostic:
    """Pages and commands both show a Run's error, and each adds its own way to give a value."""
    advice = misfit_advice(run, "A re-adoption takes the commit and the value together.")
    return Diagnostic(code=missing.reason, message=missing.problem, detail=advice)


def check_out(
    s: Services, run: RunRow, folder: JobFolder, applying: PlanRow | None = None
) -> Checkout:
    """Only `applying` a saved plan gets the apply phase's credentials."""
    with s.database.read() as db:
        snapshot = db.get(SnapshotRow, run.source_snapshot_id)
        config = db.get(ConfigRow, run.install_config_id)
        base = db.find(StateVersionRow, run.base_state_version_id)
        runners.require_usable(db, s, run.workspace_id, runs.plan_options(run).runner_id)
    settings = config.settings
    runner_id = runs.plan_options(run).runner_id
    version = applying.opentofu_version if applying else settings.opentofu_version
    box = s.sandbox(runner_id)
    folder.create()
    # Not before a build, during which the worker's addresses might change.
    if box.network and not (applying or settings.source_build):
        folder.start_ahead(follow.describe(s, run, box, folder.work, [], backend=PRIVATE_ADDRESS))
    with SnapshotReader(s, snapshot, snapshot.workspace_id) as reader:
        module = reader.tree.resolve(settings.module_path) or settings.module_path
        workdir = Workdir(box, folder.work, repository_name(snapshot.url), reader.tree, module)
        reader.unpack(workdir.source)
        began = time.monotonic()
        graph = reader.graph(settings.module_path)
        scan_seconds = time.monotonic() - began
    if not graph.complete:
        raise Failure(graph.diagnostics)
    workdir.box = box = replace(box, tofu=tofu_version.for_module(s, runner_id, version, graph))
    injected = dependency_inputs.read(s, run, graph, workdir.module_name)
    phase: Phase = "apply" if applying else "plan"
    grant = workload_identity.Grant(phase, run.id, box.inside(folder.tokens.live, TOKENS))
    given = variable_values.of_run(s, run, graph, config, injected)
    with s.database.read() as db:
        try:
            if not runs.is_destroy(run):
                proposals.require_unchanged(graph, settings)
                proposals.require_not_overridden(settings, injected.values)
            resolved = inputs.resolve(
                db, s, run.workspace_id, graph, given.settings, given.values, grant=grant
            )
        except variables.Missing as missing:
            raise Failure([lacking(run, missing)]) from None
        except Invalid as misfit:
            raise Failure.of(misfit.reason, misfit.message, misfit_advice(run)) from None
    resolved.inputs.files |= injected.files
    resolved.inputs.secrets += injected.secrets
    if resolved.inputs.ephemeral and not box.tofu.has_ephemeral_variables:
        raise Failure.of(
            "runner_capability_missing",
            f"OpenTofu {box.tofu.version} cannot keep these credentials out of the plan.",
            "Use OpenTofu 1.11 or later, or bind all of a provider's aliases to one Connection.",
        )
    base_state = _lay_out_state(s, base, folder)
    if base and base.size_bytes > 4 * MiB:
        workdir.spare_memory()
    tokens = []
    if resolved.pre_run:
        seconds = workload_identity.longest_run(box.profile, settings, phase)
        tokens = workload_identity.issue(s, run, phase, resolved.pre_run, seconds, folder.tokens)
        resolved.inputs.secrets += [Secret(token, "connection", certain=True) for token in tokens]
        workdir.mount(TOKENS, folder.tokens.live)
    known = secrets.known(s, workdir, graph, resolved.inputs, base, base_state.secrets)
    restored = []
    if base and base.files_ref:  # only now, or what they hold would count as the commit's own text
        with s.blobs.open(base.files_ref) as stream:
            restored = kept_files.restore(stream, workdir.source, graph.scans)
    return Checkout(
        folder,
        workdir,
        snapshot,
        graph,
        settings,
        resolved,
        base_state,
        tokens,
        known,
        restored,
        injected,
        given.warnings,
        scan_seconds,
    )
