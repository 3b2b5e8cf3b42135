"""Each process says which master keys it has, so that a rotation cannot break one."""

import threading
from contextlib import suppress

from takosumi.base import keys
from takosumi.base.errors import SetupError
from takosumi.base.retry import TRANSIENT
from takosumi.ledger import nodes
from takosumi.workflows.services import Services


class Presence:
    def __init__(self, s: Services, role: str) -> None:
        """With the same role, a process takes the place of one that was killed."""
        self._s, self._id = s, f"{s.node_id} ({role})"
        self._ended = threading.Event()

    def start(self) -> None:
        self._note()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def end(self) -> None:
        self._ended.set()
        with self._s.database.write() as db:
            nodes.end_process(db, self._id)

    def _keep_up(self) -> None:
        while not self._ended.wait(self._s.settings.lease_seconds / 4):
            with suppress(*TRANSIENT, SetupError):
                self._note()

    def _note(self) -> None:
        s, settings = self._s, self._s.settings
        held, from_file = (
            list(map(keys.key_id, keys.master_keys(settings))),
            not settings.master_key,
        )
        with s.database.write() as db:
            nodes.note_process(
                db, self._id, s.node_id, settings.lease_seconds, held, reads_key_file=from_file
            )
