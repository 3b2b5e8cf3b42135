"""A working tree as a snapshot would hold it: copied on this machine, or sent as a difference."""

import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import IO

from takosumi.base.errors import Failure, Invalid
from takosumi.base.settings import Limits
from takosumi.runner import archive, packed
from takosumi.runner.git.snapshot import index, is_indexed, is_lfs_pointer
from takosumi.runner.manifest.read import LARGEST, ParsedManifest, read_manifest, unreadable
from takosumi.runner.tree import Tree
from takosumi.runner.working_tree import present, too_large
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
    target.mkdir(parents=True, exist_ok=True)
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


def _read_through(upload: Path, limits: Limits) -> tuple[set[str], list[str]]:
    """Its names, and its submodules. Refuses what `tree_difference.pack` would not have made."""
    names, found, size = set(), [], 0
    with tarfile.open(upload, "r|") as members:
        for count, member in enumerate(members, 1):
            if not _is_plain(member):
                raise Invalid(
                    f"The archive's entry {member.name[:200]!a} is not one that Git holds."
                )
            size += member.size
            if size > limits.snapshot_size or count > 2 * limits.snapshot_files:
                raise too_large(limits)
            names.add(member.name)
            found += [member.name] if member.isdir() else []
    return names, found


def _require_empty(submodules: list[str], laid: Path) -> None:
    for name in submodules:
        path = laid / name
        if path.is_symlink() or not path.is_dir() or any(path.iterdir()):
            raise Invalid(
                f"The archive has {name[:200]!a} as a submodule, and also files in its place. "
                "Send a folder's files without an entry for the folder."
            )


def _untouched(entries: list[packed.Entry], sent: set[str]) -> dict[str, packed.Entry]:
    """The files that the index does not read, and that no name in the upload runs into."""
    on_the_way = set(archive.as_walked([*sent, MANIFEST]))

    @cache
    def is_replaced(folder: str) -> bool:
        return bool(folder) and (folder in sent or is_replaced(folder.rpartition("/")[0]))

    return {
        entry.name: entry
        for entry in entries
        if entry.type == tarfile.REGTYPE
        and not (entry.name in on_the_way or is_indexed(entry.name))
        and not is_replaced(entry.name.rpartition("/")[0])
    }


def _lay_out(base: IO[bytes], entries: list[packed.Entry], laid: Path, limits: Limits) -> None:
    part, chosen = laid.with_suffix(".tar"), {entry.name: entry for entry in entries}
    archive.pack(laid, chosen, part, limits, reused=(base, chosen))
    with part.open("rb") as stream:
        archive.unpack(stream, laid)


def _link_ends(laid: Path, root: str) -> set[str | None]:
    names = (name for name, status in archive.walk(laid) if stat.S_ISLNK(status.st_mode))
    links = {name: os.readlink(laid / name) for name in names}  # noqa: PTH115
    return set(map(Tree(root=root, modules={}, links=links, obstacles={}).resolve, links))


def _combine(base: IO[bytes], top: str, upload: Path, target: Path, limits: Limits) -> Tree:
    """Most files never reach the disk: they are copied from one archive to the other."""
    laid, root = target.parent.resolve() / "laid", target.parent.resolve() / "files" / top
    sent, submodules = _read_through(upload, limits)
    entries = list(packed.entries(base))
    rest = _untouched(entries, sent)
    _lay_out(base, [entry for entry in entries if entry.name not in rest], laid, limits)
    with upload.open("rb") as stream:
        archive.unpack(stream, laid)
    _require_empty(submodules, laid)
    _lay_out(base, [rest.pop(end) for end in _link_ends(laid, top) if end in rest], laid, limits)
    held = [name for name, status in archive.walk(laid) if not stat.S_ISDIR(status.st_mode)]
    if len(held) + len(submodules) + len(rest) > limits.snapshot_files:
        raise too_large(limits)
    for folder in {name.rpartition("/")[0] for name in rest}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    tree = copy_tree(laid, root, limits, [*held, *submodules], top)
    names = archive.as_walked([*(name for name, _ in archive.walk(root)), *rest])
    kept = (name for name in names if name not in tree.obstacles)
    archive.pack(root, kept, target, limits, reused=(base, rest))
    return tree


def combine(base: Path, base_tree: Tree, upload: Path, target: Path, limits: Limits) -> Tree:
    """Writes the whole snapshot to `target`, with its folder as scratch."""
    try:
        with base.open("rb") as file:
            tree = _combine(file, base_tree.root, upload, target, limits)
    except Failure as failure:
        raise Invalid(str(failure), reason=failure.code or "invalid_request") from None
    except (tarfile.TarError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _ITS_NAMES:
            raise
        raise Invalid("The body is not a tar archive of a working tree.") from None
    if base_tree.root != ".":  # it lies at the repository's top, which is not sent
        tree.manifest = base_tree.manifest
    return tree
