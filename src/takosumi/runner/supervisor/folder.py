"""A job folder: all that the worker and the supervisor share.

A supervisor may be older than the worker that follows it, so a change here needs a new LAYOUT.
"""

import fcntl
import json
import os
import signal
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, cast

from takosumi.base import files
from takosumi.runner.supervisor import process
from takosumi.runner.supervisor.launcher import Launcher
from takosumi.runner.supervisor.network import Network
from takosumi.runner.supervisor.process import Command
from takosumi.runner.supervisor.quota import Excess, Quota
from takosumi.runner.supervisor.tokens import TokenFolder

LAYOUT = 2
StopReason = Literal["cancelled", "time_limit", "log_limit", "shutdown", "no_network"] | Excess

_launcher = Launcher()


@dataclass(frozen=True)
class Step:
    command: Command
    output: str | None = None  # a file in the folder for stdout, instead of the event log
    # For a program that may open /dev/stderr anew, which would empty a file and not a pipe.
    through_pipe: bool = False
    # A file that may appear, with an environment to try first. It only saves time.
    shortcut: str | None = None


@dataclass(frozen=True)
class BackendAddress:
    port: int
    password: str


@dataclass(frozen=True)
class Job:
    steps: list[Step]
    writes_state: bool
    time_limit: int
    stop_grace: int
    output_limit: int
    backend: BackendAddress | None = None
    network: Network | None = None  # without one, the worker's
    quota: Quota | None = None
    layout: int = LAYOUT


@dataclass(frozen=True)
class Exit:
    code: int  # negative or above 128 after a signal
    stopped: StopReason | None
    log_whole: bool


