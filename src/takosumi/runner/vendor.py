"""Copying a working tree's remote modules into it. OpenTofu fetches them, as the user would."""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.ids import digest
from takosumi.runner import working_tree
from takosumi.runner.scan.calls import Call, Target, read_calls, repoint
from takosumi.runner.scan.graph import VENDORED, is_local, without_credentials
from takosumi.runner.scan.usable import usable
from takosumi.runner.tofu.events import diagnostics_of
from takosumi.runner.tools import Tofu
from takosumi.runner.tree import configuration_files
from takosumi.schemas import codec
from takosumi.schemas.common import Closed

FOLDER = VENDORED
RECORD = "sources.json"
_DEEPEST = 32


class Origin(Closed):
    """Where a copy came from."""

    source: str
    version: str | None = None
    resolved: str | None = None
    digest: str | None = None

    @property
    def key(self) -> tuple[str, str | None]:
        return self.source, self.version


@dataclass(frozen=True)
class Copy:
    name: str
    origin: Origin
    module: Path  # the called module within the package, from the package's top

    def target(self, home: Path, caller: Path) -> Target:
        return Target(_relative(home / self.name / self.module, caller), *self.origin.key)


def _digest(copy: Path) -> str:
    """Git may change line ends on a checkout."""
    paths = (p for p in copy.rglob("*") if p.is_file() and not p.is_symlink())
    named = sorted((p.relative_to(copy).as_posix(), p) for p in paths)
    parts = [
        (ascii(n), digest(p.read_bytes().replace(b"\r\n", b"\n")))
        for n, p in named
        if ".terraform" not in n
    ]
    return digest(codec.dumps(parts))


def _module_folders(root: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != FOLDER)
        if configuration_files(names):
            yield Path(parent)


def _relative(target: Path, start: Path) -> str:
    text = Path(os.path.relpath(target, start)).as_posix()
    return text if text.startswith("../") else f"./{text}"


def _read_record(home: Path) -> dict[str, Origin]:
    if not home.exists():
        return {}
    try:
        entries = codec.loads((home / RECORD).read_text("utf-8-sig"))
        return {name: Origin.model_validate(entry) for name, entry in entries.items()}
    except (OSError, ValueError, AttributeError):
        advice = "Restore it from Git, or move the folder away if `vendor` did not make it."
        raise Failure.of(
            "vendor", f"{home / RECORD} is missing or cannot be read.", advice
        ) from None


def _origin_of(
    call: Call, folder: Path, home: Path, known: dict[str, Origin]
) -> tuple[str | None, Origin] | None:
    """The name of an earlier copy, if any, and what to fetch. None for a local module."""
    if not is_local(call.source):
        return None, Origin(source=call.source, version=call.version)
    target = Path(os.path.normpath(folder / call.source))
    name = target.relative_to(home).parts[0] if home in target.parents else None
    if call.origin:
        return name, Origin(source=call.origin[0], version=call.origin[1])
    return (name, known[name]) if name in known else None


class _Vendor:
    def __init__(self, tofu: Tofu, root: Path, stage: Path, report: Callable[[str], None]) -> None:
        self.tofu, self.stage, self.report = tofu, stage, report
        self.copies: dict[tuple[str, str | None], Copy] = {}
        self.known = _read_record(root / FOLDER)
        self.wanted: set[tuple[str, str | None]] = set()  # by the tree's own calls

    def copy(self, origin: Origin, earlier: str | None = None, depth: int = 0) -> Copy:
        if origin.key not in self.copies:
            if without_credentials(origin.source) != origin.source:
                message = f"The source {without_credentials(origin.source)} holds a credential."
                raise Failure.of("vendor", message, "Give it to git by a credential helper.")
            if depth > _DEEPEST:
                raise Failure.of("vendor", f"Modules call each other without end: {origin.source}")
            name, called = self._name(origin, earlier), set[Path]()
            self.report(f"Fetching {origin.source} {origin.version or ''}".strip())
            self.copies[origin.key] = copy = self._fetch(origin, name)
            self._repoint_inside(self.stage / name / copy.module, depth, called)
            _prune(self.stage / name, called)
            copy.origin.digest = _digest(self.stage / name)
        return self.copies[origin.key]

    def _name(self, origin: Origin, earlier: str | None) -> str:
        """An upgrade keeps its folder if no other call needs it, so that Git shows what changed."""
        names = [name for name, known in self.known.items() if known.key == origin.key]
        if earlier in self.known and self.known[earlier or ""].key not in self.wanted:
            names.append(earlier or "")
        words = re.findall(r"[\w-]+", origin.source.partition("?")[0].replace(".git", ""))
        marks = (digest(codec.dumps([*origin.key, *[n] * n]))[7:13] for n in itertools.count())
        fresh = (f"{'-'.join(words[-2:])[:60]}-{mark}" for mark in marks)
        unused = (name for name in fresh if name not in self.known)
        return next(n for n in itertools.chain(names, unused) if not (self.stage / n).exists())

    def _fetch(self, origin: Origin, name: str) -> Copy:
        with files.scratch(self.stage.parent) as work:
            call = {"source": origin.source} | (
                {"version": origin.version} if origin.version else {}
            )
            (work / "main.tf.json").write_bytes(codec.dumps({"module": {"m": call}}))
            env = os.environ | {"TF_DATA_DIR": str(work / "data")}
            argv = [str(self.tofu.path), "get", "-json"]
            result = subprocess.run(argv, cwd=work, env=env, capture_output=True)
            if result.returncode:
                errors = [d for d in diagnostics_of(result.stdout, ".") if d.severity == "error"]
                cause = " ".join(" ".join(d.detail or d.message for d in errors).split())
                raise Failure.of("vendor", f"Cannot fetch {origin.source}.", cause)
            manifest = codec.loads((work / "data/modules/modules.json").read_bytes())
            entry = next(module for module in manifest["Modules"] if module["Key"] == "m")
            package = (work / "data/modules/m").resolve()
            # The package's own Git settings would keep some of its files from being committed.
            ignored = shutil.ignore_patterns(".git", ".gitignore", ".gitattributes", ".terraform")
            shutil.copytree(package, self.stage / name, symlinks=True, ignore=ignored)
            module = (work / entry["Dir"]).resolve().relative_to(package)
        return Copy(name, origin.model_copy(update={"resolved": entry.get("Version")}), module)

    def _repoint_inside(self, folder: Path, depth: int, seen: set[Path]) -> None:
        folder = folder.resolve()
        if folder in seen or not folder.is_relative_to(self.stage):
            return
        seen.add(folder)
        sources = {}
        for call in read_calls(folder, self.report):
            if is_local(call.source):
                self._repoint_inside(folder / call.source, depth, seen)
            else:
                copy = self.copy(Origin(source=call.source, version=call.version), None, depth + 1)
                sources[call.name] = copy.target(self.stage, folder)
        for path, content in repoint(folder, sources).items():
            path.write_bytes(content)


