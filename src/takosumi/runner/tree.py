"""The index of a SourceSnapshot: enough to walk its modules without unpacking it."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Literal

from pydantic import Field

from takosumi.runner import archive
from takosumi.runner.manifest.read import ParsedManifest
from takosumi.schemas.common import Diagnostic, Severity, Wire

UnsupportedEntry = Literal["symlink", "submodule", "lfs_pointer"]
_OBSTACLES: dict[UnsupportedEntry, tuple[str, str]] = {
    "symlink": (
        "is a symbolic link that leaves the snapshot, loops or leads nowhere",
        "Commit its target inside the Source's path, or widen that path.",
    ),
    "submodule": (
        "is a Git submodule, and submodules are not fetched",
        "Commit its files to this repository instead.",
    ),
    "lfs_pointer": (
        "is a Git LFS pointer, and LFS content is not fetched",
        "Commit the file itself, or have the module download it.",
    ),
}
_MOST_HOPS = 40


def is_configuration(name: str) -> bool:
    """Whether OpenTofu loads a file of this name."""
    return not name.startswith(".") and name.endswith((".tf", ".tofu", ".tf.json", ".tofu.json"))


def configuration_files(names: Iterable[str]) -> list[str]:
    """In OpenTofu's order. `main.tofu` hides `main.tf`."""
    found = set(filter(is_configuration, names))
    hidden = {".tf".join(name.rsplit(".tofu", 1)) for name in found if _is_tofu(name)}
    return sorted(found - hidden)


def _is_tofu(name: str) -> bool:
    return name.endswith((".tofu", ".tofu.json"))


def auto_var_files(names: Iterable[str]) -> list[str]:
    """The files that OpenTofu loads unasked, weakest first."""
    found = sorted(names)
    first = [name for name in found if name in ("terraform.tfvars", "terraform.tfvars.json")]
    return first + [name for name in found if name.endswith((".auto.tfvars", ".auto.tfvars.json"))]


# The files by which the spec detects a module, in its order.
ENTRY_FILES = (
    *("main.tf", "outputs.tf", "takos.tf"),
    *(
        f"{folder}/{name}"
        for folder in ("opentofu", "infra", "deploy/opentofu/cloudflare")
        for name in ("main.tf", "outputs.tf")
    ),
)


class ModuleFolder(Wire):
    digest: str
    has_var_files: bool
    has_state: bool
    has_entry_file: bool = True  # format 1 does not say
    opentofu_version: str | None = None  # from the nearest .opentofu-version


class Tree(Wire):
    """Every path is relative to `root`, the part of the repository that was taken."""

    root: str
    modules: dict[str, ModuleFolder]
    links: dict[str, str]
    obstacles: dict[str, UnsupportedEntry]
    manifest: ParsedManifest = Field(
        default_factory=ParsedManifest
    )  # from the top, wherever `root` is

    def from_top(self, path: str) -> str | None:
        """A path that counts from the repository's top. None if the snapshot does not hold it."""
        inner = posixpath.relpath(f"/{path}", f"/{self.root}")
        return None if inner.partition("/")[0] == ".." else inner

    def resolve(self, path: str) -> str | None:
        """The real path, as the kernel would find it. None if it leaves the snapshot or loops."""
        root = [] if self.root == "." else self.root.split("/")
        here, pending, hops = root.copy(), path.split("/")[::-1], 0
        if path.startswith("/"):
            return None
        while pending:
            part = pending.pop()
            if part == "..":
                if not here:
                    return None
                here.pop()
            elif part not in ("", "."):
                here.append(part)
                if here[: len(root)] != root[: len(here)]:
                    return None
                name = "/".join(here[len(root) :])
                if name in self.obstacles:
                    return name
                if (target := self.links.get(name)) is not None:
                    hops += 1
                    if target.startswith("/") or hops > _MOST_HOPS:
                        return None
                    here.pop()
                    pending += target.split("/")[::-1]
        return "/".join(here[len(root) :]) or "." if len(here) >= len(root) else None

    def folder(self, path: str, unpacked: Path) -> Path | None:
        """Where a folder of the snapshot lies in an unpacked copy, if it has that folder."""
        real = self.resolve(path)
        return unpacked / real if real and os.path.isdir(unpacked / real) else None  # noqa: PTH112

    def obstacle(self, path: str, severity: Severity = "error") -> Diagnostic:
        kind = self.obstacles[path]
        problem, advice = _OBSTACLES[kind]
        return Diagnostic(
            severity=severity,
            code=f"{kind}_unsupported",
            message=f"{path} {problem}.",
            detail=advice if severity == "error" else f"Reading it would fail. {advice}",
        )

    def obstacles_in(self, folder: str) -> list[str]:
        return [path for path in self.obstacles if (posixpath.dirname(path) or ".") == folder]

    def unpack(self, stream: IO[bytes], target: Path) -> None:
        archive.unpack(stream, target)
        # A link to itself: whatever reads it fails, where a missing file might be skipped.
        for path in self.obstacles:
            (target / path).symlink_to(posixpath.basename(path))
