"""A `.env` file: `NAME=value` lines, as a shell's `source` or Compose would read them."""

import io
import re

from dotenv.parser import parse_stream


def read_env(text: str) -> dict[str, str]:
    """`$NAME` stays text, since secrets hold dollar signs. The ValueError quotes nothing."""
    found = {}
    for entry in parse_stream(io.StringIO(text.replace("\r\n", "\n"))):
        if entry.key is None and not entry.error:
            continue
        name, value = entry.key or "", entry.value
        # A pasted key in base64 would pass for a name, with its padding for the value.
        if value is None or not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,127}", name) or {*value} == {"="}:
            skipped = re.split(r"\S", entry.original.string, maxsplit=1)[0].count("\n")
            raise ValueError(
                f"line {entry.original.line + skipped} is not NAME=value, with a name in capitals"
            )
        found[name] = value
    return {name: value for name, value in found.items() if value}
