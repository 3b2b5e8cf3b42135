"""The real programs that the tests use, from conda-forge."""

import os
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from takosumi.runner import tools

BY_HAND_ENV = {}
PROVIDERS = {
    "archive": ["2.8.0"],
    "local": ["2.9.0"],
    "postgresql": ["1.26.0"],
    "random": ["3.9.0"],
    "time": ["0.14.0"],
}


@cache
def tofu():
    return tools.find_tofu(tools.install(tools.OPENTOFU) / "bin/tofu")


@cache
def bubblewrap():
    return tools.find_bubblewrap(None)


@cache
def pasta():
    return tools.find_pasta(None)


def as_settings():
    return {"tofu": tofu().path, "bubblewrap": bubblewrap(), "pasta": pasta()}


def provider_package(name, version):
    prefix = tools.install(f"terraform-provider-{name}={version}")
    return next(prefix.glob(f"plugins/*/*/{name}/{version}/{tofu().platform}"))


def add_to_mirror(mirror, name, version):
    link = mirror / "registry.opentofu.org/hashicorp" / name / version / tofu().platform
    if not link.exists():
        link.parent.mkdir(parents=True)
        link.symlink_to(provider_package(name, version))


def build_mirror(mirror):
    for name, versions in PROVIDERS.items():
        for version in versions:
            add_to_mirror(mirror, name, version)
    return mirror


def by_hand(folder, mirror, *arguments):
    """Plain OpenTofu, as a person would run it."""
    config = Path(mirror).parent / "by-hand.tfrc"
    config.write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
    env = {"PATH": os.environ["PATH"], "TF_CLI_CONFIG_FILE": str(config)} | BY_HAND_ENV
    result = subprocess.run(
        [tofu().path, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def unprivileged(argv):
    """PostgreSQL and Gitea refuse to run as root."""
    if os.geteuid():
        return argv
    as_nobody = ["--unshare-user", "--uid", "65534", "--gid", "65534", "--die-with-parent"]
    return [bubblewrap(), *as_nobody, "--dev-bind", "/", "/", *argv]


def free_port():
    """Below the range from which outgoing connections take theirs, so that it stays free."""
    while True:
        address = "127.0.0.1", 20000 + secrets.randbelow(12000)
        with suppress(OSError), socket.create_server(address):
            return address[1]


def eventually(condition, what="it", seconds=120):
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def service(argv, port, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(argv, stdout=output, stderr=output, **options)
    try:
        eventually(lambda: listens(port) or process.poll() is not None, argv)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.kill()
        process.wait()
