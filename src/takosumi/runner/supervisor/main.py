"""Runs a job's steps, stops them when it must, and records how they ended."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn

from takosumi.base import files
from takosumi.runner.supervisor import process
from takosumi.runner.supervisor.backend import Backend
from takosumi.runner.supervisor.folder import Exit, Job, JobFolder, Step, StopReason, boot_id

_TICK = 0.05
_NEARLY_FULL = 1024 * 1024
_NOISY = 1024 * 1024


class Supervisor:
    def __init__(self, folder: JobFolder, job: Job) -> None:
        self.folder, self.job = folder, job
        self.backend = Backend(folder, job.writes_state)
        self.deadline = time.monotonic() + job.time_limit
        self.stopped: StopReason | None = None
        self.disk_filled = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        code = 0
        for step in self.job.steps:
            self._check()
            code = 1 if self.stopped else self._run(step)
            if code:
                break
        whole = not (self.disk_filled or self.backend.write_failed)
        # Leaving now could lose the only copy of the state, so wait for room on the disk.
        while self.folder.path.exists() and not self._record(Exit(code, self.stopped, whole)):
            time.sleep(1)

    def _on_signal(self, *_: object) -> None:
        self.stopped = self.stopped or "shutdown"

    def _run(self, step: Step) -> int:
        command = replace(step.command, env=step.command.env | self.backend.env)
        output = self.folder.path / step.output if step.output else self.folder.events_file
        try:
            with self.folder.events_file.open("ab") as events, output.open("ab") as stdout:
                fcntl.flock(events, fcntl.LOCK_SH)
                child = process.spawn(command, stdout, events, self.folder.process_file)
        except OSError:
            return 1
        with suppress(OSError):
            self.folder.group_file.write_text(json.dumps({"child-pid": child.pid}))
        return self._wait(child)

    def _wait(self, child: subprocess.Popen[bytes]) -> int:
        waiter = threading.Thread(target=process.wait, args=(child,))
        waiter.start()
        kill_at: float | None = None
        noisy_at = _NOISY
        # Not the child alone: if bubblewrap is killed, OpenTofu carries on inside.
        while waiter.is_alive() or self.folder.sandbox_alive:
            self._check()
            if (size := self.folder.log_size) > noisy_at:
                process.lower_priority(
                    self.folder.process_file
                )  # or requests would wait for its log
                noisy_at = size + _NOISY
            if self.stopped and kill_at is None:
                kill_at = time.monotonic() + self._interrupt()
            due = kill_at is not None and time.monotonic() >= kill_at
            if due and not process.send(self.folder.process_file, signal.SIGKILL):
                child.kill()
            waiter.join(_TICK) if waiter.is_alive() else time.sleep(_TICK / 10)
        return child.returncode

    def _interrupt(self) -> int:
        """The seconds that OpenTofu has left.

        While it starts up it can miss a SIGINT and go on to apply, but it has nothing to save yet.
        """
        if not (self.disk_filled or self.folder.called_provider):
            return 0
        process.send(self.folder.process_file, signal.SIGINT)
        return self.job.stop_grace

    def _check(self) -> None:
        folder = self.folder
        folder.tokens.release()
        if not self.disk_filled and shutil.disk_usage(folder.path).free < _NEARLY_FULL:
            self.disk_filled = True
            folder.distrust_log()
        if self.stopped:
            return
        if reason := folder.stop_requested:
            self.stopped = reason
        elif time.monotonic() >= self.deadline:
            self.stopped = "time_limit"
        elif any(p.stat().st_size > self.job.output_limit for p in folder.path.glob("*.jsonl")):
            self.stopped = "log_limit"

    def _record(self, result: Exit) -> bool:
        try:
            if not self.backend.save():
                return False
            if self.job.writes_state and self.folder.events_file.exists():
                files.sync(self.folder.events_file)
            files.write_durably(self.folder.exit_file, json.dumps(asdict(result)).encode())
        except OSError:
            return False
        return True


def _supervise(folder: JobFolder) -> None:
    job = folder.job()
    if job is None or folder.started:
        return
    folder.pid_file.write_text(str(os.getpid()))
    files.write_durably(folder.started_file, boot_id().encode())
    Supervisor(folder, job).run()


def _detach(path: bytes, lock: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the worker must notice the launcher's end
        os.dup2(lock, 2)
        os.setsid()
        if os.fork() == 0:  # nobody's child, so nothing that ends the worker ends this
            _supervise(JobFolder(Path(os.fsdecode(path))))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def serve() -> None:
    """The launcher's own side. It ends with its worker."""
    worker = socket.socket(fileno=0)
    while (request := socket.recv_fds(worker, 8192, 1))[0]:
        path, (lock,), _, _ = request
        if os.fork() == 0:
            _detach(path, lock)
        os.close(lock)
        os.wait()
        worker.send(b".")
