"""Long answers, in pages that leave room in an assistant's context. Nothing is cut off."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from takosumi.base.errors import Conflict
from takosumi.base.ids import digest
from takosumi.base.paging import bad_cursor
from takosumi.schemas import codec
from takosumi.schemas.runs import LogLine

_ROOM = 20_000  # bytes of JSON, for the items of one page
_PIECE = 3_000  # characters, which still fit a page if each needs an escape


def _pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE] for at in range(0, len(text) or 1, _PIECE)]


def _fitting(items: Iterable[Any]) -> int:
    """How many of the first fill a page."""
    count = size = 0
    for item in items:
        size += len(codec.dumps(item)) + 1
        if count and size > _ROOM:
            break
        count += 1
    return count


def _parts(item: Any) -> Iterator[Any]:
    """An item that no page can hold goes as its JSON text, in parts."""
    if len(whole := codec.dumps(item)) <= _ROOM:
        yield item
        return
    pieces = _pieces(whole.decode())
    for number, piece in enumerate(pieces, 1):
        yield {"part": number, "of": len(pieces), "json": piece}


def _numbers(cursor: str) -> tuple[int, int]:
    parts = cursor.split(".")
    if len(parts) != 2 or not all(p.isascii() and p.isdigit() and len(p) < 16 for p in parts):
        raise bad_cursor()
    return int(parts[0]), int(parts[1])


def paged(
    head: dict[str, Any], lists: Mapping[str, Sequence[Any]], cursor: str | None
) -> dict[str, Any]:
    """`head`, and the next items of `lists` in their order. The list `a.b` goes into `head["a"]`.

    The cursor holds a mark of all items, so that pages of two different answers are never joined.
    """
    mark = int(digest(codec.dumps(lists))[-12:], 16)
    start, given = (0, mark) if cursor is None else _numbers(cursor)
    if given != mark:
        message = "The answer has changed since that page. Start again without a cursor."
        raise Conflict(message, reason="answer_changed")
    items = [(name, part) for name in lists for item in lists[name] for part in _parts(item)]
    end = start + _fitting(item for _, item in items[start:])
    for name in lists:
        outer, _, key = name.rpartition(".")
        holder = head[outer] if outer else head
        holder[key] = [item for owner, item in items[start:end] if owner == name]
    if not items[end:]:
        return head
    remaining = Counter(name for name, _ in items[end:])
    return head | {"remaining": dict(remaining), "nextCursor": f"{end}.{mark}"}


def log_end(cursor: str | None) -> tuple[int | None, int]:
    """The line that a page of a log ends before, and how many of its last pieces were sent."""
    return (None, 0) if cursor is None else _numbers(cursor)


def log_page(lines: list[LogLine], first: int, sent: int) -> dict[str, Any]:
    """The last of `lines`, whose first has the number `first`. The cursor leads backwards."""
    items = []
    for number, line in enumerate(lines, first):
        pieces = _pieces(line.message)
        for at, piece in enumerate(pieces):
            item = {"phase": line.phase, "level": line.level, "message": piece}
            before = f"{number + 1}.{len(pieces) - at}" if at else f"{number}.0"
            items.append((before, item | {"continued": True} if at else item))
    newest = items[::-1][sent:]
    taken = newest[: _fitting(item for _, item in newest)][::-1]
    page: dict[str, Any] = {"lines": [item for _, item in taken]}
    return page | {"nextCursor": taken[0][0]} if taken and taken[0][0] != "0.0" else page
