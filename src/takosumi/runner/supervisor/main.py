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
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, NoReturn

from takosumi.base import files
from takosumi.runner.supervisor import backend, process
from takosumi.runner.supervisor.backend import Backend
from takosumi.runner.supervisor.folder import Exit, Job, JobFolder, Step, StopReason, boot_id
from takosumi.runner.supervisor.network import OwnNetwork
from takosumi.runner.supervisor.quota import Meter

_TICK = 0.05
_NEARLY_FULL = 1024 * 1024
_NOISY = 1024 * 1024


class Supervisor:
    def __init__(self, folder: JobFolder, job: Job) -> None:
        self.folder = folder
        self.backend: Backend | None = None
        self.network: OwnNetwork | None = None
        self.stopped: StopReason | None = None
        self.disk_filled = False
        self._take(job)

    def _take(self, job: Job) -> None:
        self.job, self.deadline = job, time.monotonic() + job.time_limit
        self.meter = job.quota and Meter(job.quota, self.folder.process_file)

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._prepare()
        if not self.job.steps:
            self._take(self.folder.job_once_prepared() or self.job)
        code = 0 if self.job.steps else 1
        for step in self.job.steps:
            self._check()
            code = 1 if self.stopped else self._run_quickest(step)
            if code:
                break
        self._free_room(code)
        whole = not (self.disk_filled or (self.backend and self.backend.write_failed))
        # Leaving now could lose the only copy of the state, so wait for room on the disk.
        while self.folder.path.exists() and not self._record(Exit(code, self.stopped, whole)):
            time.sleep(1)

    def _on_signal(self, *_: object) -> None:
        self.stopped = self.stopped or "shutdown"

    def _prepare(self) -> None:
        job = self.job
        try:
            if job.network:
                self.network = OwnNetwork(job.network, self.folder.resolver_file)
            if job.backend:  # inside that network, where no other Run can reach it
                self.backend = Backend(self.folder, job.writes_state, job.backend)
            if self.network:
                self.network.connect()
        except OSError as error:
            self._say(str(error))
            self.stopped = "no_network"

    def _say(self, line: str) -> None:
        with suppress(OSError), self.folder.events_file.open("a") as events:
            events.write(f"{line}\n")

    def _run_quickest(self, step: Step) -> int:
        if step.shortcut and (path := Path(step.shortcut)).exists():
            env = step.command.env | json.loads(path.read_bytes())
            code = self._run(replace(step, command=replace(step.command, env=env)))
            if code == 0 or self.stopped:
                return code
            if step.output:
                (self.folder.path / step.output).unlink(missing_ok=True)
        return self._run(step)

    def _run(self, step: Step) -> int:
        folder, network, command = self.folder, self.network, step.command
        if network and network.resolver_file:
            cover = ["--ro-bind", str(network.resolver_file), "/etc/resolv.conf"]
            command = replace(command, bubblewrap=[*command.bubblewrap, *cover])
        try:
            with ExitStack() as opened:
                events = opened.enter_context(folder.events_file.open("ab"))
                fcntl.flock(events, fcntl.LOCK_SH)
                log = opened.enter_context(_pipe_into(events)) if step.through_pipe else events
                out = (
                    opened.enter_context((folder.path / step.output).open("ab"))
                    if step.output
                    else log
                )
                child = process.spawn(
                    command,
                    out,
                    log,
                    folder.process_file,
                    limits=self.meter.hard_limits() if self.meter else None,
                    holding=network.holder if network else None,
                )
        except OSError as error:
            self._say(f"Cannot run {command.argv[0]}: {error.strerror}.")
            return 1
        with suppress(OSError):
            folder.group_file.write_text(json.dumps({"child-pid": child.pid}))
        return self._wait(child)

    def _wait(self, child: subprocess.Popen[bytes]) -> int:
        folder, waiter = self.folder, threading.Thread(target=process.wait, args=(child,))
        waiter.start()
        kill_at: float | None = None
        noisy_at = _NOISY
        # Not the child alone: if bubblewrap is killed, OpenTofu carries on inside.
        while waiter.is_alive() or folder.sandbox_alive:
            self._check()
            if self.meter and (excess := self.meter.look()):
                self.stopped = self.stopped or excess
            if (size := folder.log_size) > noisy_at:
                process.lower_priority(folder.process_file)  # or requests would wait for its log
                noisy_at = size + _NOISY
            if self.stopped and kill_at is None:
                kill_at = time.monotonic() + self._interrupt()
            is_due = kill_at is not None and time.monotonic() >= kill_at
            is_over = not waiter.is_alive() and folder.has_only_leftovers
            if (is_due or is_over) and not process.send(folder.process_file, signal.SIGKILL):
                child.kill()
            waiter.join(_TICK) if waiter.is_alive() else time.sleep(_TICK / 50)
        return child.returncode

    def _free_room(self, code: int) -> None:
        """Before the state is stored. A plan's scratch files stay, since its apply gets them."""
        if code and self.meter and not self.meter.has_room:
            self.folder.process_file.unlink(missing_ok=True)  # that pid may be another's by now
            self.stopped = self.stopped or self.meter.look(now=True)
        if self.stopped == "disk_limit" and self.meter:
            self.meter.free_large_files()
            self._notice_full_disk()
        if code or self.job.writes_state:
            for name in {name for step in self.job.steps for name in step.command.folders}:
                with suppress(OSError):
                    files.remove(Path(name))

    def _interrupt(self) -> int:
        """The seconds that OpenTofu has left.

        While it starts up it can miss a SIGINT and go on to apply, but it has nothing to save yet.
        """
        if not (self.disk_filled or self.folder.called_provider):
            return 0
        process.send(self.folder.process_file, signal.SIGINT)
        return self.job.stop_grace

    def _notice_full_disk(self) -> None:
        if self.disk_filled:
            return
        free = shutil.disk_usage(self.folder.path).free
        if min(free, self.meter.least_free if self.meter else free) < _NEARLY_FULL:
            self.disk_filled = True
            self.folder.distrust_log()

    def _check(self) -> None:
        folder = self.folder
        folder.tokens.release()
        self._notice_full_disk()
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
            if self.backend and not self.backend.save():
                return False
            if self.job.writes_state and self.folder.events_file.exists():
                files.sync(self.folder.events_file)
            files.write_durably(self.folder.exit_file, json.dumps(asdict(result)).encode())
        except OSError:
            return False
        return True


def _pipe_into(log: IO[bytes]) -> IO[bytes]:
    """The copier holds the log's lock until the last writer has gone, even if we are killed."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source:
        copier = subprocess.Popen(["cat"], stdin=source, stdout=log, stderr=subprocess.DEVNULL)
    threading.Thread(target=copier.wait, daemon=True).start()
    return os.fdopen(writing, "wb")


def _supervise(folder: JobFolder) -> None:
    job = folder.job()
    if job is None or folder.started:
        return
    if job.layout == 1:  # it was prepared before an upgrade
        job = replace(job, backend=(address := backend.free_address()))
        for step in job.steps:
            step.command.env.update(backend.environment(address))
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
