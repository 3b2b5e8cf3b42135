"""What an apply came to, from whatever is left of it."""

import posixpath
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from takosumi.base.errors import Failure
from takosumi.ledger import runs, state
from takosumi.ledger.capsules import configs
from takosumi.ledger.state import outputs
from takosumi.ledger.state.outputs import OutputValues
from takosumi.ledger.state.secrets import Remembered
from takosumi.ledger.tables.runs import PlanRow, RunRow, Stage
from takosumi.ledger.tables.state import StateVersionRow
from takosumi.runner import archive
from takosumi.runner.masking import Masker, marked
from takosumi.runner.supervisor.folder import Exit, JobFolder
from takosumi.runner.supervisor.process import ERRORED_STATE
from takosumi.runner.tofu import events, kept_files, unsettled
from takosumi.runner.tofu.state import OutputValue, State, read_state
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic, Wire
from takosumi.schemas.runs import UnsettledResource
from takosumi.schemas.state import WithheldReason
from takosumi.secrecy import net
from takosumi.secrecy.net import Secret
from takosumi.workflows.execution import follow
from takosumi.workflows.execution.secrets import KnownSecrets, to_remember
from takosumi.workflows.services import Services

# Both are kept in the folder, because a Connection may be revoked before the result is read.
FACTS_FILE, SECRETS_FILE = "facts.json", "secrets.json"
_LARGEST_STATE = 2**31
# Module code can write the state too. No fault in it may keep the Run from ending.
_MALFORMED = (ValueError, RecursionError)
_DISK_FILLED = "The worker's disk was full during the apply. Make room there and plan again."


class Facts(Wire):
    module_name: str
    module_path: str
    baseline: kept_files.Baseline | None = None  # format 1 has none
    secrets: list[Any] | None = None  # a folder of format 1 has these, and no SECRETS_FILE


@dataclass
class Outcome:
    document: bytes | None = None  # the newest state that OpenTofu produced
    state: State = field(default_factory=State)
    marked: list[Secret] = field(default_factory=list)  # in that state
    failure: Failure | None = None
    warnings: list[Diagnostic] = field(default_factory=list)
    unsettled: list[UnsettledResource] | None = None  # set if there is no final state
    unreadable: bytes | None = None  # a newer state that we cannot make sense of
    outputs: OutputValues | None = None  # set if OpenTofu succeeded and they are as required
    secret_keys: list[str] = field(default_factory=list)  # of the state's `for_each` keys
    masker: Masker | None = None  # with all that the Run and its state know
    remembered: Remembered | None = None
    collected: bool = True  # False if OpenTofu may still be running
    checkpoint_ref: str | None = None  # what it was read from, if not from the job folder
    progress: list[events.Event] | None = None  # set if the event log is whole
    files_ref: str | Literal[False] | None = False  # False if they are as they were

    @property
    def values(self) -> dict[str, Any]:
        return {name: output.value for name, output in (self.state.outputs or {}).items()}


def _facts(folder: JobFolder) -> Facts:
    path = folder.path / FACTS_FILE
    if not path.exists():
        return Facts(module_name=".", module_path=".")
    return Facts.model_validate(codec.loads(path.read_bytes()))


def masker_of(folder: JobFolder) -> Masker:
    if (path := folder.path / SECRETS_FILE).exists():
        return KnownSecrets.model_validate(codec.loads(path.read_bytes())).masker()
    given = _facts(folder).secrets or []
    found = [it for one in given for it in net.of_variable("", one, marked=True)]
    with suppress(FileNotFoundError, ValueError):
        found += marked.in_state(read_state(folder.base_state_file.read_bytes()))
    return Masker(found)


def planned_steps(s: Services, run: RunRow) -> list[unsettled.PlannedStep]:
    with s.database.read() as db:
        plan = db.get(PlanRow, run.id)
    return list(map(unsettled.PlannedStep.model_validate, s.blobs.read_json(plan.steps_ref)))


def _first_readable(documents: Iterable[bytes | None]) -> Outcome:
    unreadable = None
    for document in filter(None, documents):
        try:
            parsed = read_state(document)
            # Its attributes are decoded only now.
            return Outcome(document, parsed, marked.in_state(parsed), unreadable=unreadable)
        except _MALFORMED:
            unreadable = unreadable or document
    return Outcome(unreadable=unreadable)


