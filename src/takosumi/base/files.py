"""Writing and removing files safely. Standard library only: the supervisor uses it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform != "win32":  # there only the client runs, and it takes no lock
    import fcntl


def sync(path: Path) -> None:
    if sys.platform == "win32":  # it cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, data: bytes) -> None:
    """Readers see the old content or all of the new, also after a power cut. Mode 0600."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    sync(path.parent)


@contextmanager
def appearing_whole(path: Path) -> Iterator[IO[bytes]]:
    """A new file of mode 0600. If the writer is killed, nothing is left where Linux allows that."""
    folder, draft = path.resolve().parent, None
    try:
        descriptor = os.open(folder, getattr(os, "O_TMPFILE", 0) | os.O_WRONLY, 0o600)
    except OSError:  # macOS, or a network file system
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=f"{path.name}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if draft:
                Path(draft).rename(path)
            else:  # naming a folder's descriptor is what makes Python follow the link
                os.link(f"/proc/self/fd/{descriptor}", path.resolve(), src_dir_fd=descriptor)
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)
    sync(folder)


def leads_through_link(path: Path) -> bool:
    """For a path below a folder that has been resolved.

    It reads no link: `realpath` can be led past PATH_MAX, and then calls a link its own real path.
    """
    return any(map(os.path.islink, (path, *path.parents)))


def remove(path: Path) -> None:
    """Remove whatever is there, never following links."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except FileNotFoundError:
        remove(path)  # a job and the sweep are both removing it
    except (OSError, RecursionError):
        # Module code can lock its folders, and nest them deeper than Python can walk.
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            subprocess.run([*command, path.absolute()], capture_output=True, check=False)
        if path.exists():
            raise


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A private folder that is gone afterwards."""
    parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder = Path(tempfile.mkdtemp(dir=parent))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # tells the sweep that it is in use
        yield folder
    finally:
        remove(folder)
        os.close(descriptor)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """One at a time. A folder that is gone needs no guarding."""
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    """A lock ends with its holder, which a pid in a file does not."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
