"""Choosing and fetching providers, with a real `tofu init` of a configuration that we write.

No repository code takes part, so the packages can be shared by every Workspace. They are verified
here, once, and Runs get them read-only.
"""

import base64
import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from takosumi.base import files
from takosumi.base.errors import Failure
from takosumi.base.ids import digest, file_digest
from takosumi.base.settings import Settings
from takosumi.runner import sandbox
from takosumi.runner.supervisor.process import Command
from takosumi.runner.tofu.events import diagnostics_of
from takosumi.runner.tofu.literals import quote
from takosumi.runner.tofu.lockfile import LOCK_FILE, on_our_registry, read_lock, write_lock
from takosumi.runner.tools import Tofu, network_env
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic, Wire
from takosumi.schemas.provider_lock import Lock, Pin

_DOWNLOAD_SECONDS = 1800


class Providers(Wire):
    lock: Lock
    packages: dict[str, str]  # each provider's folder on this machine
    stamp: str


def _stamp(packages: dict[str, str]) -> str:
    """Changes when someone replaces or removes a package that was verified."""
    found = [(p, p.stat()) for folder in packages.values() for p in sorted(Path(folder).rglob("*"))]
    return digest(codec.dumps([(str(p), s.st_size, s.st_mtime_ns, s.st_ino) for p, s in found]))


def _package_hash(folder: Path) -> bytes:
    """What a lock file spells as `h1:`."""
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    lines = (f"{file_digest(folder / name).removeprefix('sha256:')}  {name}\n" for name in names)
    return hashlib.sha256("".join(lines).encode()).digest()


def _applicable(committed: Lock, wanted: dict[str, str]) -> Lock:
    """Of a lock that Terraform made, OpenTofu keeps the versions: its own packages differ."""
    carried = {on_our_registry(s): Pin(version=p.version, hashes=[]) for s, p in committed.items()}
    return {source: pin for source, pin in (carried | committed).items() if source in wanted}


def _noting_upgrades(found: Providers, committed: Lock) -> Providers:
    """Or the next plan would go back to a provider that may not read the upgraded state."""
    for source, pin in found.lock.items():
        if source in committed and committed[source].version != pin.version:
            pin.replaces = committed[source].version
    return found


