"""Reading an archive that `archive.pack` made, without unpacking it. Never an upload.

tarfile takes longer over a header than it takes to hash a small file.
"""

import hashlib
import io
import os
import tarfile
from collections.abc import Iterator
from typing import IO, NamedTuple

_BLOCK = tarfile.BLOCKSIZE


class Entry(NamedTuple):
    name: str
    type: bytes
    mode: int
    target: str  # of a link
    size: int
    start: int  # where its header begins
    end: int  # where the next one does


def _padded(size: int) -> int:
    return size + -size % _BLOCK


def _text(field: bytes) -> str:
    return os.fsdecode(field.partition(b"\0")[0])


def _header(stream: IO[bytes], start: int) -> Entry | None:
    if not (head := stream.read(_BLOCK))[0]:
        return None
    kind, size = head[156:157], int(head[124:135], 8)
    name, mode, target = _text(head[:100]), int(head[100:107], 8), _text(head[157:257])
    if kind == tarfile.XHDTYPE:  # a name that is long, or not ASCII
        head += stream.read(_padded(size) + _BLOCK)
        with tarfile.open(fileobj=io.BytesIO(head), mode="r:") as alone:
            it = alone.next()
        assert it
        name, kind, mode, target, size = it.name, it.type, it.mode, it.linkname, it.size
    end = start + len(head) + _padded(size)
    return Entry(name.rstrip("/"), kind, mode, target, size, start, end)


def entries(file: IO[bytes]) -> Iterator[Entry]:
    start = 0
    while entry := _header(file, file.seek(start)):
        yield entry
        start = entry.end


def chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := stream.read(min(size, 1 << 20))):
            raise EOFError("The archive is cut short.")
        size -= len(chunk)
        yield chunk


def digests(stream: IO[bytes]) -> dict[str, str]:
    """Of each file and link, with its mode."""
    found = {}
    while entry := _header(stream, 0):
        if entry.type == tarfile.SYMTYPE:
            found[entry.name] = f"link {entry.target}"
        elif entry.type == tarfile.REGTYPE:
            summed = hashlib.sha256()
            for chunk in chunks(stream, entry.size):
                summed.update(chunk)
            stream.read(-entry.size % _BLOCK)
            found[entry.name] = f"{entry.mode:o} {summed.hexdigest()}"
    return found
