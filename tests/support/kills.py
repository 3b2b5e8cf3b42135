"""Killing the processes of one job, found through its folder."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from takosumi.runner.supervisor import process
from takosumi.runner.supervisor.folder import JobFolder


def supervisor(folder):
    return [int(folder.pid_file.read_text())] if folder.supervised else []


def opentofu(folder):
    pid = process.command_pid(folder.process_file) if folder.sandbox_alive else None
    return [pid] if pid else []


def children(pids):
    lists = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [int(child) for path in lists for child in path.read_text().split()]


def bubblewrap(folder):
    started = children(supervisor(folder))
    return [pid for pid in started if Path(f"/proc/{pid}/comm").read_text() == "bwrap\n"]


def provider(folder):
    started = children(opentofu(folder))
    return [pid for pid in started if b"provider" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def kill(job, *kinds, number=signal.SIGKILL):
    """How many processes it hit: they may not have begun yet, or be gone."""
    folder, pids, hit = JobFolder(job), [], 0
    for kind in kinds:
        with suppress(OSError, ValueError):
            pids += kind(folder)
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
            hit += 1
    return hit
