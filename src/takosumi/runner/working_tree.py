"""A folder on this machine, as a snapshot would hold it once all of it is committed."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from takosumi.base.errors import Failure
from takosumi.base.settings import Limits
from takosumi.runner.git.snapshot import index, is_lfs_pointer
from takosumi.runner.manifest.read import LARGEST, ParsedManifest, read_manifest, unreadable
from takosumi.runner.tree import Tree
from takosumi.schemas.manifest import MANIFEST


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


def copy_tree(
    top: Path, target: Path, limits: Limits, listed: Iterable[str] | None = None, root: str = "."
) -> Tree:
    """A copy, so that files that Git ignores cannot change what the scan finds."""
    tree = Tree(root=root, modules={}, links={}, obstacles={})
    target.mkdir(parents=True)
    for name in present(top, names(top) if listed is None else listed, limits):
        path, copy = top / name, target / name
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
