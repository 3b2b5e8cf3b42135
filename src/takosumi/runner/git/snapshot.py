"""A commit's subtree as a checkout gives it: line endings and modes, but no export rules."""

import os
import posixpath
import re
import stat
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.ids import digest, file_digest
from takosumi.runner import archive
from takosumi.runner.git.command import environment
from takosumi.runner.git.mirror import Mirror
from takosumi.runner.manifest.read import LARGEST, ParsedManifest, read_manifest, unreadable
from takosumi.runner.tree import ENTRY_FILES, ModuleFolder, Tree, auto_var_files, is_configuration
from takosumi.schemas import codec
from takosumi.schemas.manifest import MANIFEST
from takosumi.schemas.modules import RELEASE

_LFS = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class _Entry:
    mode: str
    object_id: str
    path: str


def take_snapshot(mirror: Mirror, commit: str, path: str, target: Path) -> Tree:
    """Write the archive to `target` and return its index."""
    prefix = "" if path == "." else f"{path}/"
    entries = _list(mirror, commit, [prefix] if prefix else [])
    if not entries or not entries[0].path.startswith(prefix):
        raise _no_folder(mirror, commit, path)
    name, count = Counter(entry.path for entry in entries).most_common(1)[0]
    if count > 1:  # what is listed as a file could be checked out as a link
        raise Failure.of("source_sync_failed", f"Commit {commit[:10]} holds {name!r} twice.")
    attributes = [str(parent / ".gitattributes") for parent in PurePosixPath(path).parents]
    above = _list(mirror, commit, attributes) if attributes else []
    tree = Tree(root=path, modules={}, links={}, obstacles={})
    tree.manifest = _manifest(mirror, commit)
    with files.scratch(mirror.scratch) as folder:
        _check_out(mirror, entries + above, folder)
        root = folder / "files" / path
        for entry in entries:
            name = entry.path.removeprefix(prefix)
            if entry.mode == "160000":
                tree.obstacles[name] = "submodule"
            elif entry.mode == "120000":
                tree.links[name] = os.readlink(root / name)  # noqa: PTH115
            elif is_lfs_pointer(root / name):
                tree.obstacles[name] = "lfs_pointer"
        archive.pack(root, index(tree, root), target, mirror.limits)
    return tree


def is_indexed(name: str) -> bool:
    """Whether `index` looks at a file of this name, when no link leads to it."""
    last = name.rpartition("/")[2]
    is_named = last in (".opentofu-version", "terraform.tfstate")
    return is_named or is_configuration(last) or last.endswith((".tfvars", ".tfvars.json"))


def index(tree: Tree, root: Path) -> list[str]:
    """Complete a tree whose links and obstacles are listed. Returns the files to keep."""
    _sort_out_links(tree, root)
    contents = dict(archive.walk(root))
    tree.modules = _module_folders(tree, root, contents)
    kept = [name for name in contents if name not in tree.obstacles]
    # JSON cannot hold a name that is not UTF-8, and no module can spell one.
    tree.modules = {name: item for name, item in tree.modules.items() if _is_text(name)}
    tree.links = {name: end for name, end in tree.links.items() if _is_text(name + end)}
    tree.obstacles = {name: kind for name, kind in tree.obstacles.items() if _is_text(name)}
    return kept


def _manifest(mirror: Mirror, commit: str) -> ParsedManifest:
    """Its size is known before it is read, so a huge one costs nothing."""
    listed = mirror.git("ls-tree", "-l", commit, "--", MANIFEST).split()
    if not listed:
        return ParsedManifest()
    mode, _, object_id, size = map(bytes.decode, listed[:4])
    if not mode.startswith("100"):
        return unreadable("not_regular_file")
    if int(size) > LARGEST:
        return unreadable("too_large")
    content = mirror.git("cat-file", "blob", object_id)
    return unreadable("not_regular_file") if content.startswith(_LFS) else read_manifest(content)


