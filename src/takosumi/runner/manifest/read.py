"""From the manifest's bytes to its model, or to problems. No message repeats a value."""

import json
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from takosumi.base.ids import digest
from takosumi.runner.manifest import rules
from takosumi.runner.manifest.problems import PREFIX, Place, problem
from takosumi.schemas.common import Diagnostic
from takosumi.schemas.manifest import MANIFEST, Manifest
from takosumi.schemas.problems import describe
from takosumi.schemas.proposals import ManifestStatus
from takosumi.secrecy.shapes import is_credential

LARGEST = 128 * 1024
_DEEPEST, _MOST_DIGITS, _MOST_PROBLEMS = 32, 400, 20
_UNREADABLE = {
    "not_regular_file": "It is a link, a folder or a Git LFS pointer. Commit the file itself.",
    "too_large": "It is larger than 128 KiB. Shorten it.",
    "invalid_utf8": "It is not UTF-8 text. Save it as UTF-8.",
}
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "model_type": "must be an object",
    "model_attributes_type": "must be an object",
    "dict_type": "must be an object",
    "too_long": "must have at most {max_length} entries",
    "string_pattern_mismatch": "must be a plain name: {advice}",
    "too_short": "must not be empty",
    "union_tag_invalid": "must have a {discriminator} that is one of {expected_tags}",
    "union_tag_not_found": "must have a {discriminator}",
}


class ParsedManifest(ManifestStatus):
    document: Manifest | None = None
    problems: list[Diagnostic] = Field(default_factory=list)

    @property
    def summary(self) -> ManifestStatus:
        return ManifestStatus(status=self.status, digest=self.digest, reason=self.reason)


class _Object(dict[str, Any]):
    """Remembers a repeated key: a reviewer would read the first, and a parser takes the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]


def _of_file(message: str, line: int | None = None) -> Diagnostic:
    return Diagnostic(code=f"{PREFIX}document_invalid", message=message, path=MANIFEST, line=line)


def unreadable(reason: str, found: str | None = None) -> ParsedManifest:
    problems = [_of_file(_UNREADABLE[reason])]
    return ParsedManifest(status="invalid", reason=reason, digest=found, problems=problems)


def read_manifest(content: bytes) -> ParsedManifest:
    if len(content) > LARGEST:
        return unreadable("too_large")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return unreadable("invalid_utf8", digest(content))
    if "\0" in text:  # UTF-16 without its mark
        return unreadable("invalid_utf8", digest(content))
    document, found = _parse(text)
    if problems := list(islice(found, _MOST_PROBLEMS)):
        return ParsedManifest(
            status="invalid", reason="invalid_document", digest=digest(content), problems=problems
        )
    return ParsedManifest(status="present", digest=digest(content), document=document)


def _parse(text: str) -> tuple[Manifest | None, Iterator[Diagnostic]]:
    try:
        raw = json.loads(
            text, object_pairs_hook=_Object, parse_float=Decimal, parse_constant=Decimal
        )
    except json.JSONDecodeError as error:
        cause = f"It is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
        cause += " Look for a comment, or a comma too many or too few."
        return None, iter([_of_file(cause, error.lineno)])
    except RecursionError:
        return None, iter([_of_file(f"It is nested more than {_DEEPEST} deep.")])
    except (ValueError, InvalidOperation):
        return None, iter([_of_file(f"It has a number of more than {_MOST_DIGITS} digits.")])
    if first := next(_unfit(raw, ()), None):
        return None, iter([first])
    try:
        document = Manifest.model_validate(raw, by_name=False)
    except ValidationError as error:
        return None, (_explained(raw, item) for item in error.errors(include_url=False))
    return document, rules.violations(document)


def _unfit(value: Any, place: Place) -> Iterator[Diagnostic]:
    """What no part of the document may be, whatever its shape."""
    if isinstance(value, dict | list):
        if len(place) >= _DEEPEST:
            yield problem(place, f"is nested more than {_DEEPEST} deep.")
            return
        for key in getattr(value, "repeated", ()):
            yield problem((*place, key), "is given twice. Keep one.")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unfit(key, (*place, key))
            yield from _unfit(item, (*place, key))
    elif isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            yield problem(place, "must not contain a NUL or half a surrogate pair.")
        elif is_credential(value):
            yield problem(place, "looks like a credential. Remove it, and ask for a secret input.")
    elif isinstance(value, int | Decimal):
        number = Decimal(value)
        if not number.is_finite() or max(len(str(number)), abs(number.adjusted())) > _MOST_DIGITS:
            yield problem(place, f"must be a number of at most {_MOST_DIGITS} digits.")


def _explained(raw: Any, error: ErrorDetails) -> Diagnostic:
    place: list[str | int] = []
    for part in error["loc"]:
        # pydantic also names the branch of a union, which is no step in the document.
        if isinstance(raw, list) or (isinstance(raw, dict) and part in raw):
            place.append(part)
            raw = raw[part]  # type: ignore[index]
    if error["type"] == "missing":
        place.append(error["loc"][-1])
    if wording := _WORDING.get(error["type"]):
        text = wording.format(advice=describe(error), **error.get("ctx", {}))
    else:
        text = describe(error)
        text = text.replace("Input should", "must").replace("String should", "must")
    code = "source_build_invalid" if place[3:4] == ["sourceBuild"] else "document_invalid"
    return problem(tuple(place), f"{text}.", code)
