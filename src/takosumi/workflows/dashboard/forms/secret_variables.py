"""Keeping the secret values that someone typed into a form in a Connection of their own."""

from contextlib import suppress

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.ledger import connections
from takosumi.ledger.access import Caller
from takosumi.schemas.capsules import SecretReference
from takosumi.schemas.connections import secrets_connection
from takosumi.workflows.services import Services

References = dict[str, SecretReference]


def keep(
    db: Session, caller: Caller, s: Services, workspace_id: str, name: str, secrets: dict[str, str]
) -> References:
    if not secrets:
        return {}
    request, keys = secrets_connection(workspace_id, name, secrets)
    made = connections.create(db, caller, s.vault, s.recipes, request)
    connections.mark_verified(db, made.id)
    return {name: SecretReference(connection_id=made.id, key=key) for name, key in keys.items()}


def drop(db: Session, caller: Caller, references: References) -> None:
    """Secrets that end up unused are not left behind."""
    for connection_id in {reference.connection_id for reference in references.values()}:
        with suppress(NotFound):
            connections.revoke(db, caller, connection_id)
