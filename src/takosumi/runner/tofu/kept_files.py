"""The files that applies leave in the checkout. In a shell they would still be there next time."""

import os
import posixpath
import stat
import tarfile
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from takosumi.base import files
from takosumi.base.settings import Limits
from takosumi.runner import archive
from takosumi.runner.scan.touched import is_stack_file
from takosumi.runner.supervisor.process import ERRORED_STATE
from takosumi.schemas.common import Wire

MOST_FILES = 10_000


class Baseline(Wire):
    """The checkout as an apply finds it."""

    source: str  # its place in the work folder
    module: str  # the root module's, in the checkout
    changed_after: int  # in the file system's own nanoseconds
    restored: list[str]


@dataclass(frozen=True)
class Packed:
    is_unchanged: bool
    names: list[str]
    left_out: list[str]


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


def hand_over(
    stream: IO[bytes],
    paths: set[str],
    modules: tuple[str, str],
    own: IO[bytes] | None,
    target: Path,
) -> bool:
    """Packs a receiver's `own` files and the giver's that lie at `paths`. False if none do.

    A path counts from the root module, so a file goes from the giver's folder to the receiver's.
    """
    giver, receiver = modules
    places = {
        posixpath.normpath(f"{giver}/{path}"): posixpath.normpath(f"{receiver}/{path}")
        for path in paths
        if path.strip("./") and not path.startswith("/")
    }
    taken = set[str]()
    with tarfile.open(target, "w", format=tarfile.PAX_FORMAT) as packed:

        def copy(source: IO[bytes], name_for: Callable[[str], str | None]) -> int:
            before = len(taken)
            with tarfile.open(fileobj=source, mode="r|") as kept:
                for member in kept:
                    name = name_for(member.name)
                    if name and name not in taken and not name.startswith("../"):
                        taken.add(name)
                        content = kept.extractfile(member) if member.isfile() else None
                        member.name, member.pax_headers = name, {}
                        packed.addfile(member, content)
            return len(taken) - before

        def moved(name: str) -> str | None:
            above = (str(it) for it in (Path(name), *Path(name).parents))
            return next((places[it] + name[len(it) :] for it in above if it in places), None)

        count = copy(stream, moved)
        if own:
            copy(own, lambda name: name)
    return count > 0


def _entry(name: str, module: str) -> str:
    """What it lies in, in the module's folder or else at the top."""
    inside = module != "." and name.startswith(f"{module}/")
    return "/".join(name.split("/")[: module.count("/") + 2 if inside else 1])


def pack(work: Path, before: Baseline, target: Path, limits: Limits, room: int) -> Packed:
    """After the sandbox has ended. A folder is kept whole or not at all, the smallest first."""
    source = work.resolve() / before.source
    if files.leads_through_link(source) or not source.is_dir():
        return Packed(is_unchanged=False, names=[], left_out=[])
    ours = [posixpath.normpath(f"{before.module}/{name}") for name in (".terraform", ERRORED_STATE)]
    restored, is_written = set(before.restored), False
    entries: dict[str, dict[str, int]] = defaultdict(dict)
    for name, status in archive.walk(source):
        is_new = status.st_ctime_ns > before.changed_after
        is_ours = name in ours or name.startswith(f"{ours[0]}/")
        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if is_file and (is_new or name in restored) and not is_ours:
            entries[_entry(name, before.module)][name] = status.st_size
            is_written |= is_new
    kept, left_out = list[str](), []
    for entry, sizes in sorted(
        entries.items(), key=lambda it: sum(it[1].values()) + 512 * len(it[1])
    ):
        is_nameable = all(map(str.isprintable, sizes))  # JSON cannot hold a name that is not UTF-8
        if is_nameable and sum(sizes.values()) <= room and len(kept) + len(sizes) <= MOST_FILES:
            kept, room = [*kept, *sizes], room - sum(sizes.values())
        else:
            left_out.append(ascii(entry)[1:-1])
    is_unchanged = not is_written and restored == {*kept}
    if not is_unchanged:
        archive.pack(source, sorted(kept), target, limits, exact_modes=True)
    return Packed(is_unchanged, kept, left_out)


def moment(folder: Path) -> int:
    """A time that every earlier write has at most, and every later one exceeds."""
    marker = folder / "moment"
    marker.touch()
    first = marker.stat().st_ctime_ns
    while marker.stat().st_ctime_ns == first:
        marker.touch()
    return first
