"""A working tree as a snapshot would hold it: copied on this machine, or sent as a difference."""

import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from takosumi.base.errors import Failure, Invalid
from takosumi.base.settings import Limits
from takosumi.runner import archive
from takosumi.runner.git.snapshot import index, is_lfs_pointer
from takosumi.runner.manifest.read import LARGEST, ParsedManifest, read_manifest, unreadable
from takosumi.runner.tree import Tree
from takosumi.runner.working_tree import present
from takosumi.schemas.manifest import MANIFEST

_ITS_NAMES = errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG


def _manifest(root: Path, tree: Tree) -> ParsedManifest:
    file = root / MANIFEST
    if file.parent.is_symlink():
        return ParsedManifest()
    if MANIFEST in tree.obstacles or file.is_symlink() or file.is_dir():
        return unreadable("not_regular_file")
    if not file.exists():
        return ParsedManifest()
    with file.open("rb") as stream:
        return read_manifest(stream.read(LARGEST + 1))


def copy_tree(
    top: Path, target: Path, limits: Limits, listed: Iterable[str] | None = None, root: str = "."
) -> Tree:
    """A copy, so that files that Git ignores cannot change what the scan finds."""
    tree = Tree(root=root, modules={}, links={}, obstacles={})
    target.mkdir(parents=True)
    with present(top, limits, listed) as held:
        for name, path in held.items():
            copy = target / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink():
                tree.links[name] = os.readlink(path)  # noqa: PTH115
                copy.symlink_to(tree.links[name])
            elif path.is_dir():
                tree.obstacles[name] = "submodule"
                copy.mkdir(exist_ok=True)
            elif is_lfs_pointer(Path(shutil.copy(path, copy))):
                tree.obstacles[name] = "lfs_pointer"
    tree.manifest = _manifest(target, tree)
    index(tree, target)
    return tree


def _is_plain(member: tarfile.TarInfo) -> bool:
    parts = member.name.split("/")
    is_usual = member.type in (tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.DIRTYPE)
    is_inside = not {"", ".", "..", ".git"} & set(map(str.lower, parts))
    return is_usual and is_inside and not member.issparse() and member.mode in (0o644, 0o755)


def _submodules(upload: Path, limits: Limits) -> list[str]:
    """Reads it through, and refuses what `tree_difference.pack` would not have made."""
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


def _require_empty(submodules: list[str], laid: Path) -> None:
    for name in submodules:
        path = laid / name
        if path.is_symlink() or not path.is_dir() or any(path.iterdir()):
            raise Invalid(
                f"The archive has {name[:200]!a} as a submodule, and also files in its place. "
                "Send a folder's files without an entry for the folder."
            )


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
        _require_empty(submodules, laid)
        held = [name for name, status in archive.walk(laid) if not stat.S_ISDIR(status.st_mode)]
        tree = copy_tree(laid, root, limits, [*held, *submodules], base_tree.root)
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
