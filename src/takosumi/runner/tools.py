"""Finding git, OpenTofu, bubblewrap and pasta, and installing all but git when they are missing."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from takosumi.base import files, trust
from takosumi.base.errors import SetupError
from takosumi.schemas import codec
from takosumi.schemas.modules import RELEASE

TESTED_OPENTOFU = "1.11.5"
OPENTOFU = f"opentofu={TESTED_OPENTOFU}"
BUBBLEWRAP = "bubblewrap=0.11"
PASST = "passt=2025"
CHANNEL = "conda-forge"
_LISTING_SECONDS = 60
_OLDEST_OPENTOFU = (1, 11)
_OLDEST_GIT = (2, 31)  # an older one ignores GIT_CONFIG_COUNT, and so would follow redirects


class NotFetched(Exception):
    """A program that would have to be installed first."""


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


@dataclass(frozen=True)
class Tofu:
    path: Path
    version: str
    platform: str

    @property
    def numbers(self) -> tuple[int, ...]:
        return version_numbers(self.version)

    @property
    def has_ephemeral_variables(self) -> bool:
        """Such a version also takes variables again when it applies. Older ones refuse them."""
        return self.numbers >= (1, 11)


def _home() -> Path:
    return platformdirs.user_cache_path("takosumi")


def _marker(specs: tuple[str, ...]) -> Path:
    return _home() / "programs" / re.sub(r"[^\w.]+", "-", " ".join(specs))[:200] / ".installed"


def is_installed(*specs: str) -> bool:
    return _marker(specs).exists()


def install(*specs: str, channel: str = CHANNEL) -> Path:
    """Install conda packages into the user's cache folder, once. Returns their prefix."""
    home, done = _home(), _marker(specs)
    prefix = done.parent
    if done.exists():
        return prefix
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not done.exists():
                files.remove(prefix)
                sys.stderr.write(f"Fetching {', '.join(specs)} (once) ...\n")
                asyncio.run(_install(specs, prefix, home, channel))
                done.touch()
    except Exception as error:  # rattler's errors have no common base
        raise SetupError(f"Could not install {', '.join(specs)} in {home}: {error}") from error
    return prefix


def installed_tofus() -> set[str]:
    names = (path.parent.name for path in _home().glob("programs/opentofu-*/.installed"))
    return {name.removeprefix("opentofu-") for name in names}


def offered_tofus(channel: str) -> set[str]:
    try:
        found = asyncio.run(asyncio.wait_for(_versions_of("opentofu", channel), _LISTING_SECONDS))
    except Exception as error:  # rattler's errors have no common base
        raise SetupError(str(error) or f"{channel} did not answer") from error
    return {version for version in found if re.fullmatch(RELEASE, version)}


def _default_tofu(channel: str, *, fetch: bool) -> Path:
    """The newest patch of the tested series. The channel is asked at most once a day."""

    def newest(versions: set[str]) -> str | None:
        series = version_numbers(TESTED_OPENTOFU)[:2]
        ours = (version for version in versions if version_numbers(version)[:2] == series)
        return max(ours, key=version_numbers, default=None)

    asked, have = _home() / "opentofu-listed", newest(installed_tofus())
    if fetch and not (have and asked.exists() and time.time() - asked.stat().st_mtime < 86400):
        with suppress(SetupError, OSError):  # what is here will do
            _home().mkdir(parents=True, exist_ok=True)
            asked.touch()
            if patch := newest(offered_tofus(channel) | installed_tofus()):
                return install(f"opentofu=={patch}", channel=channel) / "bin/tofu"
    return _installed(f"opentofu={have or TESTED_OPENTOFU}", "tofu", fetch=fetch)


async def _versions_of(package: str, channel: str) -> set[str]:
    import rattler

    gateway = rattler.Gateway(cache_dir=_home() / "repodata")
    platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    found = await gateway.query([channel], platforms, [package], recursive=False)
    return {str(record.version) for records in found for record in records}


async def _install(specs: tuple[str, ...], prefix: Path, home: Path, channel: str) -> None:
    import rattler  # large, and needed on the first start only

    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=home / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    sys.stderr.write(f"Downloading {len(records)} package(s), {megabytes:.0f} MB ...\n")
    await rattler.install(
        records,
        prefix,
        cache_dir=home / "packages",
        show_progress=sys.stderr.isatty(),
        execute_link_scripts=False,
    )


def identify(path: Path, oldest: tuple[int, int] = _OLDEST_OPENTOFU) -> Tofu | None:
    """None unless it is OpenTofu, and by default one that can scan modules."""
    try:
        answer = subprocess.run(
            [path, "version", "-json"], capture_output=True, check=True, cwd="/", env={}, timeout=60
        )
        facts = codec.loads(answer.stdout)
        tofu = Tofu(path.resolve(), facts["terraform_version"], facts["platform"])
    except (OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        return None
    return tofu if tofu.numbers >= oldest else None


def _installed(spec: str, program: str, *, fetch: bool) -> Path:
    if not fetch and not is_installed(spec):
        raise NotFetched(spec)
    return install(spec) / "bin" / program


def find_tofu(configured: Path | None, *, fetch: bool = True, channel: str = CHANNEL) -> Tofu:
    if configured is None and (on_path := shutil.which("tofu")):
        # A version manager's shim would not work in the sandbox.
        with Path(on_path).open("rb") as program:
            is_script = program.read(2) == b"#!"
        if not is_script and (tofu := identify(Path(on_path))):
            return tofu
    try:
        path = configured or _default_tofu(channel, fetch=fetch)
    except SetupError as error:
        advice = "Check the network, or install OpenTofu 1.11 or later and set TAKOSUMI_TOFU."
        raise SetupError(f"{error}\n{advice}") from None
    if tofu := identify(path):
        return tofu
    raise SetupError(
        f"{path} is not OpenTofu 1.11 or later. "
        "Point TAKOSUMI_TOFU at one, or unset it to have one installed."
    )


def find_bubblewrap(configured: Path | None, *, fetch: bool = True) -> Path:
    if sys.platform != "linux":
        raise SetupError("bubblewrap runs only on Linux")
    return Path(configured or shutil.which("bwrap") or _installed(BUBBLEWRAP, "bwrap", fetch=fetch))


def find_pasta(configured: Path | None, *, fetch: bool = True) -> Path:
    on_path = None if configured else shutil.which("pasta")
    if on_path:
        # Debian 12's, for one, cannot be told which resolver to ask.
        said = subprocess.run([on_path, "--help"], capture_output=True, text=True, check=False)
        on_path = on_path if "--dns-host" in said.stdout + said.stderr else None
    return Path(configured or on_path or _installed(PASST, "pasta", fetch=fetch))


def require_git() -> None:
    if not shutil.which("git"):
        raise SetupError("git is not on PATH. Install it (https://git-scm.com) and try again.")
    if (said := _git_version()) and version_numbers(said) < _OLDEST_GIT:
        raise SetupError(f"This is {said}. Install git 2.31 or later (https://git-scm.com).")


def _git_version() -> str:
    return subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()


def merging_git() -> str:
    """One that can merge without a checkout, which came with 2.38."""
    is_able = version_numbers(_git_version()) >= (2, 38)
    return "git" if is_able else str(install("git=2") / "bin/git")


def network_env() -> dict[str, str]:
    """How this machine reaches the network: its proxies and certificate authorities."""
    proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"]
    names = [*proxies, *map(str.lower, proxies)]
    return {name: os.environ[name] for name in names if os.environ.get(name)} | trust.environment()
