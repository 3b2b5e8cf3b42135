"""A working tree, sent as its difference from a snapshot that the server has."""

import os
import stat
from pathlib import Path

from takosumi.base.ids import file_digest
from takosumi.base.settings import Limits
from takosumi.runner import archive, working_tree


def _digest(path: Path) -> str | None:
    """As `archive.digests` has it."""
    if path.is_symlink():
        return f"link {os.readlink(path)}"  # noqa: PTH115
    if path.is_dir():
        return None
    mode = 755 if path.stat().st_mode & stat.S_IXUSR else 644
    return f"{mode} {file_digest(path).partition(':')[2]}"


def pack(
    root: Path, known: dict[str, str], target: Path, limits: Limits
) -> tuple[list[str], list[str]]:
    """Returns the names that are sent, and those that are deleted."""
    with working_tree.present(root, limits) as held:
        changed = [name for name, path in held.items() if known.get(name, "") != _digest(path)]
        removed = sorted(known.keys() - held)
        archive.pack(root, changed, target, limits, removed, places=held)
    return changed, removed
