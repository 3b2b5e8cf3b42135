"""What a job may take of the worker's memory, processes and disk."""

import math
import os
import resource
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from takosumi.runner.supervisor import process

Excess = Literal["memory_limit", "process_limit", "disk_limit"]
_LOOK_EVERY = 0.2
_LARGE_FILE = 256 * 1024
_THREADS_EACH, _OTHER_THREADS = 4, 4096
_FAR_PAST = 1.25


@dataclass(frozen=True)
class Quota:
    memory: int
    processes: int
    reserve: int  # of the disk, for state and the database
    job: str  # the Run's own folder, beside the other Runs'
    work: str  # the part of it that this command can write


def _written(folder: Path, since: float) -> Iterator[tuple[int, str, int]]:
    """Each file's folder, name and size. It follows no link, whatever code still runs there."""
    with suppress(OSError, RecursionError):
        for _, _, names, parent in os.fwalk(folder):
            for name in names:
                with suppress(OSError):
                    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
                    if status.st_ctime >= since:
                        yield parent, name, status.st_blocks * 512


def _growth(job: Path) -> int:
    """Since OpenTofu started. During a build, all that the folder holds."""
    since = 0.0
    with suppress(OSError):
        since = (job / "started").stat().st_mtime
    return sum(size for _, _, size in _written(job, since))


class Meter:
    def __init__(self, quota: Quota, process_file: Path) -> None:
        self._quota, self._process_file = quota, process_file
        self._began, self._next_look = time.time() - 0.02, 0.0  # files' times are coarse
        self.least_free = math.inf  # before files were removed, which hides how full it was

    @property
    def _free(self) -> int:
        return shutil.disk_usage(self._quota.job).free

    @property
    def has_room(self) -> bool:
        return self._free >= self._quota.reserve

    def hard_limits(self) -> dict[int, int]:
        """For what is too quick for a look: a fork bomb, and one huge file."""
        quota = self._quota
        return {
            resource.RLIMIT_NPROC: _THREADS_EACH * quota.processes + _OTHER_THREADS,
            resource.RLIMIT_FSIZE: max(self._free - quota.reserve // 2, quota.reserve // 2),
        }

    def look(self, *, now: bool = False) -> Excess | None:
        """It also ends what is in excess, but leaves OpenTofu and its providers to save state."""
        if not now and time.monotonic() < self._next_look and self.has_room:
            return None
        self._next_look = time.monotonic() + _LOOK_EVERY
        quota, members = self._quota, process.members(self._process_file)
        if sum(member.memory for member in members) > quota.memory:
            members = list(map(process.with_its_share, members))
        memory = sum(member.memory for member in members)
        excess: Excess
        if memory > quota.memory:
            excess = "memory_limit"
        elif len(members) > quota.processes:
            excess = "process_limit"
        elif not self.has_room and self._fills_the_disk():
            excess = "disk_limit"
        else:
            return None
        scripts = [member for member in members if not member.holds_state]
        is_hopeless = memory - sum(member.memory for member in scripts) > _FAR_PAST * quota.memory
        for member in members if is_hopeless else scripts:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(member.pid, signal.SIGKILL)
        if excess == "disk_limit":
            self.free_large_files()
        return excess

    def _fills_the_disk(self) -> bool:
        """Only the Run that has written most is stopped."""
        own = Path(self._quota.job)
        grown = _growth(own)
        others = (job for job in own.parent.glob("run_*") if job != own)
        return grown > self._quota.reserve // 8 and all(_growth(job) <= grown for job in others)

    def free_large_files(self) -> None:
        """And the small ones too, if that leaves no room."""
        self.least_free = min(self.least_free, self._free)
        for least in (_LARGE_FILE, -1):
            for parent, name, size in _written(Path(self._quota.work), self._began):
                if size > least and name != process.ERRORED_STATE:
                    with suppress(OSError):
                        os.unlink(name, dir_fd=parent)
            if self._free >= self._quota.reserve * 9 // 8:
                return
