"""A working tree, sent as its difference from a snapshot that the server has."""

import errno
import os
import stat
import tarfile
from pathlib import Path
from typing import IO

from takosumi.base.errors import Failure, Invalid
from takosumi.base.ids import file_digest
from takosumi.base.settings import Limits
from takosumi.runner import archive, working_tree
from takosumi.runner.tree import Tree

_ITS_NAMES = errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG


def _digest(path: Path) -> str | None:
    """As `archive.digests` has it."""
    if path.is_symlink():
        return f"link {os.readlink(path)}"  # noqa: PTH115
    if path.is_dir():
        return None
    mode = 755 if path.stat().st_mode & stat.S_IXUSR else 644
    return f"{mode} {file_digest(path).partition(':')[2]}"


def pack(root: Path, known: dict[str, str], target: Path, limits: Limits) -> list[str]:
    """Returns the names that differ."""
    held = list(working_tree.present(root, working_tree.names(root), limits))
    changed = [name for name in held if known.get(name, "") != _digest(root / name)]
    removed = sorted(known.keys() - held)
    archive.pack(root, changed, target, limits, removed)
    return [*changed, *removed]


def _is_plain(member: tarfile.TarInfo) -> bool:
    parts = member.name.split("/")
    is_usual = member.type in (tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.DIRTYPE)
    is_inside = not {"", ".", "..", ".git"} & set(map(str.lower, parts))
    return is_usual and is_inside and not member.issparse() and member.mode in (0o644, 0o755)


def _submodules(upload: Path, limits: Limits) -> list[str]:
    """Reads it through, and refuses what `pack` would not have made."""
    found, size = [], 0
    with tarfile.open(upload, "r|") as members:
        for count, member in enumerate(members, 1):
            if not _is_plain(member):
                raise Invalid(
                    f"The archive's entry {member.name[:200]!a} is not one that Git holds."
                )
            size += member.size
            if size > limits.snapshot_size or count > 2 * limits.snapshot_files:
                most = f"{limits.snapshot_size.human_readable()} or {limits.snapshot_files} files"
                raise Invalid(f"The working tree holds more than {most}.", reason="too_large")
            found += [member.name] if member.isdir() else []
    return found


def combine(base: IO[bytes], base_tree: Tree, upload: Path, target: Path, limits: Limits) -> Tree:
    """Writes the whole snapshot to `target`, with its folder as scratch."""
    laid, root = (
        target.parent.resolve() / "laid",
        target.parent.resolve() / "files" / base_tree.root,
    )
    try:
        submodules = _submodules(upload, limits)
        archive.unpack(base, laid)
        with upload.open("rb") as stream:
            archive.unpack(stream, laid)
        held = [name for name, status in archive.walk(laid) if not stat.S_ISDIR(status.st_mode)]
        tree = working_tree.copy_tree(laid, root, limits, [*held, *submodules], base_tree.root)
        kept = (name for name, _ in archive.walk(root) if name not in tree.obstacles)
        archive.pack(root, kept, target, limits)
    except Failure as failure:
        raise Invalid(str(failure), reason=failure.code or "invalid_request") from None
    except (tarfile.TarError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _ITS_NAMES:
            raise
        raise Invalid("The body is not a tar archive of a working tree.") from None
    if base_tree.root != ".":  # it lies at the repository's top, which is not sent
        tree.manifest = base_tree.manifest
    return tree
