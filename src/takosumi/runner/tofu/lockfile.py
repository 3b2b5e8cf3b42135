"""The dependency lock file: which version of each provider, with which checksums."""

import json
import re

from takosumi.base.errors import Failure
from takosumi.runner.scan.outline import parse
from takosumi.runner.tofu.literals import quote
from takosumi.schemas.modules import DEFAULT_REGISTRY
from takosumi.schemas.provider_lock import Lock, Pin

LOCK_FILE = ".terraform.lock.hcl"


def on_our_registry(source: str) -> str:
    """OpenTofu reads Terraform's registry, in a state or a lock file, as its own."""
    host, _, name = source.partition("/")
    return f"{DEFAULT_REGISTRY}/{name}" if host == "registry.terraform.io" else source


def read_lock(source: bytes) -> Lock:
    document, lock = parse(source), {}
    if document.broken:
        raise _unreadable()
    for block in document.children("provider"):
        version = block.literal("version")
        if len(block.labels) != 1 or not isinstance(version, str):
            raise _unreadable()
        hashes = re.findall(r'"(\w+:[\w+/=]+)"', block.attributes.get("hashes", ""))
        lock[block.labels[0].lower()] = Pin(version=version, hashes=hashes)
    return lock


def _unreadable() -> Failure:
    advice = "Run `tofu init` by hand to see why, and commit the mended file."
    return Failure.of("dependency_lock_invalid", f"{LOCK_FILE} cannot be read.", advice)


def write_lock(lock: Lock, *, hashes: bool = True) -> bytes:
    return "".join(
        f"provider {quote(source)} {{\n  version = {quote(pin.version)}\n"
        + (f"  hashes = {json.dumps(pin.hashes)}\n" if hashes and pin.hashes else "")
        + "}\n"
        for source, pin in sorted(lock.items())
    ).encode()
