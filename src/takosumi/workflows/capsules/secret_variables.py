"""Keeping the secret values that someone gives a Capsule in a Connection of its own."""

from contextlib import suppress

from takosumi.base.database import Session
from takosumi.base.errors import NotFound
from takosumi.ledger import connections
from takosumi.ledger.access import Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import Secrets, users
from takosumi.ledger.runs import latest_plans
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.schemas.capsules import SecretReference
from takosumi.schemas.connections import VARIABLE_PREFIX, secrets_connection, variable_keys
from takosumi.schemas.selection import full_name
from takosumi.workflows.execution.secrets import remember_before_rotation
from takosumi.workflows.services import Services

References = dict[str, SecretReference]


def create(
    db: Session,
    caller: Caller,
    s: Services,
    workspace_id: str,
    capsule: str,
    secrets: dict[str, str],
) -> References:
    if not secrets:
        return {}
    taken = connections.lock_names(db, workspace_id)
    request, keys = secrets_connection(workspace_id, capsule, secrets, taken)
    made = connections.create(db, caller, s.vault, s.recipes, request)
    connections.mark_verified(db, made.id)
    return {name: SecretReference(connection_id=made.id, key=key) for name, key in keys.items()}


def drop(db: Session, caller: Caller, references: References) -> None:
    """Secrets that end up unused are not left behind."""
    for connection_id in {reference.connection_id for reference in references.values()}:
        with suppress(NotFound):
            connections.revoke(db, caller, connection_id)


def _is_its_own(db: Session, capsule: CapsuleRow, row: ConnectionRow) -> bool:
    """One that was made for its variables, and that nobody has given to another Capsule."""
    is_for_variables = (row.display_name or "").endswith(" variables") and all(
        name.startswith(VARIABLE_PREFIX) for name in row.env_names
    )
    return is_for_variables and {it.id for it in users.capsules_of(db, row.id)} <= {capsule.id}


def _own(db: Session, capsule: CapsuleRow) -> tuple[dict[str, ConnectionRow], list[References]]:
    """Its own Connections, and what its present, applied and last planned configurations take."""
    runs = [db.find(RunRow, capsule.applied_run_id), *latest_plans(db, capsule.id, 1)]
    owners: list[CapsuleRow | RunRow] = [capsule, *filter(None, runs)]
    used = [configs.settings_of(db, owner).secret_variables for owner in owners]
    ids = dict.fromkeys(it.connection_id for references in used for it in references.values())
    rows = filter(None, (db.find(ConnectionRow, id, lock=True) for id in ids))
    return {row.id: row for row in rows if _is_its_own(db, capsule, row)}, used


def replace(
    db: Session, caller: Caller, s: Services, capsule: CapsuleRow, secrets: dict[str, str]
) -> References:
    """Each value takes the place of the one before, which is gone afterwards."""
    own, used = _own(db, capsule)
    if not own:
        return create(db, caller, s, capsule.workspace_id, full_name(capsule), secrets)
    remember_before_rotation(db, s, capsule)
    known = {n: it for some in reversed(used) for n, it in some.items() if it.connection_id in own}
    taken = {(it.connection_id, it.key) for some in used for it in some.values()}
    # A key that two variables share cannot take a new value for one of them.
    places = [(it.connection_id, it.key) for it in known.values()]
    found = {
        name: SecretReference(connection_id=it.connection_id, key=it.key)
        for name, it in known.items()
        if name in secrets and places.count((it.connection_id, it.key)) == 1
    }
    home = next(iter(own))
    keys = variable_keys(secrets.keys() - found, [key for id, key in taken if id == home])
    found |= {name: SecretReference(connection_id=home, key=key) for name, key in keys.items()}
    for id, row in own.items():
        if new := {it.key: secrets[name] for name, it in found.items() if it.connection_id == id}:
            old = connections.secrets_of(s.vault, row).values
            values = {key: value for key, value in old.items() if (id, key) in taken} | new
            renewed = Secrets(values=values, files=[])
            connections.replace_secrets(
                db, caller.account_id, s.vault, s.recipes, row, renewed, None
            )
    return found
