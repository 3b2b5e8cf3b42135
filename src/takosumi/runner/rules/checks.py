"""The programs that checks can name, and the findings in what a check has said."""

import codecs
import posixpath
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import unquote

import msgspec

from takosumi.schemas.rules import Check, Finding

_MOST = 100
_NOT_STARTED = ("bwrap: execvp", "Cannot run ")


class Program(msgspec.Struct):
    package: str = ""
    command: list[str] = []
    needs_rules: bool = False
    folder: str = "{module}"
    files: list[str] = []  # empty ones, where the rules lack them
    env: dict[str, str] = {}
    objects_with: list[int] | None = None  # any other exit code but 0 is its own failure


@cache
def programs() -> dict[str, Program]:
    text = files("takosumi.runner.rules").joinpath("programs.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), dict[str, Program])


class _Artifact(msgspec.Struct):
    uri: str = ""


class _Region(msgspec.Struct, rename="camel"):
    start_line: int | None = None


class _Physical(msgspec.Struct, rename="camel"):
    artifact_location: _Artifact = msgspec.field(default_factory=_Artifact)
    region: _Region = msgspec.field(default_factory=_Region)


class _Location(msgspec.Struct, rename="camel"):
    physical_location: _Physical = msgspec.field(default_factory=_Physical)


class _Message(msgspec.Struct):
    text: str = ""


class _Result(msgspec.Struct, rename="camel"):
    message: _Message
    rule_id: str = ""
    kind: str = "fail"
    level: str = "warning"
    locations: list[_Location] = []
    suppressions: list[Any] | None = None


class _Run(msgspec.Struct):
    results: list[_Result] | None = None


class _Sarif(msgspec.Struct):
    runs: list[_Run]


def _results(output: bytes) -> list[_Result] | None:
    """None if it sets out to be SARIF and is not, for then a finding could be missed."""
    try:
        report = msgspec.json.decode(output.removeprefix(codecs.BOM_UTF8), type=_Sarif)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return None if b'"runs"' in output and b'"results"' in output else []
    found = (item for run in report.runs for item in run.results or [])
    return [it for it in found if it.kind == "fail" and it.level != "none" and not it.suppressions]


def _tidy(text: str) -> str:
    lines = (line.rstrip() for line in text.replace("\0", "").splitlines())
    return "\n".join(filter(None, lines)).lstrip()


def could_not_run(check: Check, why: str) -> Finding:
    return Finding(rule=check.name, effect="deny", message="", error=why[:2000], check=True)


def findings(
    check: Check,
    code: int,
    output: bytes,
    errors: list[str],
    locate: Callable[[str], str | None],
    mask: Callable[[str], str],
) -> list[Finding]:
    """`errors` are masked already. `locate` gives a file's name in the repository, if any."""
    if (results := _results(output)) is None:
        return [could_not_run(check, "its output is not valid SARIF. Have it print nothing else.")]
    texts = [it.message.text for it in results] or output.decode(errors="replace").splitlines()
    last = [*mask("\n".join(texts)).splitlines()[-10:], *errors[-5:]]
    said = _tidy("\n".join(last))
    expected = (
        programs()[check.program].objects_with if check.program and not check.command else None
    )
    is_missing = any(line.startswith(_NOT_STARTED) for line in errors[-1:])
    is_broken = (
        is_missing or not 0 <= code < 126 or (expected and not (code in expected and results))
    )
    if code and is_broken:
        return [could_not_run(check, f"it exited with {code}. {said}".strip())]
    if code and not results:
        message = said[:2000] or f"It exited with {code}."
        return [Finding(rule=check.name, effect=check.effect, message=message, check=True)]
    has_errors, found = any(item.level == "error" for item in results), []
    for item in sorted(results, key=lambda item: item.level != "error")[:_MOST]:
        place = item.locations[0].physical_location if item.locations else _Physical()
        path = locate(
            posixpath.normpath(unquote(place.artifact_location.uri.removeprefix("file://")))
        )
        objects = item.level == "error" or bool(code and not has_errors)
        text = f"{item.message.text} [{item.rule_id}]" if item.rule_id else item.message.text
        found.append(
            Finding(
                rule=check.name,
                effect=check.effect if objects else "warn",
                message=_tidy(mask(text))[:500],
                check=True,
                path=path,
                line=place.region.start_line if path else None,
            )
        )
    if results[_MOST:]:
        found[-1].more = len(results[_MOST:])
    return found