def boot_id() -> str:
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else ""


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / "work"  # all that the sandbox sees, besides the live tokens
        self.tokens = TokenFolder(path / "tokens")
        self.job_file = path / "job.json"
        self.lock_file = path / "supervisor.lock"
        self.pid_file = path / "supervisor.pid"  # for people: liveness is the lock
        self.started_file = path / "started"
        self.stop_file = path / "stop"
        self.process_file = path / "process.json"
        self.group_file = path / "group.json"  # bubblewrap's group, until the sandbox has its own
        self.events_file = path / "events.jsonl"
        self.base_state_file = path / "base.tfstate"
        self.state_file = path / "latest.tfstate"
        self.exit_file = path / "exit.json"
        self.resolver_file = path / "resolv.conf"
        self._ahead_file, self._ahead = path / "ahead.lock", ExitStack()

    def part(
        self, kind: Literal["actions", "builds", "checks", "previews"], number: int
    ) -> "JobFolder":
        """For a command of the Run that has a supervisor of its own."""
        return JobFolder(self.path / kind / str(number))

    def create(self) -> None:
        """An empty folder, in place of what an earlier attempt left."""
        self.remove()
        self.path.mkdir(mode=0o700, parents=True)
        self.work.mkdir()
        files.sync(self.path.parent)

    def remove(self) -> None:
        # The job goes first, so that a folder that is half removed cannot be started.
        self.job_file.unlink(missing_ok=True)
        files.remove(self.path)

    def describe(self, job: Job) -> None:
        files.write_durably(self.job_file, json.dumps(asdict(job)).encode())

    def job(self) -> Job | None:
        """None unless the folder is completely prepared."""
        if not self.job_file.exists():
            return None
        fields = json.loads(self.job_file.read_bytes())
        steps = [Step(**s | {"command": Command(**s["command"])}) for s in fields.pop("steps")]
        parts = {"backend": BackendAddress, "network": Network, "quota": Quota}
        made = {name: kind(**fields[name]) for name, kind in parts.items() if fields.get(name)}
        return Job(steps, **fields | made)

    def start_ahead(self, job: Job) -> None:
        """For a job without steps yet, so that its network is set up while they are prepared.

        The supervisor then waits for `start`, for `abort`, or for this process to end.
        """
        fcntl.flock(self._ahead.enter_context(self._ahead_file.open("ab")), fcntl.LOCK_EX)
        self.describe(job)
        self._launch()

    def job_once_prepared(self) -> Job | None:
        with self._ahead_file.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        os.utime(self.started_file)  # the quota counts what the Run writes from now on
        return self.job()

    def start(self) -> None:
        """Calling it twice is harmless: the supervisor runs a folder once."""
        self._ahead.close()
        self._launch()

    def _launch(self) -> None:
        with self.lock_file.open("ab") as lock:
            while True:
                if self.started:
                    return
                # Held by a supervisor that is starting, or for a moment by someone who looks.
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            # The supervisor inherits the lock, so it never looks dead while it starts.
            _launcher.launch(self.path, lock.fileno())

    @property
    def started(self) -> bool:
        return self.started_file.exists()

    @property
    def supervised(self) -> bool:
        return files.is_locked(self.lock_file)

    @property
    def sandbox_alive(self) -> bool:
        """OpenTofu holds a lock on the event log through its own stderr.

        Module code can drop that lock, so bubblewrap holds another. It can also take the log's
        permissions away, so they are put back.
        """
        if self.events_file.exists() and not os.access(self.events_file, os.R_OK):
            self.events_file.chmod(0o600)
        with suppress(PermissionError):
            locks = self.events_file, process.status_file(self.process_file)
            return any(map(files.is_locked, locks))
        return True

    @property
    def has_only_leftovers(self) -> bool:
        """The command has ended, and what it left in the background keeps the sandbox alive."""
        status = process.status_file(self.process_file)
        has_ended = status.exists() and not files.is_locked(status)
        return has_ended and process.command_pid(self.process_file) is None

    @property
    def log_size(self) -> int:
        with suppress(OSError):
            return self.events_file.stat().st_size
        return 0

    @property
    def called_provider(self) -> bool:
        """OpenTofu logs each call on a resource before it makes it."""
        with suppress(PermissionError), self.events_file.open("rb") as events:
            return any(b'"hook":' in line for line in events)
        return True

    def request_stop(self, reason: StopReason) -> None:
        """The first reason stands. A link appears whole, and needs no room on a full disk."""
        with suppress(FileExistsError, FileNotFoundError):
            self.stop_file.symlink_to(reason)

    @property
    def stop_requested(self) -> StopReason | None:
        if not self.stop_file.is_symlink():
            return None
        return cast(StopReason, str(self.stop_file.readlink()))

    def end_sandbox(self, grace: float) -> None:
        """For a sandbox that lost its supervisor. SIGINT lets OpenTofu leave errored.tfstate."""
        deadline, interrupted = time.monotonic() + grace, False
        while self.sandbox_alive:
            idle = not interrupted and self.log_whole and not self.called_provider
            if idle or self.has_only_leftovers or time.monotonic() >= deadline:
                if not process.send(self.process_file, signal.SIGKILL):
                    process.send(self.group_file, signal.SIGKILL)
            elif not interrupted:
                interrupted = process.send(self.process_file, signal.SIGINT)
            time.sleep(0.05)

    def abort(self) -> None:
        """End at once whatever still runs. Only for a job that writes no state."""
        self._ahead.close()
        for kind in ("builds", "checks", "previews"):
            for part in self.path.glob(f"{kind}/[0-9]*"):
                JobFolder(part).abort()
        while self.supervised and not self.exit_file.exists():
            self.request_stop("cancelled")
            self.end_sandbox(grace=0)
            time.sleep(0.05)
        self.end_sandbox(grace=0)

    def exit(self) -> Exit | None:
        return Exit(**json.loads(self.exit_file.read_bytes())) if self.exit_file.exists() else None

    def distrust_log(self) -> None:
        """Lines may be lost from now on. Emptying a file needs no room on the disk."""
        began = self.started_file.stat()
        os.truncate(self.started_file, 0)
        # The quota counts what the Run has written since this time.
        os.utime(self.started_file, ns=(began.st_atime_ns, began.st_mtime_ns))

    @property
    def log_whole(self) -> bool:
        """The log is not synced, so it survives a crash of a process but not of the machine."""
        if result := self.exit():
            return result.log_whole
        return self.started and self.started_file.read_text() == boot_id() != ""
