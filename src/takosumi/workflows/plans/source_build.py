"""A Capsule's sourceBuild. It has a checkout of its own, and only its outputs reach the plan."""

import os
import posixpath
import shlex
import time
from dataclasses import replace
from pathlib import Path, PurePosixPath

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.ids import now
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner import archive, sandbox
from takosumi.runner.masking import Masker
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.scan.graph import ModuleGraph
from takosumi.runner.tofu.lockfile import LOCK_FILE
from takosumi.runner.tree import is_configuration
from takosumi.schemas.builds import BuildCommand
from takosumi.schemas.runs import LogLine
from takosumi.workflows import run_lifecycle
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_KEPT_LINES = 2000


def _failed(message: str, advice: str | None = None) -> Failure:
    return Failure.of("source_build_failed", message, advice)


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
    work: Path,
    root: str,
    step: BuildCommand,
    seconds: float,
    masker: Masker,
) -> None:
    shown, cwd = shlex.join(step.argv), posixpath.join(root, step.working_directory or ".")
    # An earlier command may have left a link, which only the sandbox may follow.
    if not (files.leads_through_link(work / cwd) or (work / cwd).is_dir()):
        raise _failed(f"The build's workingDirectory {step.working_directory} is not a folder.")
    _log(s, run, [f"Building: {shown}"])
    command = box.command(work, step.argv, cwd=cwd, network=True)
    missing = "Use a program that the runner has, or have an operator add it to the profile."
    try:
        cancelled = run_lifecycle.CancelWatch(s, run.id)
        result = sandbox.run(command, s.settings.scratch_dir, seconds=seconds, cancelled=cancelled)
    except (FileNotFoundError, PermissionError) as error:
        raise _failed(f"Cannot run {step.argv[0]}: {error.strerror}.", missing) from None
    output = [*result.stdout.decode(errors="replace").splitlines(), *result.stderr.splitlines()]
    _log(s, run, list(map(masker.text, output[-_KEPT_LINES:])))
    if result.code:
        ending = missing if "bwrap: execvp" in result.stderr else "\n".join(output[-5:])
        raise _failed(f"The build command {shown} exited with {result.code}.", ending or None)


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


def _products(source: Path, outputs: list[str]) -> list[str]:
    names = []
    for output in outputs:
        path = source / output
        if files.leads_through_link(path) or not path.exists():
            raise _failed(f"The build did not make {output}, or it lies behind a link.")
        names += [
            output,
            *(name for name, _ in (archive.walk(source, output) if path.is_dir() else ())),
        ]
    return list(dict.fromkeys(names))


def build(s: Services, run: RunRow, checkout: Checkout, masker: Masker) -> None:
    wanted, workdir = checkout.settings.source_build, checkout.workdir
    if wanted is None:
        return
    bare = {"ambient_credentials": False, "writable_paths": []}
    box = replace(workdir.box, profile=workdir.box.profile.model_copy(update=bare))
    deadline = time.monotonic() + box.profile.time_limit_seconds
    with (
        files.scratch(s.settings.scratch_dir) as folder,
        SnapshotReader(s, checkout.snapshot, checkout.snapshot.workspace_id) as reader,
    ):
        work = folder.resolve() / "work"
        source = reader.unpack(work / workdir.source_name)
        for step in wanted.commands:
            _run(s, run, box, work, workdir.source_name, step, deadline - time.monotonic(), masker)
        names = _products(source, wanted.outputs)
        _refuse_code(checkout.graph, source, names)
        archive.pack(source, names, folder / "products.tar", s.settings.limits)
        with (folder / "products.tar").open("rb") as products:
            archive.unpack(products, workdir.source)
