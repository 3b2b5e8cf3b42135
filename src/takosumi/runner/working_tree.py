"""The files of a folder on this machine that a commit would hold."""

import errno
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from takosumi.base.errors import Failure
from takosumi.base.settings import Limits

_GIT = ["git", "-c", "core.fsmonitor=false"]
_SUBMODULE, _LINK, _EXECUTABLE = "160000", "120000", "100755"


def _git(folder: Path, *arguments: str) -> str | None:
    """None outside a repository."""
    if not shutil.which("git"):
        return None
    done = subprocess.run([*_GIT, *arguments], cwd=folder, capture_output=True)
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


def _index(top: Path) -> Iterator[tuple[str, str, str, bool]]:
    """Each entry's name, mode and object, and whether a sparse checkout leaves it out."""
    for entry in filter(None, (_git(top, "ls-files", "-z", "--stage", "-t") or "").split("\0")):
        facts, _, name = entry.partition("\t")
        tag, mode, id, _ = facts.split()
        yield name, mode, id, tag == "S"


def _from_index(
    top: Path, entries: dict[str, tuple[str, str]], scratch: Path
) -> Iterator[tuple[str, Path]]:
    """Copies of the files that are not checked out."""
    argv, pipe = [*_GIT, "cat-file", "--batch"], subprocess.PIPE
    with subprocess.Popen(argv, cwd=top, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as git:
        assert git.stdin and git.stdout
        for number, (name, (mode, id)) in enumerate(entries.items()):
            copy = scratch / str(number)
            if mode == _SUBMODULE:
                copy.mkdir()
                yield name, copy
                continue
            git.stdin.write(f"{id}\n".encode())
            git.stdin.flush()
            if len(header := git.stdout.readline().split()) != 3:
                message = f"{name} is outside the sparse checkout, and Git cannot read it."
                raise Failure.of("not_checked_out", message, "Add it with `git sparse-checkout`.")
            content = git.stdout.read(int(header[2]) + 1)[:-1]
            if mode == _LINK:
                copy.symlink_to(os.fsdecode(content))
            else:
                copy.write_bytes(content)
                copy.chmod(0o755 if mode == _EXECUTABLE else 0o644)
            yield name, copy


def _of_clone(top: Path, scratch: Path) -> Iterator[tuple[str, Path, os.stat_result]]:
    files, absent = set(), {}
    for name, mode, id, is_skipped in _index(top):
        if is_skipped and not os.path.lexists(top / name):
            absent[name] = mode, id
        elif mode != _SUBMODULE:
            files.add(name)
    for name, path, status in _on_disk(top, names(top)):
        # The files of a folder that took a file's place are listed as new ones.
        if not (name in files and stat.S_ISDIR(status.st_mode)):
            yield name, path, status
    for name, path in _from_index(top, absent, scratch) if absent else ():
        yield name, path, path.lstat()


def _on_disk(top: Path, listed: Iterable[str]) -> Iterator[tuple[str, Path, os.stat_result]]:
    is_real = cache(lambda folder: (top / folder).resolve() == top / folder)
    for name in listed:
        path = top / name
        try:
            status = path.lstat()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            continue  # deleted, and not yet committed
        is_usual = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR)
        if is_usual and is_real(name.rpartition("/")[0]):  # and not behind a link
            yield name, path, status


@contextmanager
def present(
    top: Path, limits: Limits, listed: Iterable[str] | None = None
) -> Iterator[dict[str, Path]]:
    """Those that a commit would hold, and where to read each. A folder is a submodule."""
    found, size = dict[str, Path](), 0
    with tempfile.TemporaryDirectory() as scratch:
        files = _of_clone(top, Path(scratch)) if listed is None else _on_disk(top, listed)
        for name, path, status in files:
            if ".terraform" in name.split("/"):
                continue
            found[name], size = path, size + status.st_size
            if size > limits.snapshot_size or len(found) > limits.snapshot_files:
                raise too_large(limits)
        yield found


def too_large(limits: Limits) -> Failure:
    most = f"{limits.snapshot_size.human_readable()} or {limits.snapshot_files} files"
    advice = "Name a repository's folder, and have Git ignore what is not to be committed."
    return Failure.of("too_large", f"The working tree holds more than {most}.", advice)
