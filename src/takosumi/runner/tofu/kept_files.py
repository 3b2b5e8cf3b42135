"""The files that applies leave in the checkout. In a shell they would still be there next time."""

import os
import posixpath
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from takosumi.base import files
from takosumi.base.settings import Limits
from takosumi.runner import archive
from takosumi.runner.scan.touched import is_stack_file
from takosumi.runner.supervisor.process import ERRORED_STATE
from takosumi.schemas.common import Wire

_MOST_FILES = 10_000


class Baseline(Wire):
    """The checkout as an apply finds it."""

    source: str  # its place in the work folder
    module: str  # the root module's, in the checkout
    changed_after: int  # in the file system's own nanoseconds
    restored: list[str]


@dataclass(frozen=True)
class Packed:
    is_unchanged: bool
    count: int
    left_out: int


def restore(stream: IO[bytes], source: Path, loaded: Collection[str]) -> list[str]:
    """Returns their names. The commit wins, and nothing that OpenTofu would load comes back."""
    restored = []

    def fits(name: str) -> bool:
        path = source.resolve() / name
        is_code = is_stack_file(name) and (posixpath.dirname(name) or ".") in loaded
        is_blocked = files.leads_through_link(path) or any(map(Path.is_file, path.parents))
        if is_code or is_blocked or os.path.lexists(path):
            return False
        restored.append(name)
        return True

    archive.unpack(stream, source, fits)
    return restored


def pack(work: Path, before: Baseline, target: Path, limits: Limits) -> Packed:
    """After the sandbox has ended. Past the limit, the largest files are left out."""
    source = work.resolve() / before.source
    if files.leads_through_link(source) or not source.is_dir():
        return Packed(is_unchanged=False, count=0, left_out=0)
    ours = [posixpath.normpath(f"{before.module}/{name}") for name in (".terraform", ERRORED_STATE)]
    restored, sizes, is_written = set(before.restored), {}, False
    for name, status in archive.walk(source):
        is_new = status.st_ctime_ns > before.changed_after
        is_ours = name in ours or name.startswith(f"{ours[0]}/")
        if stat.S_ISREG(status.st_mode) and (is_new or name in restored) and not is_ours:
            sizes[name], is_written = status.st_size, is_written or is_new
    room, kept = int(limits.kept_files_size), list[str]()
    for name in sorted(sizes, key=sizes.__getitem__)[:_MOST_FILES]:
        room -= sizes[name]
        # JSON cannot hold a name that is not UTF-8.
        kept += [name] if room >= 0 and name.isprintable() else []
    is_unchanged = not is_written and restored == {*kept}
    if not is_unchanged:
        archive.pack(source, sorted(kept), target, limits, exact_modes=True)
    return Packed(is_unchanged, len(kept), len(sizes) - len(kept))


def moment(folder: Path) -> int:
    """A time that every earlier write has at most, and every later one exceeds."""
    marker = folder / "moment"
    marker.touch()
    first = marker.stat().st_ctime_ns
    while marker.stat().st_ctime_ns == first:
        marker.touch()
    return first
