"""What untrusted code can see: one work folder, read-only system folders, and nothing else."""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from takosumi.base import files
from takosumi.base.errors import Cancelled, Failure, SetupError
from takosumi.base.network import METADATA_RANGES, is_loopback
from takosumi.base.settings import MiB, RunnerProfile
from takosumi.runner.supervisor import process
from takosumi.runner.supervisor.folder import Job, JobFolder, Step
from takosumi.runner.supervisor.network import Network
from takosumi.runner.supervisor.process import Command
from takosumi.runner.tools import Tofu, network_env

_ROOT = Path("/takosumi")
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"]
# Not all of /etc: it holds the machine's keys and passwords.
_ETC = """alternatives ca-certificates crypto-policies gai.conf group hosts ld.so.cache localtime
    nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols
    resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf"""
_SCRATCH = {"tmp": "/tmp", "var-tmp": "/var/tmp", "shm": "/dev/shm"}
_DEAD_END = "127.0.0.1:1"
_NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "GCE_METADATA_HOST": _DEAD_END,
    "ARM_USE_MSI": "false",
}
_LARGEST_OUTPUT = 64 * MiB


@dataclass(frozen=True)
class Result:
    code: int
    stdout: bytes
    stderr: str


@dataclass(frozen=True)
class Sandbox:
    tofu: Tofu
    bubblewrap: Path | None
    hidden: Sequence[Path] = ()  # hidden even if they lie in a folder that is mounted
    profile: RunnerProfile = field(default_factory=RunnerProfile)
    pasta: Path | None = None
    is_personal: bool = False  # the server is one person's, so their machine stays within reach

    @property
    def network(self) -> Network | None:
        """None if commands with a network get the worker's."""
        profile = self.profile
        if not (self.bubblewrap and self.pasta and profile.network == "own"):
            return None
        denied = [*map(str, profile.denied_networks)]
        denied += [] if profile.ambient_credentials else METADATA_RANGES
        ports = [*profile.loopback_ports, *_loopback_proxies(network_env() | profile.env)]
        return Network(str(self.pasta), denied, None if self.is_personal else ports)

    def inside(self, path: Path, name: str = "work") -> Path:
        """Where a folder mounted as `name` is seen. Fixed, because a plan remembers paths."""
        return _ROOT / name if self.bubblewrap else path

    @property
    def tofu_program(self) -> str:
        return str(self.inside(self.tofu.path, "bin/tofu"))

    def command(
        self,
        work: Path,
        argv: Sequence[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        network: bool = False,
        read_only: Mapping[str, Path] | None = None,
    ) -> Command:
        """No path in `read_only` may lie where a sandbox can write: it could become a link."""
        here, folders = self.inside(work), [str(work / name) for name in ("home", *_SCRATCH)]
        environment = self._environment(here, network) | dict(env or {})
        if not self.bubblewrap:
            return Command(list(argv), str(here / cwd), environment, folders=folders)
        options = [
            str(self.bubblewrap),
            *("--unshare-all", *(["--share-net"] if network else [])),
            *("--cap-drop", "ALL", "--new-session", "--proc", "/proc", "--dev", "/dev"),
            *(part for name, at in _SCRATCH.items() for part in ("--bind", str(work / name), at)),
            *self._machine_mounts(network),
            *("--bind", str(work), str(here)),
        ]
        for name, path in {"bin/tofu": self.tofu.path, **(read_only or {})}.items():
            options += ["--ro-bind", str(path), str(_ROOT / name)]
        # These lie in memory. What a command writes must be on the disk, where it is counted.
        for place in ("/", "/dev", *self._covered_folders(options)):
            options += ["--remount-ro", place]
        return Command(list(argv), str(here / cwd), environment, options, folders)

    @staticmethod
    def _covered_folders(options: list[str]) -> list[str]:
        return [place for option, place in itertools.pairwise(options) if option == "--tmpfs"]

    def _environment(self, work: Path, network: bool) -> dict[str, str]:
        path = f"{_ROOT}/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
        env = {
            "PATH": path if self.bubblewrap else os.environ.get("PATH", path),
            "HOME": str(work / "home"),
            "LANG": "C.UTF-8",
            "GOGC": "400",  # OpenTofu and providers collect garbage less often, and are faster
        }
        if not network:
            # Without bubblewrap this is all that keeps OpenTofu from fetching a module.
            return env | {"PATH": "", "HTTP_PROXY": _DEAD_END, "HTTPS_PROXY": _DEAD_END}
        metadata = {} if self.profile.ambient_credentials else _NO_METADATA
        return env | network_env() | metadata | self.profile.env

    def _machine_mounts(self, network: bool) -> list[str]:
        readable = [*map(Path, _SYSTEM), *(Path("/etc", name) for name in _ETC.split())]
        writable = self.profile.writable_paths if network else []
        if network:
            trust = [network_env().get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")]
            extra = [Path(entry) for value in trust if value for entry in value.split(":")]
            readable += [p for p in extra if not any(map(p.is_relative_to, readable))]
            readable += self.profile.read_only_paths
        options = []
        for flag, paths in (("--ro-bind-try", readable), ("--bind-try", writable)):
            for path in paths:
                options += [flag, str(path), str(path)]
        # By real paths: /lib may be a second way into /usr/lib.
        mounts = {mount: mount.resolve() for mount in (*readable, *writable)}
        for secret in (path.resolve() for path in self.hidden if path.exists()):
            cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", "/dev/null"]
            for mount, real in mounts.items():
                if secret.is_relative_to(real):
                    options += [*cover, str(mount / secret.relative_to(real))]
        return options

    def check(self, scratch: Path) -> None:
        """Many containers, and some distributions, forbid the namespaces that bubblewrap needs."""
        with files.scratch(scratch) as work:
            try:
                result = run(self.command(work, [self.tofu_program, "version"]), scratch)
            except OSError as error:
                raise SetupError(f"{self.bubblewrap}: {error.strerror}") from None
        if result.code:
            raise SetupError(result.stderr.strip() or f"it exited with {result.code}")

    def check_network(self, scratch: Path) -> None:
        """pasta needs /dev/net/tun, which containers and some machines keep from ordinary users."""
        with files.scratch(scratch) as parent:
            folder = JobFolder(parent.resolve() / "job")
            folder.create()
            steps = [Step(self.command(folder.work, ["true"], network=True))]
            folder.describe(Job(steps, False, 60, 0, MiB, network=self.network))
            folder.start()
            while folder.supervised and not folder.exit_file.exists():
                time.sleep(0.005)
            if (result := folder.exit()) is None or result.code:
                said = folder.events_file.read_text().strip() if folder.events_file.exists() else ""
                raise SetupError(said or "its supervisor ended without a word")


def _loopback_proxies(env: Mapping[str, str]) -> Iterator[int]:
    """A Run that is told to use one must reach it."""
    for name, value in env.items():
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            with suppress(ValueError):
                proxy = urlsplit(value if "://" in value else f"http://{value}")
                if is_loopback(proxy.hostname or ""):
                    yield proxy.port or 80


def run(
    command: Command,
    scratch: Path,
    *,
    seconds: float = 300,
    cancelled: Callable[[], bool] = lambda: False,
) -> Result:
    """Run a command that is safe to repeat, so it needs no supervisor and ends with us."""
    if command.bubblewrap:
        command = replace(command, bubblewrap=[*command.bubblewrap, "--die-with-parent"])
    name, deadline = Path(command.argv[0]).name, time.monotonic() + seconds
    with (
        files.scratch(scratch) as folder,
        tempfile.TemporaryFile(dir=folder) as stdout,
        tempfile.TemporaryFile(dir=folder) as stderr,
        process.spawn(command, stdout, stderr, folder / "process.json") as child,
    ):
        # Popen.wait(timeout) backs off to 50 ms between looks, which is most of a short command.
        (waiter := Thread(target=child.wait, daemon=True)).start()
        try:
            while True:
                waiter.join(0.2)
                ended = not waiter.is_alive()
                if max(os.fstat(f.fileno()).st_size for f in (stdout, stderr)) > _LARGEST_OUTPUT:
                    raise Failure.of("log_limit", f"{name} wrote more than 64 MiB of output.")
                if ended:
                    break
                if cancelled():
                    raise Cancelled
                if time.monotonic() > deadline:
                    raise Failure.of("time_limit", f"{name} did not end in {seconds:.0f} seconds.")
        finally:
            process.end(child, folder / "process.json")
        stdout.seek(0)
        stderr.seek(0)
        return Result(child.returncode, stdout.read(), stderr.read().decode(errors="replace"))
