"""A Capsule's sourceBuild. It has a checkout of its own, and only its outputs reach the plan."""

import math
import os
import posixpath
import shlex
import time
from dataclasses import replace
from pathlib import Path, PurePosixPath

from takosumi.base import files
from takosumi.base.errors import Cancelled, Failure
from takosumi.base.ids import now
from takosumi.base.settings import MiB
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner import archive
from takosumi.runner.masking import Masker
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.supervisor.folder import JobFolder, Step
from takosumi.runner.tofu.lockfile import LOCK_FILE
from takosumi.runner.tree import is_configuration
from takosumi.schemas.builds import BuildCommand
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_KEPT_LINES, _QUOTED_LINES, _QUOTED_WIDTH = 2000, 10, 200
_LARGEST_OUTPUT = 64 * MiB
_NO_PROGRAM = "Use a program that the runner has, or have an operator add it to the profile."


def _failed(message: str, advice: str | None = None) -> Failure:
    return Failure.of("source_build_failed", message, advice)


def _where_to_look(run: RunRow, output: list[str]) -> str:
    """`output` is masked already, so cutting a line leaves no half of a secret."""
    last = [line[:_QUOTED_WIDTH] for line in output if line.strip()][-_QUOTED_LINES:]
    pointer = f"The build's output is in the Run's log: `takosumi logs {run.id}`."
    return "\n".join([f"{pointer} It ends with:", *last]) if last else pointer


def _log(s: Services, run: RunRow, texts: list[str]) -> None:
    lines = [
        LogLine(at=now(), phase="plan", level="info", message=t[:4000], event="build")
        for t in texts
    ]
    with s.database.write() as db:
        logs.append(db, s.vault, run, lines)


def _run(
    s: Services,
    run: RunRow,
    box: Sandbox,
    folder: JobFolder,
    work: Path,
    root: str,
    step: BuildCommand,
    masker: Masker,
) -> list[str]:
    """Returns its output, masked."""
    shown, cwd = shlex.join(step.argv), posixpath.join(root, step.working_directory or ".")
    # An earlier command may have left a link, which only the sandbox may follow.
    if not (files.leads_through_link(work / cwd) or (work / cwd).is_dir()):
        raise _failed(f"The build's workingDirectory {step.working_directory} is not a folder.")
    _log(s, run, [f"Building: {shown}"])
    steps = [Step(box.command(work, step.argv, cwd=cwd, network=True), through_pipe=True)]
    folder.create()
    folder.describe(
        replace(follow.describe(s, run, box, work, steps), output_limit=_LARGEST_OUTPUT)
    )
    folder.start()
    result, output = follow.await_command(s, run, folder), follow.last_output(folder, masker)
    _log(s, run, output[-_KEPT_LINES:])
    advice = _where_to_look(run, output)
    if result is None:
        raise Failure.of("interrupted", "The build was killed. Plan again.", advice)
    if result.stopped == "cancelled":
        raise Cancelled
    if result.stopped:
        where = Diagnostic(message=f"The build command {shown} did not finish.", detail=advice)
        raise Failure([*follow.failure(result, []).diagnostics, where])
    if result.code:
        if any(line.startswith(("bwrap: execvp", "Cannot run ")) for line in output[-1:]):
            advice = f"{_NO_PROGRAM} {advice}"
        raise _failed(f"The build command {shown} exited with {result.code}.", advice)
    return output


def _refuse_code(graph: ModuleGraph, source: Path, names: list[str]) -> None:
    """OpenTofu must load what the scan has read, and policy has judged."""

    def is_loaded(name: str) -> bool:
        folder, leaf = posixpath.split(name)
        return is_configuration(leaf) and (folder or ".") in graph.scans

    links = graph.tree.links
    places = {*graph.scans, *links, *map(graph.tree.resolve, filter(is_loaded, links))}
    above = {str(folder) for place in places if place for folder in PurePosixPath(place).parents}
    for name in names:
        path = source / name
        if is_loaded(name) or path.name == LOCK_FILE:
            is_code = True
        elif path.is_symlink() and os.readlink(path) == links.get(name):  # noqa: PTH115
            is_code = False
        elif path.is_dir() and not path.is_symlink():
            is_code = name in links
        else:
            is_code = name in places or name in above
        if is_code:
            message = f"The build's output {name} is configuration, or replaces a way to it."
            raise _failed(message, "Commit it instead.")


def _products(source: Path, outputs: list[str], advice: str) -> list[str]:
    names = []
    for output in outputs:
        path = source / output
        if files.leads_through_link(path) or not path.exists():
            raise _failed(f"The build did not make {output}, or it lies behind a link.", advice)
        names += [
            output,
            *(name for name, _ in (archive.walk(source, output) if path.is_dir() else ())),
        ]
    return list(dict.fromkeys(names))


def build(s: Services, run: RunRow, checkout: Checkout, masker: Masker) -> None:
    wanted, workdir = checkout.settings.source_build, checkout.workdir
    if wanted is None:
        return
    bare: dict[str, object] = {"ambient_credentials": False, "writable_paths": []}
    deadline = time.monotonic() + workdir.box.profile.time_limit_seconds
    builds = checkout.folder.path.resolve() / "builds"
    work, products = builds / "work", builds / "products.tar"
    with SnapshotReader(s, checkout.snapshot, checkout.snapshot.workspace_id) as reader:
        source = reader.unpack(work / workdir.source_name)
    output: list[str] = []
    for number, step in enumerate(wanted.commands):
        left = {"time_limit_seconds": math.ceil(deadline - time.monotonic())}
        box = replace(workdir.box, profile=workdir.box.profile.model_copy(update=bare | left))
        folder = checkout.folder.part("builds", number)
        output = _run(s, run, box, folder, work, workdir.source_name, step, masker)
    names = _products(source, wanted.outputs, _where_to_look(run, output))
    _refuse_code(checkout.graph, source, names)
    archive.pack(source, names, products, s.settings.limits)
    with products.open("rb") as stream:
        archive.unpack(stream, workdir.source)
    files.remove(builds)
