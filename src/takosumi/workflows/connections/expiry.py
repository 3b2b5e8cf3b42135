"""Telling of a Connection that will soon expire, and its Capsules once it has."""

from takosumi.ledger import connections
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.workflows.notifications import events
from takosumi.workflows.services import Services


def tell_due(s: Services) -> None:
    with s.database.read() as db:
        due = [row.id for row in db.all(connections.expiring()) if connections.expiry_news(row)]
    for id in due:
        with s.database.write() as db:
            row = db.find(ConnectionRow, id, lock=True)
            if row and (news := connections.expiry_news(row)):
                connections.mark_expiry_told(db, row)
                if news == "soon":
                    events.connection_expiring(db, s, connections.with_users(db, row))