@dataclass(frozen=True)
class ProviderStore:
    tofu: Tofu
    settings: Settings

    @property
    def root(self) -> Path:
        return self.settings.cache_dir / "providers"

    def choose(
        self, wanted: dict[str, str], committed: Lock, kept: Lock, cancelled: Callable[[], bool]
    ) -> Providers:
        """A Capsule keeps its versions while they fit and the repository's lock does not move."""
        committed = _applicable(committed, wanted)
        kept = {
            source: pin
            for source, pin in kept.items()
            if source in wanted
            and (source not in committed or pin.replaces == committed[source].version)
        }
        try:
            found = self.install(wanted, committed | kept, cancelled)
        except Failure:
            unmoved = {s: pin for s, pin in kept.items() if pin.constraints == wanted[s]}
            if unmoved == kept:
                raise
            found = self.install(wanted, committed | unmoved, cancelled)
        return _noting_upgrades(found, committed)

    def upgrade(
        self, wanted: dict[str, str], committed: Lock, cancelled: Callable[[], bool]
    ) -> Providers:
        return _noting_upgrades(self.install(wanted, {}, cancelled), _applicable(committed, wanted))

    def install(
        self, wanted: dict[str, str], lock: Lock, cancelled: Callable[[], bool]
    ) -> Providers:
        if not wanted:
            return Providers(lock={}, packages={}, stamp="")
        if found := self._cached(wanted, lock):
            return found
        (self.root / "init").mkdir(parents=True, exist_ok=True)
        # Runs that need the same providers wait for one download.
        with FileLock(self.root / "init" / f"{digest(codec.dumps(sorted(wanted)))[7:]}.lock"):
            if found := self._cached(wanted, lock):
                return found
            with files.scratch(self.settings.scratch_dir) as folder:
                found = self._init(folder.resolve(), wanted, lock, cancelled)
            # Without a pin the answer is "the newest", which must be asked for again.
            for known in [found.lock, *([lock] if wanted.keys() <= lock.keys() else [])]:
                files.write_durably(self._entry(wanted, known), codec.dumps(found))
            return found

    def _entry(self, wanted: dict[str, str], lock: Lock) -> Path:
        places = [str(self.root), str(self.settings.provider_mirror)]  # an entry holds their paths
        inputs = [wanted, write_lock(lock).decode(), places, self.tofu.version, self.tofu.platform]
        return self.root / "init" / f"{digest(codec.canonical(inputs))[7:]}.json"

    def _cached(self, wanted: dict[str, str], lock: Lock) -> Providers | None:
        entry = self._entry(wanted, lock)
        with suppress(FileNotFoundError):
            found = Providers.model_validate(codec.loads(entry.read_bytes()))
            if found.stamp == _stamp(found.packages):
                for path in (entry, *map(Path, found.packages.values())):
                    if path.is_relative_to(self.root):
                        os.utime(path)  # still in use, so the sweep leaves it
                return found
        return None

    def _init(
        self, folder: Path, wanted: dict[str, str], lock: Lock, cancelled: Callable[[], bool]
    ) -> Providers:
        required = {
            f"p{number}": {"source": source} | ({"version": constraints} if constraints else {})
            for number, (source, constraints) in enumerate(wanted.items())
        }
        module = {"terraform": {"required_providers": required}}
        (folder / "main.tf.json").write_bytes(codec.dumps(module))
        (folder / LOCK_FILE).write_bytes(write_lock(lock))
        argv = [str(self.tofu.path), "init", "-json", "-backend=false", "-get=false"]
        command = Command(argv, str(folder), self._environment(folder, wanted, lock))
        result = sandbox.run(command, folder, seconds=_DOWNLOAD_SECONDS, cancelled=cancelled)
        if result.code:
            raise self._failure(result, lock)
        chosen = read_lock((folder / LOCK_FILE).read_bytes())
        packages = {}
        for source, pin in chosen.items():
            pin.constraints = wanted.get(source, "")
            link = folder / ".terraform/providers" / source / pin.version / self.tofu.platform
            packages[source] = str(self._keep(link.resolve(), folder, f"{source}/{pin.version}"))
        return Providers(lock=chosen, packages=packages, stamp=_stamp(packages))

    def _environment(self, folder: Path, wanted: dict[str, str], lock: Lock) -> dict[str, str]:
        env = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": os.environ.get("PATH", "")}
        if mirror := self.settings.provider_mirror:
            config = folder / "mirror.tfrc"
            method = f"filesystem_mirror {{ path = {quote(str(mirror))} }}"
            config.write_text(f"provider_installation {{\n  {method}\n}}\n")
            return env | {"TF_CLI_CONFIG_FILE": str(config)}
        self._offer_stored(folder / "cache", wanted, lock)
        if self.settings.registry_config:
            env["TF_CLI_CONFIG_FILE"] = str(self.settings.registry_config)
        return (
            env
            | network_env()
            | {"TF_PLUGIN_CACHE_DIR": str(folder / "cache")}
            | {"TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE": "true"}
        )

    def _offer_stored(self, cache: Path, wanted: dict[str, str], lock: Lock) -> None:
        """A private plugin cache of links, so that half a download never reaches the store."""
        cache.mkdir()
        for source in wanted:
            hashes = lock[source].hashes if source in lock else []
            for package in (self.root / "packages" / source).glob(f"*/{self.tofu.platform}-*"):
                h1 = base64.b64encode(bytes.fromhex(package.name.rpartition("-")[2])).decode()
                link = cache / source / package.parent.name / self.tofu.platform
                if (not hashes or f"h1:{h1}" in hashes) and not link.exists():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(package)

    def _keep(self, package: Path, folder: Path, name: str) -> Path:
        """A folder that will stay and holds no link, since only it is mounted."""
        if any(path.is_symlink() for path in package.rglob("*")):
            package = Path(shutil.copytree(package, folder / "copies" / name))
        if not package.is_relative_to(folder):
            return package
        leaf = f"{self.tofu.platform}-{_package_hash(package).hex()}"
        stored = self.root / "packages" / name / leaf
        stored.parent.mkdir(parents=True, exist_ok=True)
        for path in package.rglob("*"):
            files.sync(path)
        try:
            package.rename(stored)
        except OSError:
            if not stored.exists():
                raise
        return stored

    def _failure(self, result: sandbox.Result, lock: Lock) -> Failure:
        found = [item for item in diagnostics_of(result.stdout, ".") if item.severity == "error"]
        advice = "Check that this server can reach the provider's registry."
        if self.settings.provider_mirror:
            advice = "This server takes providers only from its mirror: ask an operator to add it."
        if any("lock" in (item.detail or "") for item in found) and lock:
            advice = (
                f"Mend {LOCK_FILE} with `tofu providers lock -platform={self.tofu.platform}`, "
                "or choose versions again with `takosumi plan --upgrade`."
            )
        return Failure(
            [
                Diagnostic(
                    code="provider_install_failed",
                    message=item.message,
                    detail=f"{' '.join((item.detail or '').split()).rstrip('.')}. {advice}",
                )
                for item in found or [Diagnostic(message="tofu init failed", detail=result.stderr)]
            ]
        )
