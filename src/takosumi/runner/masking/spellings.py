"""The forms in which a secret turns up in logs and values."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from takosumi.runner.tofu.literals import without_templates
from takosumi.secrecy.shapes import is_address

_SHORTEST_LINE = 16
_SHORTEST_ENCODED = 8
_GO_JSON = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
WIDTHS = 64, 76
FULL_LINE = re.compile(r"(?<![\w+/])(?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{76})(?![\w+/])")
_SHELL_SPECIAL = re.compile(r"""[ !"$&'()*,;<>?[\\\]^`{|}]""")
_ARMOUR = re.compile(r"-----[A-Z ]+-----")


def _base64(raw: bytes) -> Iterator[str]:
    """The characters that depend on the secret alone, wherever it lies in the encoded bytes."""
    for offset, skipped in ((0, 0), (1, 2), (2, 3)):
        encoded = base64.b64encode(b"\0" * offset + raw).decode()
        core = encoded[skipped : (offset + len(raw)) * 8 // 6]
        if len(core) >= _SHORTEST_ENCODED:
            yield from (core, core.replace("+", "-").replace("/", "_"))


def wrapped_base64(secret: str) -> Iterator[str]:
    """Its lines, as `openssl base64` and `base64` wrap it. The last lacks what follows it."""
    raw = secret.encode(errors="replace")
    core = base64.b64encode(raw).decode()[: len(raw) * 8 // 6]
    for width in WIDTHS:
        lines = (core[at : at + width] for at in range(0, len(core), width))
        yield from (line for line in lines if len(line) >= _SHORTEST_ENCODED)


def spellings(secret: str) -> set[str]:
    raw, escaped = secret.encode(errors="replace"), json.dumps(secret, ensure_ascii=False)[1:-1]
    in_url = quote(raw, safe="")
    # Output arrives line by line, so a key's lines must be known on their own.
    lines = (line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE)
    return {
        secret,
        *(in_url, in_url.replace("%2F", "/"), in_url.replace("%20", "+")),
        *(escaped, escaped.translate(_GO_JSON), json.dumps(secret)[1:-1]),
        without_templates(escaped),  # as in an address
        secret.replace("'", "'\\''"),  # as `set -x` quotes it
        _SHELL_SPECIAL.sub(r"\\\g<0>", secret) if len(secret) <= 256 else secret,  # `printf %q`
        *_base64(raw),
        *(line for line in lines if not (_ARMOUR.fullmatch(line) or is_address(line))),
    }
