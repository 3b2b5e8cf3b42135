"""Running git with none of the machine's configuration, and with one remote's credential."""

import base64
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from takosumi.base import files
from takosumi.base.errors import Failure, Invalid
from takosumi.base.git_url import GitUrl
from takosumi.base.network import Guard
from takosumi.runner import sandbox
from takosumi.runner.masking import Masker
from takosumi.runner.supervisor.process import Command
from takosumi.runner.tools import network_env
from takosumi.secrecy import net

_ADVICE = [
    (r"ssh: (command )?not found|cannot run ssh", "Install the OpenSSH client on the server."),
    (
        r"SSL certificate|certificate verification|certificate subject",
        "If its certificate comes from your own authority, name that in the server's ca_file.",
    ),
    (
        r"could not read Username|Authentication failed|Permission denied|error: 40[13]",
        "If the repository is private, give the Source a Git Connection that can read it.",
    ),
    (
        r"Host key verification|host key is known",
        "SSH needs a Git Connection whose knownHostsEntry matches the server.",
    ),
    (r"error: 30\d", "The server redirects, which is not followed. Use the address it points to."),
    (r"mismatched algorithms", "Repositories with SHA-256 object names are not supported."),
    (r"", "Check the URL, and that this server can reach it."),
]


@dataclass(frozen=True)
class HttpsToken:
    username: str
    token: str = field(repr=False)


@dataclass(frozen=True)
class SshKey:
    private_key: str = field(repr=False)
    known_hosts: str


@dataclass(frozen=True)
class Remote:
    url: GitUrl
    guard: Guard
    credential: HttpsToken | SshKey | None = None


def environment(config: dict[str, str]) -> dict[str, str]:
    """Configuration goes through the environment, because it may hold a token."""
    env = {
        "PATH": os.environ.get("PATH", ""),
        "LC_ALL": "C",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_CONFIG_COUNT": str(len(config)),
    }
    for number, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def call_remote(
    remote: Remote,
    arguments: list[str],
    scratch: Path,
    *,
    seconds: int,
    watch: Callable[[], bool] = lambda: False,
) -> str:
    """Run a git command that talks to the remote. `watch` is called while it runs."""
    with files.scratch(scratch) as home:
        command = Command(["git", *arguments], str(home), _remote_environment(remote, home))
        try:
            result = sandbox.run(command, scratch, seconds=seconds, cancelled=watch)
        except FileNotFoundError:
            message = "git is not installed on the server. Install it and sync again."
            raise Failure.of("source_sync_failed", message) from None
    if result.code == 0:
        return result.stdout.decode(errors="replace")
    tokens = [remote.credential.token] if isinstance(remote.credential, HttpsToken) else []
    masker = Masker.of_texts(tokens).plus(net.of_environment(network_env()))
    lines = [line.removeprefix("fatal: ").strip() for line in result.stderr.splitlines()]
    cause = masker.text(" ".join(" ".join(lines).split()).partition(" Please make sure")[0])[:600]
    advice = next(text for pattern, text in _ADVICE if re.search(pattern, result.stderr))
    raise Failure.of("source_sync_failed", f"Cannot read {remote.url.text}: {cause}", advice)


def checked_addresses(remote: Remote) -> list[str]:
    """Where git may connect. Nothing has been sent when this fails."""
    url = remote.url
    try:
        url.check(remote.guard)
        addresses = remote.guard.resolve(url.host, url.port) if url.host else []
    except Invalid as refusal:
        raise Failure.of("source_sync_failed", refusal.message) from None
    # Left to git, a second look-up could find an address that the guard has not seen.
    proxies = {f"{url.scheme}_proxy", "all_proxy"} & set(map(str.lower, network_env()))
    if url.host and not addresses and (url.scheme == "ssh" or not proxies):
        message = f"Cannot read {url.text}: the host {url.host} was not found."
        raise Failure.of("source_sync_failed", message, "Check the URL, and this server's DNS.")
    return addresses


def _remote_environment(remote: Remote, home: Path) -> dict[str, str]:
    url, credential, addresses = remote.url, remote.credential, checked_addresses(remote)
    config = {
        "protocol.allow": "never",
        f"protocol.{url.scheme}.allow": "always",
        "fetch.unpackLimit": "1",
        "gc.autoDetach": "false",
        "maintenance.autoDetach": "false",
        # The guard has checked this host and these addresses, not those a second look would find.
        "http.followRedirects": "false",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "120",
    }
    if addresses and ":" not in url.host:
        pinned = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
        config["http.curloptResolve"] = f"{url.host}:{url.port}:{pinned}"
    if isinstance(credential, HttpsToken):
        pair = base64.b64encode(f"{credential.username}:{credential.token}".encode()).decode()
        config["http.extraHeader"] = f"Authorization: Basic {pair}"
    # With GIT_DIR, git does not take the configuration of a repository above the data folder.
    network = network_env() | {"HOME": str(home), "GIT_DIR": str(home)}
    if authorities := os.environ.get("GIT_SSL_CAINFO") or network.get("SSL_CERT_FILE"):
        config["http.sslCAInfo"] = authorities
    if url.scheme == "ssh":
        key = credential if isinstance(credential, SshKey) else SshKey("", "")
        network["GIT_SSH_COMMAND"] = _ssh_command(url, key, addresses, home)
    return environment(config) | network


def _ssh_command(url: GitUrl, key: SshKey, addresses: list[str], home: Path) -> str:
    # ssh refuses a key with CRLF line ends, or without a last one.
    lines = key.private_key.removeprefix("\ufeff").strip().splitlines()
    files.write_durably(home / "key", "".join(f"{line}\n" for line in lines).encode())
    hosts = key.known_hosts.removeprefix("\ufeff").splitlines()
    (home / "known_hosts").write_text("\n".join(hosts) + "\n", "utf-8")
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": "20",
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "IdentityFile": f'"{home}/key"',
        "StrictHostKeyChecking": "yes",
        "UserKnownHostsFile": f'"{home}/known_hosts"',
        "GlobalKnownHostsFile": "/dev/null",
        "HostKeyAlias": url.host if url.port == 22 else f"[{url.host}]:{url.port}",
        # Both, since git reads another host and port out of a path that holds `@[...]`.
        "HostName": addresses[0],
        "Port": str(url.port),
    }
    return shlex.join(["ssh", "-F", "/dev/null", *(f"-o{k}={v}" for k, v in options.items())])
