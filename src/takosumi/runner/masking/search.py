"""Searching a text for many long patterns at once, in less memory than they take.

An automaton over whole patterns takes some forty bytes for each of theirs. This one knows only how
they begin. The rest of a short one is looked up in a sorted list, and of a long one by its hash.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from ahocorasick_rs import AhoCorasick, Implementation

LONGEST = 1024
_ANCHOR = 6
_WINDOW = 1 << 16  # bounds the list of candidates, which is one for each character at worst


def pieces(text: str) -> list[str]:
    """Patterns that cover a text of any length, none so short that it could match by chance."""
    starts = range(0, len(text) - LONGEST, LONGEST)
    return [*(text[at : at + LONGEST] for at in starts), text[-LONGEST:]]


class Search:
    def __init__(self, patterns: Iterable[str]) -> None:
        """None is longer than LONGEST."""
        anchors, short, self._long = set[str](), set[str](), set[int]()
        for pattern in patterns:
            anchors.add(pattern[:_ANCHOR])
            if len(pattern) == LONGEST:
                self._long.add(hash(pattern))
            else:
                short.add(pattern)
        self._sorted = sorted(short)
        # For each short pattern, the longest other one that it begins with.
        self._prefix: list[int] = []
        for index, pattern in enumerate(self._sorted):
            self._prefix.append(self._longest_prefix(pattern, index - 1))
        kind = Implementation.ContiguousNFA
        self._anchors = AhoCorasick(anchors, store_patterns=False, implementation=kind)

    def _longest_prefix(self, text: str, index: int) -> int:
        """`index` is the last pattern that does not sort after the text."""
        while index >= 0 and not text.startswith(self._sorted[index]):
            index = self._prefix[index]
        return index

    def matches(self, text: str) -> Iterator[tuple[int, str]]:
        """Every pattern, at every place where it stands."""
        for base in range(0, len(text), _WINDOW):
            window = text[base : base + _WINDOW + _ANCHOR]
            found = self._anchors.find_matches_as_indexes(window, overlapping=True)
            for start in {base + start for _, start, _ in found if start < _WINDOW}:
                rest = text[start : start + LONGEST]
                if self._long and hash(rest) in self._long:
                    yield start, rest
                index = self._longest_prefix(rest, bisect_right(self._sorted, rest) - 1)
                while index >= 0:
                    yield start, self._sorted[index]
                    index = self._prefix[index]
