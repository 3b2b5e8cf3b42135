"""The one table of DBOS that we read, where the answer must come from our own transaction.

Its API opens another connection. The minor version is pinned, and a test checks the table.
"""

import sqlalchemy as sa

from takosumi.base.database import Session


def workflow_status(db: Session) -> sa.TableClause:
    """DBOS's record of the jobs that it was given."""
    names = ("workflow_uuid", "queue_name", "status", "priority", "executor_id")
    schema = None if db.connection.dialect.name == "sqlite" else "dbos"
    return sa.table("workflow_status", *map(sa.column, names), schema=schema)


def is_open(known: sa.TableClause) -> sa.ColumnElement[bool]:
    """Word for word the condition of DBOS's index."""
    return known.c.status.op("IN")(sa.literal_column("('ENQUEUED', 'PENDING')"))
