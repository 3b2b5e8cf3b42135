from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record


class NodeRow(Record):
    __tablename__ = "nodes"
    noun = "node"

    lease_ends_at: Mapped[datetime] = mapped_column()
    pools: Mapped[list[str]] = mapped_column()
    # Until then it gives no other node up: they may only just have come back too.
    judges_from: Mapped[datetime | None] = mapped_column()


class ProcessRow(Record):
    """A server or a worker that runs."""

    __tablename__ = "processes"
    noun = "process"

    node_id: Mapped[str] = mapped_column()
    alive_until: Mapped[datetime] = mapped_column()
    key_ids: Mapped[list[str]] = mapped_column()  # of the master keys that it has
    reads_key_file: Mapped[bool] = mapped_column()
