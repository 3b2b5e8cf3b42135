"""`Prefer: wait=N` holds an answer until there is news, so that clients need not poll."""

import re
import time
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Header
from fastapi.concurrency import run_in_threadpool

from takosumi.base.pubsub import PubSub

T = TypeVar("T")
_LONGEST_WAIT = 60

Prefer = Annotated[str | None, Header(description=f"`wait=N`: up to {_LONGEST_WAIT} seconds.")]


async def wait_for(
    pubsub: PubSub,
    topic: str,
    prefer: str | None,
    seen: T,
    look: Callable[[], T],
    is_awaited: Callable[[T], bool],
) -> T:
    wanted = re.search(r"\bwait\s*=\s*\"?(\d{1,9})", prefer or "", re.I | re.A)
    if not wanted or is_awaited(seen):
        return seen
    deadline = time.monotonic() + min(int(wanted[1]), _LONGEST_WAIT)
    with pubsub.subscribe(topic) as pause:
        while True:
            seen = await run_in_threadpool(look)
            if is_awaited(seen) or pubsub.closed or time.monotonic() >= deadline:
                return seen
            await pause()
