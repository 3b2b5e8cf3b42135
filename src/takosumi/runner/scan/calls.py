"""Finding a folder's module calls in its text, and changing their sources and nothing else."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from takosumi.base.errors import Failure
from takosumi.runner.scan.outline import Block, documents
from takosumi.runner.tofu.literals import quote
from takosumi.schemas import codec


@dataclass(frozen=True)
class Call:
    name: str
    source: str
    version: str | None
    origin: tuple[str, str | None] | None = None  # the source and version that a copy is of


@dataclass(frozen=True)
class Target:
    path: str
    source: str
    version: str | None

    @property
    def note(self) -> str:
        version = f" version {json.dumps(self.version)}" if self.version else ""
        return f"vendored from {json.dumps(self.source, ensure_ascii=False)}{version}"


_TEXT = r'"(?:[^"\\\n]|\\.)*"'
_NOTE = re.compile(rf"vendored from\s*({_TEXT})(?:[ \t]*version[ \t=]*({_TEXT}))?")
_COMMENT = re.compile(
    rb"[ \t]*(?:(?:#|//)[ \t]*%b|/\*[ \t]*%b[ \t]*\*/)" % ((_NOTE.pattern.encode(),) * 2)
)


def _note_at(path: Path, block: Block) -> str:
    if path.suffix == ".json":
        return str(block.literal("//"))
    source = block.spans.get("source")
    line = path.read_bytes()[source.end_byte :].partition(b"\n")[0] if source else b""
    return line.decode(errors="replace")


def _origin(note: str, path: Path, name: str) -> tuple[str, str | None] | None:
    if "vendored from" not in note:
        return None
    found = _NOTE.search(note)
    if found is None or not re.match(r"\s*($|#|//|\*/)", note[found.end() :]):
        form = 'vendored from "SOURCE" version "CONSTRAINT"'
        raise Failure.of("vendor", f'{path}: the note at module "{name}" must read: {form}')
    return json.loads(found[1]), found[2] and json.loads(found[2])


def read_calls(folder: Path, report: Callable[[str], None]) -> list[Call]:
    merged: dict[str, Block] = {}
    origins = {}
    for path, document in documents(folder) if folder.is_dir() else ():
        if document.broken:
            report(f"Warning: {path} could not be read in full. Check its module calls yourself.")
        for block in document.children("module"):
            name = "".join(block.labels)
            merged.setdefault(name, Block("module", [name])).attributes.update(block.attributes)
            if "source" in block.attributes:
                origins[name] = _origin(_note_at(path, block), path, name)
    calls = []
    for name, block in merged.items():
        values = {
            key: block.literal(key) for key in ("source", "version") if key in block.attributes
        }
        if "source" in values and all(
            isinstance(v, str) and "${" not in v for v in values.values()
        ):
            calls.append(Call(name, values["source"], values.get("version"), origins[name]))
        else:
            report(f'Warning: module "{name}" in {folder} is left as it is: it is not a literal.')
    return calls


def repoint(folder: Path, sources: dict[str, Target]) -> dict[Path, bytes]:
    """The new content of each file that changes. A local source takes no `version`."""
    edits = {}
    for path, document in documents(folder) if sources else ():
        blocks = [
            block for block in document.children("module") if "".join(block.labels) in sources
        ]
        stale = [block for block in blocks if _is_stale(path, block, sources[block.labels[0]])]
        if stale and path.name.endswith(".json"):
            edits[path] = _repoint_json(path, sources)
        elif stale:
            edits[path] = _repoint_hcl(path.read_bytes(), stale, sources)
    return edits


def _is_stale(path: Path, block: Block, target: Target) -> bool:
    if "source" not in block.attributes or "version" in block.attributes:
        return "version" in block.attributes
    return block.literal("source") != target.path or target.note not in _note_at(path, block)


def _repoint_hcl(text: bytes, blocks: list[Block], sources: dict[str, Target]) -> bytes:
    spans = []
    for block in blocks:
        if source := block.spans.get("source"):
            value = source.children[-1]
            target, old = sources[block.labels[0]], _COMMENT.match(text, value.end_byte)
            end = old.end() if old else value.end_byte
            ends_line = re.match(rb"[ \t]*(\r?\n|#|//|$)", text[end:])
            note = f"# {target.note}" if ends_line else f"/* {target.note} */"
            spans.append((value.start_byte, end, f"{quote(target.path)} {note}".encode()))
        if version := block.spans.get("version"):
            start, end = version.start_byte, version.end_byte
            indent = len(text[:start]) - len(text[:start].rstrip(b" \t"))
            if rest := re.match(rb"[ \t]*\r?\n", text[end:]):
                start, end = start - indent, end + rest.end()
            spans.append((start, end, b""))
    for start, end, replacement in sorted(spans, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _repoint_json(path: Path, sources: dict[str, Target]) -> bytes:
    def each(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # OpenTofu reads a repeated key as another block, and writing the file again would drop it.
        if len(dict(pairs)) < len(pairs):
            message = f"{path} repeats a key in one object, so it cannot be rewritten."
            raise Failure.of("vendor", message, "Merge those entries and run this again.")
        return dict(pairs)

    text = path.read_bytes()
    document = json.loads(text, parse_float=Decimal, object_pairs_hook=once)
    for calls in (calls for top in each(document) for calls in each(top.get("module", []))):
        for name in calls.keys() & sources.keys():
            for body in each(calls[name]):
                body.pop("version", None)
                if "source" in body:
                    own = _NOTE.sub("", str(body.get("//", ""))).strip()
                    body["source"] = sources[name].path
                    body["//"] = f"{own} {sources[name].note}".strip()
    written = codec.pretty(document).encode() + b"\n"
    return written.replace(b"\n", b"\r\n") if b"\r\n" in text else written
