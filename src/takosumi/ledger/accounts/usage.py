"""Noting when a token was last used, without making its request wait for a write."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

from takosumi.base.database import Database
from takosumi.base.ids import now
from takosumi.base.retry import TRANSIENT
from takosumi.ledger.tables.accounts import TokenRow


class TokenUsage:
    def __init__(self, database: Database) -> None:
        self._database, self._writer = database, ThreadPoolExecutor(1, "token-usage")
        self._minute, self._noted = 0, set[str]()

    def note(self, token_id: str) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._noted = minute, set()
        if token_id not in self._noted:
            self._noted.add(token_id)
            self._writer.submit(self._write, token_id, now())

    def wait(self) -> None:
        """Until all that was noted is written."""
        self._writer.submit(int).result()

    def _write(self, token_id: str, moment: datetime) -> None:
        with suppress(*TRANSIENT), self._database.write() as db:
            db.update_where(TokenRow, TokenRow.id == token_id, last_used_at=moment)