def _is_text(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def _no_folder(mirror: Mirror, commit: str, path: str) -> Failure:
    message = f'Commit {commit[:10]} has no files in a folder "{path}".'
    advice = "Check the path: it is a folder, counted from the top of the repository."
    for step in map(str, [PurePosixPath(path), *PurePosixPath(path).parents][:-1]):
        mode = mirror.git("ls-tree", commit, "--", step)[:6]
        if mode == b"160000":
            advice = f"{step} is a Git submodule. Use that repository's own URL."
        elif mode == b"120000":
            advice = f"{step} is a symbolic link. Give the path that it leads to."
    return Failure.of("source_sync_failed", message, advice)


def _list(mirror: Mirror, commit: str, paths: list[str]) -> list[_Entry]:
    """Streamed, so that a tree past the limits is refused before it is read to the end."""
    entries, total, rest, limits = list[_Entry](), 0, b"", mirror.limits
    command = mirror.command("ls-tree", "-r", "-l", "-z", commit, "--", *paths)
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment({})) as git:
        while git.stdout and (chunk := git.stdout.read(1 << 16)):
            *records, rest = (rest + chunk).split(b"\0")
            for record in records:
                facts, name = os.fsdecode(record).split("\t", 1)
                mode, _, object_id, size = facts.split()
                total += int(size) if size.isdigit() else 0
                entries.append(_Entry(mode, object_id, name))
            if total > limits.snapshot_size or len(entries) > limits.snapshot_files:
                git.kill()
                raise Failure.of(
                    "too_large",
                    f"The Source's path holds more than {limits.snapshot_size.human_readable()} "
                    f"or {limits.snapshot_files} files.",
                    "Narrow the path, or have an operator raise limits.snapshot_size "
                    "and limits.snapshot_files.",
                )
    if git.returncode:
        raise subprocess.CalledProcessError(git.returncode, command)
    return entries


def _check_out(mirror: Mirror, entries: list[_Entry], folder: Path) -> None:
    (folder / "files").mkdir()
    env = {"GIT_INDEX_FILE": str(folder / "index"), "GIT_WORK_TREE": str(folder / "files")}
    index = b"".join(os.fsencode(f"{e.mode} {e.object_id}\t{e.path}\0") for e in entries)
    mirror.git("update-index", "-z", "--index-info", stdin=index, env=env)
    accepted = set(os.fsdecode(mirror.git("ls-files", "-z", env=env)).split("\0"))
    if refused := next((entry.path for entry in entries if entry.path not in accepted), None):
        raise Failure.of("source_sync_failed", f"git refuses to check out {refused!r}.")
    try:
        mirror.git("checkout-index", "--all", env=env)
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()[:500]
        raise Failure.of("source_sync_failed", f"The checkout failed: {cause}") from None


def is_lfs_pointer(path: Path) -> bool:
    if not len(_LFS) < path.stat().st_size < 1024:
        return False
    content = path.read_bytes()
    return content.startswith(_LFS) and b"\noid sha256:" in content


def _sort_out_links(tree: Tree, root: Path) -> None:
    """A link stays a link if it ends at a tracked file or folder of the snapshot."""
    ends = {name: tree.resolve(name) for name in tree.links}
    alone = tree.model_copy(update={"root": "."})
    detours = {name: end for name, end in ends.items() if end and alone.resolve(name) is None}
    for name, end in ends.items():
        if end is None or end in tree.obstacles or not os.path.exists(root / name):  # noqa: PTH110
            tree.obstacles[name] = tree.obstacles.get(end or "", "symlink")
            del tree.links[name]
    # A way above the Source's path and back would lead elsewhere wherever that is unpacked alone.
    for name in detours.keys() & tree.links.keys():
        tree.links[name] = posixpath.relpath(f"/{detours[name]}", f"/{name}/..")
        (root / name).unlink()
        (root / name).symlink_to(tree.links[name])


def _module_folders(
    tree: Tree, root: Path, contents: dict[str, os.stat_result]
) -> dict[str, ModuleFolder]:
    folders = defaultdict(list)
    for name, status in contents.items():
        if not stat.S_ISDIR(status.st_mode) or name in tree.obstacles:
            folders[posixpath.dirname(name) or "."].append(posixpath.basename(name))
    modules = {}
    for folder, names in folders.items():
        if loaded := list(filter(is_configuration, names)):
            paths = [posixpath.normpath(f"{folder}/{n}") for n in loaded + auto_var_files(names)]
            readable = [p for p in paths if p not in tree.obstacles and (root / p).is_file()]
            content = [(ascii(path), file_digest(root / path)) for path in readable]
            modules[folder] = ModuleFolder(
                digest=digest(codec.canonical(content)),
                has_var_files=bool(auto_var_files(names)),
                has_state="terraform.tfstate" in names,
                has_entry_file=any(path in ENTRY_FILES for path in paths),
                opentofu_version=_named_version(tree, root, folder),
            )
    return modules


def _named_version(tree: Tree, root: Path, folder: str) -> str | None:
    """As tenv and tofuenv find it. Words such as `latest` leave the choice to the constraints."""
    for above in (PurePosixPath(folder), *PurePosixPath(folder).parents):
        name = tree.resolve(f"{above}/.opentofu-version")
        if name and name not in tree.obstacles and (root / name).is_file():
            with (root / name).open(encoding="utf-8-sig", errors="replace") as file:
                found = re.match(rf"\s*v?({RELEASE})(\s|$)", file.read(100))
            return found[1] if found else None
    return None