def _checkpoint(s: Services, run: RunRow) -> bytes | None:
    return s.blobs.read(run.checkpoint_ref) if run.checkpoint_ref else None


def _errored_state(folder: JobFolder) -> bytes | None:
    """What OpenTofu leaves when it cannot save. None if that was cut short too."""
    name = f"{_facts(folder).module_name}/{ERRORED_STATE}"
    try:
        document = archive.collect(folder.work, name, _LARGEST_STATE)
        fields = codec.loads(document or b"")
        if isinstance(fields, dict) and not fields.get("lineage"):
            # A first state gets its lineage from its first save.
            return codec.dumps(fields | {"lineage": str(uuid.uuid4())})
    except (Failure, *_MALFORMED):
        return None
    return document


def _states(s: Services, run: RunRow, folder: JobFolder) -> Iterator[bytes | None]:
    """The newest first."""
    yield _errored_state(folder)
    yield archive.collect(folder.path, folder.state_file.name, _LARGEST_STATE)
    yield _checkpoint(s, run)


def find_unsettled(
    s: Services, run: RunRow, found: Outcome, progress: Iterable[events.Event] | None
) -> None:
    with s.database.read() as db:
        plan = db.get(PlanRow, run.id)
        base = db.find(StateVersionRow, run.base_state_version_id)
    steps = planned_steps(s, run)
    # The folder, which knows the Run's secrets, may be lost.
    planned = [key for step in steps for key in step.secret_keys]
    found.secret_keys = sorted({*found.secret_keys, *planned, *state.secret_keys(s.vault, base)})
    plan_file, checkpoint = s.blobs.read(plan.plan_ref), found.state if found.document else None
    try:
        before = unsettled.prior_state(plan_file)
        found.unsettled = unsettled.unsettled_resources(steps, before, checkpoint, progress)
    except Exception:  # nothing here reads storage, so trying again would fail again
        shown = Masker.of_texts(planned).address
        found.unsettled = [
            UnsettledResource(address=shown(step.address), action=step.action, outcome="unknown")
            for step in steps
        ]


def _progress(folder: JobFolder) -> list[events.Event] | None:
    found = events.read_all(folder.events_file, *unsettled.PROGRESS_EVENTS)
    return list(found) if folder.log_whole else None


def _interrupted(cause: str, run: RunRow) -> Diagnostic:
    return Diagnostic(
        code="interrupted",
        message=cause,
        detail="The newest state that it saved is kept. Check the unsettled resources, import or "
        f"delete those that exist, then run `takosumi acknowledge {run.id}`.",
    )


def _ended_in_order(folder: JobFolder, result: Exit, found: list[Diagnostic]) -> bool:
    """Whether OpenTofu saw every call to a provider end, and so had a final state to give."""
    if result.code not in (0, 1) or any(item.message == "Plugin did not respond" for item in found):
        return False
    return not (result.log_whole and unsettled.open_calls(folder.events_file))


def _why_secret(output: OutputValue, masker: Masker) -> WithheldReason | None:
    """An Output can hold a secret without being marked: `terraform_data` drops the mark."""
    if output.sensitive:
        return WithheldReason(cause="sensitive")
    found = list(masker.found_in(output.value))
    if secret := next(filter(None, found), None):
        return WithheldReason(cause=secret.origin, name=secret.name or None)
    return WithheldReason(cause="credential") if found else None


def _with_outputs(s: Services, run: RunRow, found: Outcome, masker: Masker) -> Outcome:
    with s.database.read() as db:
        settings = configs.settings_of(db, run)
    root, options = found.state.outputs or {}, runs.plan_options(run)
    secret = {name: why for name, item in root.items() if (why := _why_secret(item, masker))}
    allowlist = settings.output_allowlist
    if options.mode == "destroy" or options.target:  # Outputs are missing on purpose
        allowlist = {name: item for name, item in allowlist.items() if item.output in root}
    try:
        found.outputs = outputs.select(found.values, secret, allowlist)
    except Failure as failure:
        found.failure = failure
    return found


