"""Tar archives of untrusted folders. No link is ever followed, in either direction."""

import os
import shutil
import stat
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.settings import Limits
from takosumi.runner import packed

Listing = dict[str, tuple[int, ...]]
_REMOVED = {"TAKOSUMI.removed": "1"}


def walk(root: Path, top: str = ".") -> Iterator[tuple[str, os.stat_result]]:
    """Everything under root/top, parents first, by its path from root."""
    pending = [top]
    while pending:
        folder = pending.pop()
        for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
            name = entry.name if folder == "." else f"{folder}/{entry.name}"
            yield name, entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                pending.append(name)


def as_walked(names: Iterable[str]) -> Iterator[str]:
    """These and their folders, in the order in which `walk` would find them."""
    children = defaultdict[str, set[str]](set)
    for name in names:
        while name and name not in children[folder := name.rpartition("/")[0]]:
            children[folder].add(name)
            name = folder
    pending = [""]
    while pending:
        found = sorted(children[pending.pop()])
        yield from found
        pending += filter(children.__contains__, found)


def listing(root: Path, without: str | None = None) -> Listing:
    """Enough to tell later what was written: ctime cannot be set back."""
    return {
        name: (s.st_mode,) if stat.S_ISDIR(s.st_mode) else (s.st_mode, s.st_size, s.st_ctime_ns)
        for name, s in walk(root)
        if name.partition("/")[0] != without
        # Providers leave sockets in /tmp, and scripts their pipes.
        and not (stat.S_ISSOCK(s.st_mode) or stat.S_ISFIFO(s.st_mode))
    }


def _require_within(limits: Limits, size: int, count: int) -> None:
    if size > limits.snapshot_size or count > 2 * limits.snapshot_files:
        most = limits.snapshot_size.human_readable()
        message = f"The files are more than {most} or {limits.snapshot_files} in number."
        raise Failure.of("too_large", message, "An operator can raise these limits.")


def pack(
    root: Path,
    names: Iterable[str],
    target: Path,
    limits: Limits,
    removed: Iterable[str] = (),
    *,
    exact_modes: bool = False,
    places: Mapping[str, Path] | None = None,
    reused: tuple[IO[bytes], Mapping[str, packed.Entry]] | None = None,
) -> None:
    """The same files give the same bytes, so the archive's digest names its content.

    `reused` is an earlier archive, and those of its entries that are copied as they are.
    """
    total = 0
    with tarfile.open(target, "w", format=tarfile.PAX_FORMAT) as archive:
        for name in removed:
            member = tarfile.TarInfo(name)
            member.pax_headers = _REMOVED
            archive.addfile(member)
        for count, name in enumerate(names):
            if reused and (entry := reused[1].get(name)):
                total += entry.size
                _require_within(limits, total, count)
                reused[0].seek(entry.start)
                for chunk in packed.chunks(reused[0], entry.end - entry.start):
                    archive.fileobj.write(chunk)
                archive.offset += entry.end - entry.start
                continue
            path, member = places[name] if places else root / name, tarfile.TarInfo(name)
            status = path.lstat()
            total += status.st_size
            _require_within(limits, total, count)
            member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            if stat.S_ISREG(status.st_mode):
                member.size = status.st_size
                member.mode = status.st_mode & 0o777 if exact_modes else member.mode
                with path.open("rb") as content:
                    archive.addfile(member, content)
                continue
            if stat.S_ISLNK(status.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)  # noqa: PTH115
            elif stat.S_ISDIR(status.st_mode):
                member.type = tarfile.DIRTYPE
            else:
                raise Failure.of("special_file", f"{name} is not a file, a folder or a link.")
            archive.addfile(member)


def pack_changes(
    root: Path, before: Listing, target: Path, limits: Limits, without: str | None = None
) -> None:
    after = listing(root, without)
    changed = [name for name, facts in after.items() if before.get(name) != facts]
    removed = [name for name in before if name not in after]
    pack(root, changed, target, limits, removed, exact_modes=True)


def unpack(stream: IO[bytes], root: Path, only: Callable[[str], bool] = lambda name: True) -> None:
    """Lay one of our archives over root. tarfile's own filters would refuse a build's links."""
    root.mkdir(parents=True, exist_ok=True)
    root = root.resolve()
    real = set[str]()  # folders that are known to be there, and not behind a link
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for member in (member for member in archive if only(member.name)):
            path = root / member.name
            folder, _, last = member.name.rpartition("/")
            is_known = folder in real and last not in ("", ".", "..") and member.name[0] != "/"
            if not is_known:
                outside = ".." in path.parts or not path.is_relative_to(root)
                if outside or files.leads_through_link(path.parent):
                    raise Failure.of("special_file", f"{member.name} lies behind a link.")
            if os.path.lexists(path) and (
                path.is_symlink() or not (member.isdir() and path.is_dir())
            ):
                files.remove(path)
                real.clear()
            if _REMOVED.items() <= member.pax_headers.items():
                continue
            if not is_known:
                path.parent.mkdir(parents=True, exist_ok=True)
                if last not in ("", "."):
                    real.add(folder)
            if member.isdir():
                path.mkdir(exist_ok=True)
                real.add(member.name)
            elif member.issym():
                path.symlink_to(member.linkname)
            elif content := archive.extractfile(member):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                    os.fchmod(file.fileno(), member.mode)


def collect(root: Path, name: str, limit: int) -> bytes | None:
    """A regular file that the sandbox left, if it is there. Only after the sandbox has ended."""
    root = root.resolve()
    try:
        return _read(root / name, limit)
    except PermissionError:
        _unlock(root, name)
        return _read(root / name, limit)


def _unlock(root: Path, name: str) -> None:
    """Take back the permissions that module code has taken from the way to a file."""
    for path in (root / step for step in [*reversed(Path(name).parents), Path(name)]):
        if path.is_symlink() or not path.exists():
            return
        path.chmod(path.stat().st_mode | (0o700 if path.is_dir() else 0o400))


def _read(path: Path, limit: int) -> bytes | None:
    if files.leads_through_link(path) or not path.is_file():
        return None
    if path.stat().st_size > limit:
        raise Failure.of("too_large", f"{path.name} is larger than {limit} bytes.")
    return path.read_bytes()
