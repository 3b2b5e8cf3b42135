"""A working tree, sent as its difference from a snapshot that the server has."""

import hashlib
import os
import stat
from functools import partial
from pathlib import Path

from takosumi.base.settings import Limits
from takosumi.runner import archive, working_tree


def _digest(path: Path) -> str | None:
    """As `packed.digests` has it."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return f"link {os.readlink(path)}"  # noqa: PTH115
    if stat.S_ISDIR(status.st_mode):
        return None
    summed = hashlib.sha256()
    with path.open("rb", buffering=0) as file:  # hashlib.file_digest is slow for small files
        for chunk in iter(partial(file.read, 1 << 16), b""):
            summed.update(chunk)
    return f"{755 if status.st_mode & stat.S_IXUSR else 644} {summed.hexdigest()}"


def pack(
    root: Path, known: dict[str, str], target: Path, limits: Limits
) -> tuple[list[str], list[str]]:
    """Returns the names that are sent, and those that are deleted."""
    with working_tree.present(root, limits) as held:
        changed = [name for name, path in held.items() if known.get(name, "") != _digest(path)]
        removed = sorted(known.keys() - held)
        archive.pack(root, changed, target, limits, removed, places=held)
    return changed, removed
