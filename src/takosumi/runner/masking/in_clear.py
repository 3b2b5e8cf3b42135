"""The text of a commit, in which a value that also happens to be marked stands for all to read."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_FILES, _LARGEST_FILE, _IN_ALL = 2000, 1 << 20, 8 << 20


def _nearest_first(source: Path, folders: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    seen = set[Path]()
    for pending in (deque(source / folder for folder in folders), deque([source])):
        while pending:
            if (folder := pending.popleft()) not in seen:
                seen.add(folder)
                for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(Path(entry))
                    elif entry.is_file(follow_symlinks=False):
                        yield entry


def commit_text(source: Path, folders: Iterable[str]) -> str:
    """Read it before any module code has run. `folders` are the real paths of the modules.

    What lies beyond the limits only stays hidden.
    """
    texts, room = [], _IN_ALL
    for entry in itertools.islice(_nearest_first(source, folders), _MOST_FILES):
        # A committed state is ignored, and holds real secrets.
        if entry.stat().st_size <= min(room, _LARGEST_FILE) and ".tfstate" not in entry.name:
            content = Path(entry).read_bytes()
            room -= len(content)
            if b"\0" not in content:
                texts.append(content.decode(errors="replace"))
    return "\n".join(texts)
