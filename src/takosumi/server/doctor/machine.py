"""Checks of this machine: its settings, disk, programs and address."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from takosumi.base.errors import SetupError
from takosumi.base.network import is_loopback
from takosumi.base.settings import MiB, Settings, config_file
from takosumi.ledger.connections.catalog import load_recipes
from takosumi.runner import tools
from takosumi.runner.sandbox import Sandbox
from takosumi.runner.tofu.releases import OLDEST
from takosumi.server import admin
from takosumi.server.doctor.findings import Finding, Skipped, failed, ok, warning
from takosumi.server.runners import is_used_here

_TOO_LITTLE, _LITTLE = 256 * MiB, 5 * 1024 * MiB
_OF_THE_CLI = "COMMAND DEPLOY_CONTROL_URL DEPLOY_CONTROL_TOKEN NOTIFY_URL SIGNING_TOKEN WORKSPACE"


def settings_in_use(settings: Settings) -> Finding:
    load_recipes(settings.recipes_dir)
    if settings.registry_config and not settings.registry_config.is_file():
        return failed(f"{settings.registry_config} is not a file. Correct registry_config.")
    names = (*Settings.model_fields, "CONFIG", *_OF_THE_CLI.split())
    known = {f"TAKOSUMI_{name.upper()}" for name in names}
    given = {name for name in os.environ if name.upper().startswith("TAKOSUMI_")}
    if unknown := sorted(name for name in given if name.upper().partition("__")[0] not in known):
        return warning(f"The server ignores {', '.join(unknown)}. Check the spelling.")
    return ok(f"From the environment{f' and {config_file()}' if config_file().exists() else ''}.")


def nearest(path: Path) -> Path:
    """The folder itself, or the one in which it would be made."""
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def data_folder(settings: Settings) -> Finding:
    folder, found = settings.data_dir, nearest(settings.data_dir)
    if not found.is_dir() or not os.access(found, os.W_OK | os.X_OK):
        return failed(f"Cannot write in {found}. Run as the server's user, or correct data_dir.")
    if found != folder:
        return warning(f"There is no {folder}. Start the server to make it, or correct data_dir.")
    if folder.stat().st_mode & 0o077:
        return warning(f"Other users can enter {folder}. Run `chmod 700` on it.")
    return ok(str(folder))


def free_space(settings: Settings) -> Finding:
    free = shutil.disk_usage(nearest(settings.data_dir)).free
    amount = f"{free / 1024 / MiB:.1f} GiB is free for the data folder."
    if free >= _LITTLE:
        return ok(amount)
    advice = f"{amount} Enlarge the disk, or delete {settings.cache_dir} while no Run is active."
    return failed(advice) if free < _TOO_LITTLE else warning(advice)


def git(settings: Settings) -> Finding:
    tools.require_git()
    answer = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False)
    if answer.returncode:
        return failed("`git --version` fails. Install git again.")
    if not shutil.which("ssh"):
        return warning("ssh is not on PATH. For Sources over SSH, install the OpenSSH client.")
    return ok(answer.stdout.strip())


def opentofu(settings: Settings) -> Finding:
    for name, profile in settings.runner_profiles.items():
        path = profile.tofu
        if path and is_used_here(settings, profile, path) and not tools.identify(path, OLDEST):
            return failed(f"{path} is not OpenTofu 1.9 or later. Correct profile {name}.")
    tofu = tools.find_tofu(settings.tofu, fetch=False)
    return ok(f"{tofu.version} at {tofu.path}")


def sandbox(settings: Settings) -> Finding:
    if settings.sandbox == "none":
        return warning("It is off, so a module can read every secret here. Unset `sandbox`.")
    try:
        tofu = tools.find_tofu(settings.tofu, fetch=False)
    except (SetupError, tools.NotFetched):
        raise Skipped("It needs OpenTofu.") from None
    try:
        box = Sandbox(tofu, tools.find_bubblewrap(settings.bubblewrap, fetch=False))
        box.check(Path(tempfile.gettempdir()))
    except SetupError as error:
        cause = f"It cannot run ({error}). Install bubblewrap, and allow user namespaces."
        if settings.sandbox == "auto" and _is_private(admin.public_url(settings)):
            return warning(f"{cause} Until then, Runs go without it.")
        return failed(f"{cause} Until then, Runs are refused.")
    return ok(f"{box.bubblewrap} runs OpenTofu.")


def network(settings: Settings) -> Finding:
    if all(profile.network == "shared" for profile in settings.runner_profiles.values()):
        return warning(
            "Runs share this machine's, so they reach its loopback and metadata address."
        )
    if sandbox(settings).status != "ok":
        raise Skipped("It needs the sandbox.")
    tofu, bubblewrap = tools.find_tofu(settings.tofu), tools.find_bubblewrap(settings.bubblewrap)
    box = Sandbox(tofu, bubblewrap, pasta=tools.find_pasta(settings.pasta, fetch=False))
    try:
        box.check_network(Path(tempfile.gettempdir()))
    except SetupError as error:
        cause = f"pasta cannot run ({error}). Let this user open /dev/net/tun and make namespaces."
        if settings.sandbox == "auto" and _is_private(admin.public_url(settings)):
            return warning(f"{cause} Until then, Runs share this machine's network.")
        return failed(
            f'{cause} Until then, Runs are refused, unless their profile has network = "shared".'
        )
    return ok(f"{box.pasta} gives each Run its own.")


def mirror(settings: Settings) -> Finding:
    if (folder := settings.provider_mirror) is None:
        return ok("None is set: providers come from their registries.")
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        return failed(f"{folder} is not a folder that can be read. Correct provider_mirror.")
    if providers := [path for path in folder.glob("*/*/*") if path.is_dir()]:
        return ok(f"{len(providers)} provider(s) in {folder}")
    return warning(f"{folder} holds no provider. Fill it with `tofu providers mirror`.")


def _is_private(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def public_url(settings: Settings) -> Finding:
    if not settings.public_url and not admin.url_file(settings).exists():
        return warning("None is set. Set public_url, unless only this machine uses the server.")
    url = admin.public_url(settings)
    if urlsplit(url).hostname in ("0.0.0.0", "::"):
        return failed(f"Links would lead to {url}. Set public_url to the address that people use.")
    try:
        with httpx2.Client(
            timeout=5, verify=httpx2.create_ssl_context(), trust_env=not _is_private(url)
        ) as http:
            api = http.get(f"{url}/.well-known/takosumi").raise_for_status().json()["apiBaseUrl"]
    except httpx2.TransportError as error:
        advice = "Start the server, or check DNS, the proxy and its certificate."
        return warning(f"{url} does not answer from here ({error}). {advice}")
    except (httpx2.HTTPError, ValueError, LookupError, TypeError):
        return failed(f"What answers at {url} is not Takosumi. Check the proxy and public_url.")
    if api != f"{url}/api/v1":
        return failed(f"The server at {url} has another public_url. Give it this one, and restart.")
    if url.startswith("http:") and not _is_private(url):
        return warning(f"Tokens reach {url} in clear. Put a TLS proxy in front of it.")
    return ok(f"{url} answers.")
