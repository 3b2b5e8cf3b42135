"""Running the policy's checks on a plan. Each gets a checkout of its own, and nothing secret."""

import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path

from takosumi.base import files
from takosumi.base.errors import Cancelled, Failure, SetupError
from takosumi.base.settings import MiB
from takosumi.ledger.tables.runs import RunRow
from takosumi.ledger.tables.sources import SnapshotRow
from takosumi.runner import tools
from takosumi.runner.masking import Masker
from takosumi.runner.rules import checks
from takosumi.runner.supervisor.folder import JobFolder, Step
from takosumi.schemas.rules import Check, Finding
from takosumi.workflows import run_lifecycle
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services
from takosumi.workflows.snapshot_reader import SnapshotReader

_SECONDS, _LARGEST_OUTPUT = 600, 16 * MiB
_PATH = "/usr/local/bin:/usr/bin:/bin"


def _unpack_rules(s: Services, run: RunRow, check: Check, target: Path) -> Path:
    target.mkdir()
    if check.rules is None:
        return target
    with s.database.read() as db:
        snapshot = db.find(SnapshotRow, check.rules.source_snapshot_id)
    if snapshot is None or snapshot.workspace_id != run.workspace_id:
        raise SetupError("the SourceSnapshot of its rules is gone. An owner must add it again.")
    with SnapshotReader(s, snapshot, run.workspace_id) as reader:
        folder = reader.tree.folder(check.rules.path, reader.unpack(target))
    if folder is None:
        raise SetupError(f"its rules' snapshot has no folder {check.rules.path}.")
    return folder


def _step(
    s: Services, run: RunRow, check: Check, checkout: Checkout, work: Path, document: bytes
) -> Step:
    if check.program and check.program not in checks.programs():
        raise SetupError(f"this server has no program {check.program}.")
    program = checks.programs()[check.program] if check.program else checks.Program()
    box, workdir = checkout.workdir.box, checkout.workdir
    with SnapshotReader(s, checkout.snapshot, run.workspace_id) as reader:
        reader.unpack(work / workdir.source_name)
    rules = _unpack_rules(s, run, check, work / "rules")
    for name in program.files:
        if not (rules / name).is_symlink():
            (rules / name).touch()
    (work / "plan.json").write_bytes(document)
    paths = {
        "plan": "plan.json",
        "rules": str(rules.relative_to(work)),
        "module": workdir.module_name,
    }

    def filled(text: str) -> str:
        return re.sub(
            r"\{(plan|rules|module)\}", lambda m: str(box.inside(work) / paths[m[1]]), text
        )

    mounts = {"check": tools.install(program.package) / "bin"} if program.package else {}
    search = [*(str(box.inside(path, name)) for name, path in mounts.items()), _PATH]
    env = {name: filled(text) for name, text in program.env.items()} | {"PATH": ":".join(search)}
    argv, cwd = map(filled, check.command or program.command), program.folder.format(**paths)
    return Step(box.command(work, [*argv], cwd=cwd, env=env, read_only=mounts), "output")


def _run(
    s: Services,
    run: RunRow,
    check: Check,
    checkout: Checkout,
    folder: JobFolder,
    document: bytes,
    masker: Masker,
) -> list[Finding]:
    workdir, work = checkout.workdir, folder.work.resolve()
    try:
        step = _step(s, run, check, checkout, work, document)
    except (SetupError, Failure) as error:
        return [checks.could_not_run(check, str(error))]
    job = follow.describe(s, run, workdir.box, work, [step])
    folder.describe(replace(job, network=None, time_limit=_SECONDS, output_limit=_LARGEST_OUTPUT))
    folder.start()
    result, output = follow.await_command(s, run, folder), folder.path / "output"
    if result and result.stopped in ("cancelled", "shutdown"):
        raise Cancelled if result.stopped == "cancelled" else follow.failure(result, [])
    if result is None or result.stopped or output.stat().st_size > _LARGEST_OUTPUT:
        cause = (result.stopped or "log_limit") if result else "killed"
        return [checks.could_not_run(check, f"it was stopped ({cause}).")]

    def locate(name: str) -> str | None:
        top = workdir.box.inside(work) / workdir.source_name
        full = posixpath.normpath(workdir.box.inside(work) / workdir.module_name / name)
        real = workdir.tree.resolve(posixpath.relpath(full, top)) if name.isprintable() else None
        is_file = real and len(real) < 1024 and os.path.isfile(workdir.source / real)  # noqa: PTH113
        return posixpath.normpath(f"{workdir.tree.root}/{real}") if is_file else None

    errors = follow.last_output(folder, masker)
    return checks.findings(check, result.code, output.read_bytes(), errors, locate, masker.text)


def judge(
    s: Services,
    run: RunRow,
    wanted: list[Check],
    checkout: Checkout,
    document: bytes,
    masker: Masker,
) -> list[Finding]:
    """`document` is the plan's JSON without its secrets."""
    found = []
    for number, check in enumerate(wanted):
        with s.database.write() as db:
            run_lifecycle.log_message(s, db, run, f"Running the check {check.name}")
        folder = checkout.folder.part("checks", number)
        folder.create()
        found += _run(s, run, check, checkout, folder, document, masker)
        files.remove(folder.path)
    return found
