from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from takosumi.base.tables import Record


class NodeRow(Record):
    __tablename__ = "nodes"
    noun = "node"

    lease_ends_at: Mapped[datetime] = mapped_column()
    pools: Mapped[list[str]] = mapped_column()