def _prune(package: Path, called: set[Path]) -> None:
    own = {
        path.relative_to(package).as_posix()
        for path in called
        if path.is_relative_to(package) and path.is_dir()
    }
    kept = usable(package, own)
    for path in sorted(package.rglob("*"), reverse=True):
        if path.is_symlink() or path.is_file():
            if path.relative_to(package).as_posix() not in kept:
                path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()


def _one_per_file(edits: dict[Path, bytes]) -> dict[Path, bytes]:
    """A file that is linked into modules is written for those, not for the folder it lies in."""
    linked: dict[Path, bytes] = {}
    for path, content in edits.items():
        if path.is_symlink() and linked.setdefault(path.resolve(), content) != content:
            message = f"{path.resolve()} is linked into folders that need different module paths."
            raise Failure.of("vendor", message, f"Replace the link {path} with a copy.")
    return {path: content for path, content in edits.items() if not path.is_symlink()} | linked


def vendor(tofu: Tofu, root: Path, report: Callable[[str], None]) -> list[Copy]:
    """Nothing in the tree changes until every module has been fetched."""
    root = root.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch).resolve() / FOLDER
        stage.mkdir()
        job, edits = _Vendor(tofu, root, stage, report), dict[Path, bytes]()
        home = root / FOLDER
        calls = {
            folder: {
                call: _origin_of(call, folder, home, job.known)
                for call in read_calls(folder, report)
            }
            for folder in _module_folders(root)
        }
        job.wanted = {found[1].key for own in calls.values() for found in own.values() if found}
        for folder, own in calls.items():
            sources = {}
            for call, found in own.items():
                if found:
                    sources[call.name] = job.copy(found[1], found[0]).target(home, folder)
                elif not (folder / call.source).resolve().is_relative_to(root):
                    report(f"Warning: {folder / call.source} is outside {root}, and is not read.")
            edits |= repoint(folder, sources)
        edits = _one_per_file(edits)
        copies = sorted(job.copies.values(), key=lambda copy: copy.name)
        record = codec.pretty({copy.name: copy.origin for copy in copies})
        (stage / RECORD).write_text(record + "\n")
        files.remove(home)
        if copies:
            shutil.move(stage, home)
    for path, content in edits.items():
        path.write_bytes(content)
    return copies


def root_for(folder: Path) -> Path:
    """The nearest folder of its repository that has copies already, or else itself."""
    top, here = working_tree.top_of(folder), folder.resolve()
    above = (it for it in (here, *here.parents) if it.is_relative_to(top))
    return next((it for it in above if (it / FOLDER / RECORD).is_file()), folder)


def out_of_step(root: Path, report: Callable[[str], None]) -> Iterator[str]:
    """Without fetching anything."""
    root = root.resolve()
    home = root / FOLDER
    known, used, pending, seen = (
        _read_record(home),
        set[str](),
        list(_module_folders(root)),
        set[Path](),
    )
    while pending:
        if (folder := pending.pop().resolve()) in seen or not folder.is_relative_to(root):
            continue
        seen.add(folder)
        for call in read_calls(folder, report):
            pending += [folder / call.source] if is_local(call.source) else []
            if found := _origin_of(call, folder, home, known):
                name, at = found[0] or "", f'Module "{call.name}" in {_relative(folder, root)}'
                used.add(name)
                if name not in known or not (folder / call.source).is_dir():
                    yield f"{at} has no copy."
                elif known[name].key != found[1].key:
                    yield f"{at} asks for another source or version than its copy has."
    for name, origin in known.items():
        if name not in used:
            yield f"Nothing calls {FOLDER}/{name}."
        elif (home / name).is_dir() and origin.digest not in (None, _digest(home / name)):
            yield f"{FOLDER}/{name} has been edited."
