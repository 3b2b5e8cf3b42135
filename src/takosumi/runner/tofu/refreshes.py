"""How far a plan's refresh has come, and what took longest, from OpenTofu's event log."""

import heapq
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from takosumi.runner.tofu import events

_SLOWEST = 5
# A plan reads a data source with the events of an apply.
_STARTS, _ENDS = ("refresh_start", "apply_start"), ("refresh_complete", "apply_complete")
_MARKS = b'"type":"refresh_', b'"type":"apply_'


class Refreshes:
    def __init__(self, log: Path) -> None:
        self._log, self._offset = log, 0
        self._begun: dict[str, float] = {}
        self._took: dict[str, float] = {}
        self._first: float | None = None
        self.done = 0
        self.seconds: float | None = None  # from the first resource's start to the last one's end

    def catch_up(self) -> None:
        while True:
            lines, self._offset = events.read_new(self._log, self._offset)
            if not lines:
                return
            for line in (line for line in lines if any(mark in line for mark in _MARKS)):
                with suppress(KeyError, TypeError, ValueError, OverflowError):  # not OpenTofu's
                    self._note(events.parse(line))

    def _note(self, event: events.Event) -> None:
        kind, address = event["type"], events.text(event, "hook", "resource", "addr")
        at = datetime.fromisoformat(event["@timestamp"]).timestamp()
        if address and kind in _STARTS:
            self._begun[address] = at
        elif address and kind in _ENDS:
            began = self._begun.pop(address)
            self._took[address] = at - began
            if kind == "refresh_complete":
                self.done += 1
                self._first = min(self._first or began, began)
                self.seconds = max(self.seconds or 0, at - self._first)

    @property
    def slowest(self) -> list[tuple[str, float]]:
        return heapq.nlargest(_SLOWEST, self._took.items(), key=lambda item: item[1])
