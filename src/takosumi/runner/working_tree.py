"""The files of a folder on this machine that a commit would hold."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from takosumi.base.errors import Failure
from takosumi.base.settings import Limits


def _git(folder: Path, *arguments: str) -> str | None:
    """None outside a repository."""
    if not shutil.which("git"):
        return None
    argv = ["git", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(argv, cwd=folder, capture_output=True)
    return None if done.returncode else os.fsdecode(done.stdout)


def top_of(folder: Path) -> Path:
    top = _git(folder, "rev-parse", "--show-toplevel")
    return Path(top.removesuffix("\n") if top else folder).resolve()


def names(top: Path) -> Iterator[str]:
    listed = _git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listed is not None:
        yield from sorted({name.rstrip("/") for name in listed.split("\0") if name})
        return
    for folder, inner, files in os.walk(top):
        inner[:] = [name for name in inner if name not in (".git", ".terraform")]
        for name in [*files, *(name for name in inner if Path(folder, name).is_symlink())]:
            yield Path(folder, name).relative_to(top).as_posix()


def is_clone(folder: Path) -> bool:
    return _git(folder, "rev-parse", "--show-toplevel") is not None


def tracked(top: Path) -> set[str]:
    return {*(_git(top, "ls-files", "-z") or "").split("\0")} - {""}


def present(top: Path, listed: Iterable[str], limits: Limits) -> Iterator[str]:
    """Those that a commit would hold. A folder among them is a submodule."""
    size = 0
    for count, name in enumerate(listed, 1):
        path = top / name
        if ".terraform" in name.split("/") or path.parent.resolve() != path.parent:
            continue
        if not (path.is_symlink() or path.is_file() or path.is_dir()):
            continue  # deleted, and not yet committed
        size += path.lstat().st_size
        if size > limits.snapshot_size or count > limits.snapshot_files:
            most = f"{limits.snapshot_size.human_readable()} or {limits.snapshot_files} files"
            advice = "Name a repository's folder, and have Git ignore what is not to be committed."
            raise Failure.of("too_large", f"The working tree holds more than {most}.", advice)
        yield name
