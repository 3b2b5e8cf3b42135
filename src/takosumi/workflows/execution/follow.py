"""Following a job folder while its supervisor works."""

import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from takosumi.base.errors import Failure
from takosumi.base.ids import now
from takosumi.ledger.runs import logs
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner.masking import Masker
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.supervisor.folder import BackendAddress, Exit, Job, JobFolder, Step
from takosumi.runner.supervisor.quota import Quota
from takosumi.runner.tofu import events
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine, Phase
from takosumi.workflows.run_lifecycle import CancelWatch
from takosumi.workflows.services import Services

_TICKS = 0.002, 0.05  # between these, a hundredth of the time so far
_LOG_EVERY = 0.2
_SLICE = 50
_KEPT_OUTPUT = 1024 * 1024
_heavy_log = threading.Lock()
# The raw log is larger than ours, and it only has to spare the disk.
_RAW_LOG_FACTOR = 16


def describe(
    s: Services,
    run: RunRow,
    box: Sandbox,
    work: Path,
    steps: list[Step],
    *,
    backend: BackendAddress | None = None,
    writes_state: bool = False,
) -> Job:
    profile, job = box.profile, s.job_folder(run.id).path
    memory = (
        profile.memory_limit or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
    )
    return Job(
        steps,
        writes_state,
        time_limit=profile.time_limit_seconds,
        stop_grace=profile.stop_grace_seconds if writes_state else 10,
        output_limit=max(s.settings.limits.log_size * _RAW_LOG_FACTOR, 1 << 28),
        backend=backend,
        network=box.network,
        quota=Quota(
            int(memory), profile.process_limit, s.settings.disk_reserve, str(job), str(work)
        ),
    )


class LogSecrets:
    """What a log is masked with. An apply learns more as it goes."""

    def __init__(self, masker: Masker) -> None:
        self.masker = masker

    def note(self, event: events.Event) -> None:
        pass

    def catch_up(self) -> bool:
        """False while there is a secret that it cannot know yet."""
        return True


class _LogCopier:
    """Carries on where an earlier worker stopped."""

    def __init__(self, s: Services, run: RunRow, folder: JobFolder, secrets: LogSecrets) -> None:
        self._s, self._run, self._folder, self._secrets = s, run, folder, secrets
        self._phase: Phase = "apply" if run.applied_by else "plan"
        with s.database.read() as db:
            last = logs.last_chunk(db, run.id)
        resumes = last is not None and last.phase == self._phase
        self._offset = last.events_offset if last and resumes else 0
        self._full, self._last = False, ""
        # Programs' output that waits until the secrets that it may hold are known.
        self._held = folder.path / "held.jsonl"

    def _convert(self, found: list[bytes], *, hold: bool) -> list[LogLine]:
        parsed = list(map(events.parse, found))
        for event in parsed:
            self._secrets.note(event)
        free = [raw for raw, event in zip(found, parsed, strict=True) if events.is_free_text(event)]
        if free and hold and (self._held.exists() or not self._secrets.catch_up()):
            with self._held.open("ab") as file:
                file.writelines(free)
            parsed = [event for event in parsed if not events.is_free_text(event)]
        made = (events.log_line(event, self._phase, self._secrets.masker) for event in parsed)
        return list(filter(None, made))

    def _convert_gently(self, found: list[bytes]) -> list[LogLine]:
        """Requests share the interpreter, so all heavy logs together get a quarter of its time."""
        lines = self._convert(found[:_SLICE], hold=True)
        for start in range(_SLICE, len(found), _SLICE):
            with _heavy_log:
                began = time.thread_time()
                lines += self._convert(found[start : start + _SLICE], hold=True)
                time.sleep(3 * (time.thread_time() - began))
        return lines

    def _store(self, lines: list[LogLine], offset: int) -> None:
        if lines and not self._full:
            texts = [self._last, *(line.message for line in lines)]
            for line, text in zip(lines, self._secrets.masker.across_lines(texts)[1:], strict=True):
                line.message = self._last = text
            with self._s.database.write() as db:
                last, limit = logs.last_chunk(db, self._run.id), self._s.settings.limits.log_size
                if full := bool(last and last.end_byte > limit):
                    note = f"The log has passed {limit.human_readable()}. The rest is not kept."
                    lines = [LogLine(at=now(), phase=self._phase, level="warning", message=note)]
                logs.append(db, self._s.vault, self._run, lines, offset)
            self._full = full

    def release(self, *, ended: bool = False) -> None:
        if self._held.exists() and (self._secrets.catch_up() or ended):
            found, offset = events.read_new(self._held, 0)
            while found and not self._full:
                self._store(self._convert(found, hold=False), self._offset)
                found, offset = events.read_new(self._held, offset)
            self._held.unlink()

    def copy(self, *, gently: bool = False) -> bool:
        """False if there was nothing new."""
        self.release()
        found, offset = events.read_new(self._folder.events_file, self._offset)
        if self._full or offset == self._offset:
            return False
        lines = self._convert_gently(found) if gently else self._convert(found, hold=True)
        self._store(lines, offset)
        self._offset = offset
        return True


