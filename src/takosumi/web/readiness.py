"""Whether database, storage and disk can serve. Anyone may ask, so all share one look at each."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import obstore
import sqlalchemy as sa
import structlog
from obstore.store import LocalStore

from takosumi.base import background
from takosumi.base.errors import Refusal, Unavailable
from takosumi.base.retry import safe_summary
from takosumi.base.settings import MiB
from takosumi.workflows.services import Services

log = structlog.get_logger()
_PATIENCE_SECONDS = 3


class NotReady(Refusal):
    status, code = 503, "feature_unavailable"

    def __init__(self, parts: list[str]) -> None:
        message = f"The server cannot use its {' or '.join(parts)}. Try again shortly."
        super().__init__(message, unavailable=parts)
        self.headers = {"Retry-After": "2"}


def _ask_database(s: Services) -> None:
    with s.database.read() as db:
        db.execute(sa.select(1))


def _ask_storage(s: Services) -> None:
    store = s.blobs.store
    if not isinstance(store, LocalStore):
        # A listing, because S3 answers a read of a missing key and of a missing bucket alike.
        obstore.list_with_delimiter(store, "probes")
    elif not os.access(f"{store.prefix}/", os.W_OK | os.X_OK):
        raise Unavailable(f"{store.prefix} is not a folder that can be written to")


def _ask_disk(s: Services) -> None:
    """Runs are stopped well before this. What is left is needed to store their state."""
    if shutil.disk_usage(s.settings.data_dir).free < min(s.settings.disk_reserve // 8, 32 * MiB):
        raise Unavailable(f"The disk of {s.settings.data_dir} is full")


class _Probe:
    """For the event loop only. A look that hangs is not joined by a second."""

    def __init__(self, part: str, ask: Callable[[], None], fresh_seconds: float) -> None:
        self.part, self._ask, self._fresh_seconds = part, ask, fresh_seconds
        self._look: Future[bool] | None = None
        self._began = 0.0

    def _answers(self) -> bool:
        try:
            self._ask()
        except Exception as error:
            log.warning("Not ready", part=self.part, error=safe_summary(error))
            return False
        return True

    async def is_up(self) -> bool:
        look, moment = self._look, time.monotonic()
        if look is None or (look.done() and moment >= self._began + self._fresh_seconds):
            self._look = look = background.submit(self._answers)
            self._began = moment
        if not look.done() and (left := self._began + _PATIENCE_SECONDS - moment) > 0:
            await asyncio.wait([asyncio.wrap_future(look)], timeout=left)
        return look.done() and look.result()


class Readiness:
    def __init__(self, s: Services) -> None:
        self._probes = [
            _Probe("database", partial(_ask_database, s), 1),
            _Probe("storage", partial(_ask_storage, s), 5),
            _Probe("disk", partial(_ask_disk, s), 1),
        ]

    async def parts(self) -> dict[str, bool]:
        found = await asyncio.gather(*(probe.is_up() for probe in self._probes))
        return {probe.part: is_up for probe, is_up in zip(self._probes, found, strict=True)}

    async def require(self) -> None:
        if down := [part for part, is_up in (await self.parts()).items() if not is_up]:
            raise NotReady(down)
