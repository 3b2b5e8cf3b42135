"""A plan's lifecycle actions. Each has a supervised folder of its own, so it starts at most once.

They work in a copy of the checkout, because the job's own holds the plan and every credential.
"""

import posixpath
import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from takosumi.base import files
from takosumi.base.database import Session
from takosumi.base.errors import Failure
from takosumi.base.ids import now
from takosumi.ledger import runs
from takosumi.ledger.runs import logs
from takosumi.ledger.state import outputs
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import PlanRow, RunEventRow, RunRow
from takosumi.ledger.tables.state import OutputRow
from takosumi.runner.masking import Masker
from takosumi.runner.supervisor.folder import Exit, JobFolder, Step
from takosumi.runner.tofu.workdir import TOKENS
from takosumi.schemas import codec
from takosumi.schemas.builds import LifecycleAction
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine
from takosumi.schemas.selection import full_name
from takosumi.workflows import run_lifecycle
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.checkout import Checkout
from takosumi.workflows.services import Services

_PARTLY_DONE = "It may have done part of its work."
_LONGEST_ENV = 120_000  # Linux refuses a longer entry


def _pinned(s: Services, run: RunRow) -> list[LifecycleAction]:
    with s.database.read() as db:
        return list(map(LifecycleAction.model_validate, db.get(PlanRow, run.id).lifecycle_actions))


def _copy_credential_files(checkout: Checkout, target: Path) -> None:
    """The apply can replace its own, and the Dependencies' states that lie among them stay out."""
    given = checkout.folder.work / "run" / "files"
    for connection_id in {item.connection_id for item in checkout.resolved.resolutions}:
        if (given / connection_id).exists():
            shutil.copytree(given / connection_id, target / connection_id)


def prepare(s: Services, run: RunRow, checkout: Checkout) -> None:
    """Before the Run is claimed: afterwards a Connection may be gone."""
    actions, job, given = _pinned(s, run), checkout.folder, checkout.resolved.inputs
    if not actions:
        return
    box, work = checkout.workdir.box, job.path / "actions" / "work"
    shutil.copytree(job.work / "source", work / "source", symlinks=True)
    stored = job.path / "actions" / "files"
    _copy_credential_files(checkout, stored)
    for number, action in enumerate(actions):
        context = {
            "workspaceId": run.workspace_id,
            "capsuleId": run.capsule_id,
            "environment": run.environment,
            "sourceSnapshotId": run.source_snapshot_id,
            "commit": run.resolved_commit,
            "phase": action.phase,
            "actionId": action.id,
        }
        env, mounts = dict(action.env or {}), dict[str, Path]()
        env |= {"TAKOSUMI_RELEASE_RUN_ID": run.id}
        env |= {"TAKOSUMI_RELEASE_CONTEXT_JSON": codec.dumps(context).decode()}
        if action.use_provider_credentials:
            mounts = {"files": stored} if stored.exists() else {}
            mounts |= {TOKENS: job.tokens.live} if checkout.tokens else {}
            paths = {
                file.env_name: str(box.inside(stored, "files") / name)
                for name, file in given.files.items()
                if file.env_name
            }
            env |= given.env | paths
        profile = box.profile.model_copy(
            update={
                "ambient_credentials": box.profile.ambient_credentials
                and bool(action.use_provider_credentials),
                "time_limit_seconds": action.time_limit,
                "stop_grace_seconds": min(box.profile.stop_grace_seconds, 10),
            }
        )
        cwd = posixpath.join(checkout.workdir.source_name, action.working_directory or ".")
        own = replace(box, profile=profile)
        command = own.command(
            work, action.command, cwd=cwd, env=env, network=True, read_only=mounts
        )
        folder = job.part("actions", number)
        folder.create()
        folder.tokens.path.symlink_to(job.tokens.path)  # its supervisor renews them too
        folder.describe(follow.describe(s, run, own, work, [Step(command, through_pipe=True)]))


def last_outputs(s: Services, run: RunRow) -> dict[str, Any]:
    with s.database.read() as db:
        output = db.find(OutputRow, db.get(CapsuleRow, run.capsule_id).output_id)
    return outputs.view(s.vault, output).workspace_outputs if output else {}


def _recorded(db: Session, run: RunRow, event: str) -> set[str]:
    """The ids of the Run's actions that have this event."""
    query = sa.select(RunEventRow).filter_by(run_id=run.id, type=f"apply.action_{event}")
    return {(row.data or {}).get("id", "") for row in db.all(query)}


def any_started(db: Session, run: RunRow) -> bool:
    return bool(_recorded(db, run, "started"))


