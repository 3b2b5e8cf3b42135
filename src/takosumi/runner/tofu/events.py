"""OpenTofu's `-json` log. Only listed fields are read: its own messages can hold secrets."""

import posixpath
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from takosumi.base.ids import now
from takosumi.runner.masking import Masker
from takosumi.schemas import codec
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.runs import LogLine, Phase

Event = dict[str, Any]

# Overrides a module's `encryption` block. That also keeps its key providers from running.
UNENCRYPTED = (
    'method "unencrypted" "takosumi" {}\n'
    "state { method = method.unencrypted.takosumi }\n"
    "plan { method = method.unencrypted.takosumi }\n"
)
NO_ENCRYPTION = {"TF_ENCRYPTION": UNENCRYPTED}
_CAUSED_BY_US = {"Unencrypted method configured", "Incomplete lock file information for providers"}
_LONGEST_LINE = 4000
_READ_SIZE = 1 << 20
_VERBS = {
    "create": ("Creating", "Created"),
    "update": ("Updating", "Updated"),
    "delete": ("Destroying", "Destroyed"),
    "read": ("Reading", "Read"),
}


UNROUTED = "takosumi-unrouted:"  # see remote_state.py


def parse(line: bytes) -> Event:
    try:
        event = codec.loads(line)
    except ValueError:
        event = None
    if isinstance(event, dict):
        return event
    # Half a JSON line may be half a secret, which no mask would recognise.
    return {} if b'"@' in line else {"type": "text", "text": line.decode(errors="replace")}


def read_new(path: Path, offset: int) -> tuple[list[bytes], int]:
    """Some of the whole lines after `offset`, and the offset after them."""
    if not path.exists():
        return [], offset
    with path.open("rb") as file:
        file.seek(offset)
        lines = [line for line in file.readlines(_READ_SIZE) if line.endswith(b"\n")]
    return lines, offset + sum(map(len, lines))


def read_all(path: Path, *types: str) -> Iterator[Event]:
    if path.exists():
        marks = [f'"type":"{kind}"'.encode() for kind in types]
        with path.open("rb") as file:
            events = (parse(line) for line in file if any(mark in line for mark in marks))
            yield from (event for event in events if event.get("type") in types)


def field(event: Any, *keys: str) -> Any:
    """None where it is missing: module code can write to the log too."""
    for key in keys:
        event = event.get(key) if isinstance(event, dict) else None
    return event


def text(event: Event, *keys: str) -> str | None:
    value = field(event, *keys)
    return value.replace("\0", "") if isinstance(value, str) and value else None


def diagnostic(event: Event, folder: str) -> Diagnostic | None:
    """Without the source snippet and its values. `folder` is where OpenTofu ran."""
    summary = text(event, "diagnostic", "summary")
    if summary is None or summary in _CAUSED_BY_US:
        return None
    name = text(event, "diagnostic", "range", "filename")
    line = field(event, "diagnostic", "range", "start", "line")
    ours = name is not None and (name.startswith(("/", "<")) or "takosumi_" in name)
    detail = text(event, "diagnostic", "detail")
    if detail and UNROUTED in detail:
        summary = "A terraform_remote_state names a place that was not known while planning"
        detail = "It may be one whose state has moved, so it was not read. Plan again."
    if name and "_takosumi_" in name and summary == "Extraneous JSON object property":
        detail = f"{detail} Check the providerConfig of the Connection, and the binding's region."
    return Diagnostic(
        severity="error" if field(event, "diagnostic", "severity") == "error" else "warning",
        message=summary,
        detail=detail,
        address=text(event, "diagnostic", "address"),
        path=posixpath.normpath(posixpath.join(folder, name)) if name and not ours else None,
        line=line if type(line) is int and not ours else None,
    )


def diagnostics_of(output: bytes, folder: str) -> list[Diagnostic]:
    return list(filter(None, (diagnostic(parse(line), folder) for line in output.splitlines())))


def _sentence(event: Event, phase: Phase, action: str | None) -> str | None:
    doing, done = _VERBS.get(action or "", (f"Starting {action}", f"Finished {action}"))
    seconds = field(event, "hook", "elapsed_seconds")
    match event.get("type"):
        case "text":
            return str(event.get("text", "")).rstrip() or None
        case "version":
            return f"OpenTofu {text(event, 'tofu')}"
        case "refresh_start":
            return "Refreshing"
        case "resource_drift":
            return f"Changed outside OpenTofu ({action})"
        case "planned_change" if phase == "plan":
            return f"Plan to {action}"
        case "apply_start":
            return doing
        case "apply_progress":
            return f"Still {doing.lower()} ({seconds}s)"
        case "apply_complete":
            return f"{done} ({seconds}s)"
        case "apply_errored":
            return f"{doing} failed ({seconds}s)"
        case "provision_progress":
            return text(event, "hook", "output") or ""
        case "change_summary":
            return text(event, "@message")
    return None


def is_free_text(event: Event) -> bool:
    """Whether a program wrote it, and not OpenTofu from a form that we know."""
    return event.get("type") in ("text", "provision_progress")


def log_line(event: Event, phase: Phase, masker: Masker) -> LogLine | None:
    """Diagnostics are left for the end, when the secrets that the Run made are known."""
    part = "hook" if "hook" in event else "change"
    address, action = text(event, part, "resource", "addr"), text(event, part, "action")
    sentence = _sentence(event, phase, action)
    if sentence is None:
        return None
    try:
        at = datetime.fromisoformat(event["@timestamp"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        at = now()
    message, address = masker.text(sentence), address and masker.address(address)
    if event["type"] == "provision_progress":
        message = f"({masker.text(str(text(event, 'hook', 'provisioner')))}) {message}"
    message = message[:_LONGEST_LINE] + (" ..." if len(message) > _LONGEST_LINE else "")
    return LogLine(
        at=at,
        phase=phase,
        level="error" if event["type"] == "apply_errored" else "info",
        message=f"{address}: {message}" if address else message,
        event=event["type"],
        address=address,
        action=action,
    )
