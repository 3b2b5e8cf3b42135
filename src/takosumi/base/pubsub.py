"""Wakes requests that wait for a Workspace or a log. Other processes are noticed by polling."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

POLL_SECONDS = 0.25


class PubSub:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, set[Callable[[], object]]] = defaultdict(set)
        self.closed = False

    def publish(self, topic: str) -> None:
        with self._lock:
            for wake in self._listeners.get(topic, ()):
                wake()

    @contextmanager
    def subscribe(self, *topics: str) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yields a pause that ends when it is worth looking again."""
        loop, event = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> object:
            return loop.call_soon_threadsafe(event.set)

        async def pause() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), POLL_SECONDS)
            event.clear()

        with self._lock:
            for topic in topics:
                self._listeners[topic].add(wake)
        try:
            yield pause
        finally:
            with self._lock:
                for topic in topics:
                    self._listeners[topic].discard(wake)
                    if not self._listeners[topic]:
                        del self._listeners[topic]
