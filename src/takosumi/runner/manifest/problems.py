"""A problem in the manifest, with its JSON path."""

import json
import re

from takosumi.schemas.common import Diagnostic, Severity
from takosumi.schemas.manifest import MANIFEST
from takosumi.secrecy import REDACTED
from takosumi.secrecy.shapes import is_credential

Place = tuple[str | int, ...]
PREFIX = "repository_install_ux_"


def _step(part: str | int) -> str:
    if isinstance(part, int):
        return f"[{part}]"
    name = REDACTED if is_credential(part) else part[:100]
    return f".{name}" if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else f"[{json.dumps(name)}]"


def problem(
    place: Place, text: str, code: str = "document_invalid", severity: Severity = "error"
) -> Diagnostic:
    address = "$" + "".join(map(_step, place))
    return Diagnostic(
        severity=severity,
        code=PREFIX + code,
        message=f"{address} {text}",
        path=MANIFEST,
        address=address,
    )


def module_place(key: str) -> Place:
    return "install", "modules", key