def of_folder(s: Services, run_id: str, folder: JobFolder, masker: Masker) -> Outcome:
    """Only after the sandbox has ended."""
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
        base = db.find(StateVersionRow, run.base_state_version_id)
    if folder.job() and not folder.started:
        if run.cancel_requested_at:
            return Outcome(failure=Failure.of("cancelled", "The Run was cancelled."))
        return Outcome(failure=Failure.of("apply_failed", "OpenTofu did not start. Plan again."))
    found, result, facts = _first_readable(_states(s, run, folder)), folder.exit(), _facts(folder)
    if result and result.code == 0 and not (found.document or found.unreadable) and base:
        # Nothing changed, so nothing was saved.
        found = _first_readable([state.document(s.blobs, base)])
    found.masker = masker = masker.plus(found.marked)
    if run.stage != Stage.APPLYING:
        found.progress = _progress(folder)
    if found.document:
        found.remembered = to_remember(masker, found.document, found.marked)
    found.secret_keys = masker.secret_keys(r.address(i) for r, i in found.state.managed())
    said = list(map(masker.diagnostic, follow.diagnostics(folder, facts.module_path)))
    if found.unreadable:
        found.failure = Failure([_interrupted("OpenTofu's last state cannot be read.", run), *said])
        find_unsettled(s, run, found, _progress(folder))
        return found
    if result and result.code == 0:
        found.warnings = said
        return _with_outputs(s, run, found, masker)
    if result and not result.log_whole:
        said.insert(0, Diagnostic(message=_DISK_FILLED))
    progress = _progress(folder)
    stopped_before_any = result and result.stopped and progress == []
    if result and (stopped_before_any or _ended_in_order(folder, result, said)):
        found.failure = follow.failure(result, said)
        return found
    causes = follow.failure(result, said).diagnostics if result else said
    cause = _interrupted("OpenTofu ended before it had saved a final state.", run)
    found.failure = Failure([cause, *causes])
    find_unsettled(s, run, found, progress)
    return found


def keep_files(s: Services, folder: JobFolder, found: Outcome) -> None:
    """Nothing that goes wrong with them may keep the state from its commit."""
    baseline, target = _facts(folder).baseline, folder.path / "kept.tar"
    if baseline is None or found.document is None:
        return
    # They are written twice, to the job folder and to storage, and the state comes first.
    spare = max(shutil.disk_usage(folder.path).free - s.settings.disk_reserve // 2, 0) // 3
    limit = s.settings.limits.kept_files_size
    try:
        packed = kept_files.pack(
            folder.work, baseline, target, s.settings.limits, min(limit, spare)
        )
        if not packed.is_unchanged:
            found.files_ref = s.blobs.put("states", target) if packed.names else None
        lost = packed.left_out + _local_files_lost(found, baseline, packed.names)
    except (OSError, Failure):
        lost = ["any that it wrote"]
    target.unlink(missing_ok=True)
    if lost:
        rule = f"{limit.human_readable()} and {kept_files.MOST_FILES:,} files"
        found.warnings.append(
            Diagnostic(
                severity="warning",
                message=f"These files of the apply are not kept: {', '.join(lost[:10])}.",
                detail=f"Later Runs lack them. Only the checkout is kept, up to {rule}, "
                "and while the worker's disk has room.",
            )
        )


def _local_files_lost(found: Outcome, baseline: kept_files.Baseline, kept: list[str]) -> list[str]:
    """Each later plan would make these anew. A path of the worker's own may well last."""
    lost = []
    for resource, instance in found.state.managed():
        if resource.type in ("local_file", "local_sensitive_file"):
            name = str((codec.loads(bytes(instance.attributes)) or {}).get("filename"))
            place = posixpath.normpath(posixpath.join(baseline.module, name))
            is_gone = name.startswith(("/tmp/", "/var/tmp/")) and not Path(name).exists()
            if is_gone or (not name.startswith("/") and place not in kept):
                lost.append(resource.address(instance))
    return list(map(found.masker.address, lost)) if found.masker else []


def of_lost_node(s: Services, run: RunRow) -> Outcome:
    found = _first_readable([_checkpoint(s, run)])
    cause = f"Node {run.node_id} stopped answering. OpenTofu may still be running there."
    found.failure = Failure([_interrupted(cause, run)])
    found.collected, found.checkpoint_ref = False, run.checkpoint_ref
    find_unsettled(s, run, found, None)
    return found
