from sqlalchemy import Index

from takosumi.base.tables import Record


class DiscardRow(Record):
    """A blob that a row has let go of, until it is deleted. Its id is the blob's ref."""

    __tablename__ = "discarded_blobs"
    __table_args__ = (Index(None, "created_at"),)
    noun = "discarded blob"