def mask_again(s: Services, run: RunRow, masker: Masker) -> None:
    """The stored log, with secrets that were not known when it was written."""
    with s.database.read() as db:
        ends = logs.chunk_ends(db, run.id)
    for end in ends:
        with s.database.read() as db:
            lines = logs.read_chunk(db, s.vault, run.id, end)
        texts = masker.across_lines([masker.text(line["message"]) for line in lines])
        masked = [line | {"message": text} for line, text in zip(lines, texts, strict=True)]
        if masked != lines:
            with s.database.write() as db:
                logs.replace_chunk(db, s.vault, run.id, end, masked)


def follow(
    s: Services,
    run: RunRow,
    folder: JobFolder,
    secrets: LogSecrets,
    meanwhile: Callable[[], None] = lambda: None,
) -> Exit | None:
    """Returns once the sandbox is gone. None if the supervisor died without a word."""
    log, cancelled = _LogCopier(s, run, folder, secrets), CancelWatch(s, run.id)
    began = time.monotonic()
    next_copy = began + _LOG_EVERY
    while folder.supervised and not folder.exit_file.exists():
        if cancelled():
            folder.request_stop("cancelled")
        elif s.interrupting.is_set():
            folder.request_stop("shutdown")
        if time.monotonic() >= next_copy:
            log.copy(gently=True)
            meanwhile()
            next_copy = time.monotonic() + _LOG_EVERY
        time.sleep(median([*_TICKS, (time.monotonic() - began) / 100]))
    job = folder.job()
    folder.end_sandbox(job.stop_grace if job else 0)
    while log.copy():
        pass
    log.release(ended=True)
    return folder.exit()


def await_command(
    s: Services, run: RunRow, folder: JobFolder, meanwhile: Callable[[], None] = lambda: None
) -> Exit | None:
    """For a build or an action, whose output is read at its end."""
    cancelled = CancelWatch(s, run.id)
    while folder.supervised and not folder.exit_file.exists():
        if cancelled() or s.interrupting.is_set():
            folder.request_stop("cancelled" if cancelled() else "shutdown")
        meanwhile()
        time.sleep(0.02)
    folder.end_sandbox(grace=0)
    return folder.exit()


def last_output(folder: JobFolder, masker: Masker) -> list[str]:
    if not folder.events_file.exists():
        return []
    with folder.events_file.open("rb") as file:
        # Whole lines only: half of one may be half a secret.
        if file.seek(max(folder.log_size - _KEPT_OUTPUT, 0)):
            file.readline()
        return masker.text(file.read().decode(errors="replace")).splitlines()


def diagnostics(folder: JobFolder, module_path: str) -> list[Diagnostic]:
    found = events.read_all(folder.events_file, "diagnostic")
    return list(filter(None, (events.diagnostic(event, module_path) for event in found)))


# What OpenTofu says of each step that a stop cut short.
_ECHO_OF_A_STOP = re.compile(
    r"execution halted|(context|request|operation)( was)? cancell?ed"
    r"|signal: (killed|interrupt|terminated)",
    re.IGNORECASE,
)


def failure(result: Exit, found: list[Diagnostic]) -> Failure:
    """Why OpenTofu did not succeed, with our own reason first if we stopped it."""
    reasons = {
        "time_limit": "The Run reached its runner profile's time limit and was stopped.",
        "log_limit": "The Run wrote too much output and was stopped.",
        "memory_limit": "The Run used more than its runner profile's memory_limit and was stopped.",
        "process_limit": "The Run started more processes than its runner profile's process_limit "
        "and was stopped.",
        "disk_limit": "The Run was filling the worker's disk and was stopped.",
        "no_network": "The worker could not set up the Run's network. See the log.",
        "shutdown": "The Run was stopped because its worker was shut down. Plan again.",
        "cancelled": "The Run was cancelled.",
    }
    if result.stopped:
        own = [item for item in found if not _ECHO_OF_A_STOP.search(str(item))]
        return Failure([Diagnostic(code=result.stopped, message=reasons[result.stopped]), *own])
    if all(item.severity != "error" for item in found):
        found = [Diagnostic(message=f"OpenTofu exited with {result.code}. See the log."), *found]
    return Failure(found)