def unfinished(db: Session, run: RunRow, *, all_due: bool = False) -> Diagnostic | None:
    """About the first that started, or was due to, and is not known to have succeeded.

    It reads only the ledger, because the job folder may be lost.
    """
    started, completed = _recorded(db, run, "started"), _recorded(db, run, "completed")
    for action in db.get(PlanRow, run.id).lifecycle_actions:
        if action.id in completed or not (all_due or action.id in started):
            continue
        fate, advice = "did not start", "Plan again to run it."
        if action.id in started:
            fate = "was not seen to finish"
            advice = f"{_PARTLY_DONE} Check that before you apply a plan that runs it again."
        message = f'The {action.phase} action "{action.id}" {fate}.'
        return Diagnostic(code=runs.ACTION_FAILED, message=message, detail=advice)
    return None


def _ever_started(s: Services, run: RunRow, action_id: str) -> bool:
    query = (
        sa.select(RunEventRow)
        .join(RunRow)
        .where(RunRow.capsule_id == run.capsule_id, RunEventRow.type == "apply.action_started")
    )
    with s.database.read() as db:
        return any((event.data or {}).get("id") == action_id for event in db.all(query))


def _start(
    s: Services, run: RunRow, action: LifecycleAction, folder: JobFolder, values: dict[str, Any]
) -> None:
    values, job = dict(values), folder.job()
    while len(text := codec.dumps(values)) > _LONGEST_ENV:
        del values[max(values, key=lambda name: len(codec.dumps(values[name])))]
    if job:
        job.steps[0].command.env["TAKOSUMI_OUTPUTS_JSON"] = text.decode()
        folder.describe(job)
        with s.database.write() as db:
            runs.audit(db, run, "action_started", id=action.id)
        folder.start()


def _keep_output(
    s: Services, run: RunRow, action: LifecycleAction, folder: JobFolder, masker: Masker
) -> None:
    kept = folder.path / "logged"
    if kept.exists() or not folder.events_file.exists():
        return
    texts = follow.last_output(folder, masker)
    lines = [
        LogLine(
            at=now(),
            phase="apply",
            level="info",
            event="action",
            message=f"{action.id}: {text[:4000]}",
        )
        for text in texts
    ]
    with s.database.write() as db:
        last = logs.last_chunk(db, run.id)
        logs.append(
            db, s.vault, run, lines, last.events_offset if last and last.phase == "apply" else 0
        )
    files.write_durably(kept, b"")


def _advice(s: Services, run: RunRow, action: LifecycleAction) -> str:
    look = f"{_PARTLY_DONE} See the log: `takosumi logs {run.id}`."
    if action.phase == "post_apply":
        return f"{look} The state is kept. Mend the cause and plan again."
    with s.database.read() as db:
        name = full_name(db.get(CapsuleRow, run.capsule_id))
    return (
        f"{look} Nothing was destroyed. Mend the cause and plan again. A destroy uses the deployed "
        f"commit, so to take a fix that you push, plan it with the newest commit: "
        f"`takosumi destroy {shlex.quote(name)} --newest`."
    )


def _failure(
    s: Services, run: RunRow, action: LifecycleAction, result: Exit | None
) -> Failure | None:
    if result and result.stopped == "cancelled":
        return Failure.of("cancelled", "The Run was cancelled.")
    if result is None or result.stopped:
        cause = f"was stopped ({result.stopped})" if result else "was interrupted"
    elif result.code:
        cause = f"exited with {result.code}"
    else:
        return None
    message = f'The {action.phase} action "{action.id}" {cause.replace("_", " ")}.'
    return Failure.of(runs.ACTION_FAILED, message, _advice(s, run, action))


def run_phase(
    s: Services,
    run: RunRow,
    job: JobFolder,
    masker: Masker,
    phase: str,
    values: dict[str, Any],
    meanwhile: Callable[[], None] = lambda: None,
) -> Failure | None:
    """In order, up to the first that fails. Entering it again starts none a second time."""
    for number, action in enumerate(_pinned(s, run)):
        folder = job.part("actions", number)
        if action.phase != phase or (
            action.cleanup_for and not _ever_started(s, run, action.cleanup_for)
        ):
            continue
        if not folder.started:
            if not run_lifecycle.may_start(s, run.id):
                return Failure.of("cancelled", "The Run was cancelled.")
            _start(s, run, action, folder, values)
        result = follow.await_command(s, run, folder, meanwhile)
        _keep_output(s, run, action, folder, masker)
        if failure := _failure(s, run, action, result):
            return failure
        with s.database.write() as db:
            if action.id not in _recorded(db, run, "completed"):
                runs.audit(db, run, "action_completed", id=action.id)
    return None
