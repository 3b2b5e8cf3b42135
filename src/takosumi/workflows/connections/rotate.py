"""Giving a Connection new values. It keeps its id, and so every binding."""

from takosumi.base.errors import Conflict, Invalid
from takosumi.ledger import access, connections, runs
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.capsules import configs
from takosumi.ledger.connections import Secrets, users
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.ledger.tables.runs import RunRow, Stage
from takosumi.schemas.connections import ConnectionRotation, Rotated
from takosumi.schemas.selection import full_name
from takosumi.workflows import reconciler
from takosumi.workflows.connections.verify import try_secrets
from takosumi.workflows.execution.secrets import remember_before_rotation
from takosumi.workflows.services import Services


def _merged(old: Secrets, request: ConnectionRotation) -> Secrets:
    held = {*old.values, *(file.env_name for file in old.files)}
    if unknown := [name for name in request.remove if name not in held]:
        raise Invalid(f"The Connection holds no {unknown[0]} to remove.")
    if not (request.values or request.files or request.remove or request.expires_at):
        raise Invalid("Give at least one new value or file.")
    named = {*request.values, *request.remove, *filter(None, (f.env_name for f in request.files))}
    paths = {file.path for file in request.files}
    kept = [file for file in old.files if file.env_name not in named and file.path not in paths]
    values = {name: value for name, value in old.values.items() if name not in named}
    return Secrets(values=values | request.values, files=[*kept, *request.files])


def rotate(s: Services, caller: Caller, connection_id: str, request: ConnectionRotation) -> Rotated:
    """An apply that has begun has its values in its job folder, and goes on with them."""
    with s.database.read() as db:
        before = access.load(db, caller, Action.WRITE, ConnectionRow, connection_id)
    connections.require_future(request.expires_at)
    secrets = _merged(connections.secrets_of(s.vault, before), request)
    connections.checked_use(s.recipes, before, secrets)
    test = try_secrets(s, caller, before, secrets)
    if test.status != "verified":
        message = f"The new values failed their test, so the old ones stay. {test.detail}"
        raise Conflict(message, reason="connection_test_failed")
    with s.database.write() as db:
        found = [db.get(CapsuleRow, row.id, lock=True) for row in users.capsules_of(db, before.id)]
        now = access.load(db, caller, Action.WRITE, ConnectionRow, before.id, lock=True)
        if now.revision != before.revision:
            raise Conflict("Someone has just rotated this Connection. Look at it, and try again.")
        for capsule in found:
            for name, it in configs.settings_of(db, capsule).secret_variables.items():
                if it.connection_id == now.id and it.key in request.remove:
                    raise Conflict(
                        f'"{full_name(capsule)}" takes its variable {name} from {it.key}.'
                    )
            remember_before_rotation(db, s, capsule)
        was_open = [run.id for capsule in found for run in runs.open_plans(db, capsule.id)]
        rotated = connections.replace_secrets(
            db, caller.account_id, s.vault, s.recipes, now, secrets, request.expires_at
        )
        reconciler.run(db, s)
        expired = [id for id in was_open if db.get(RunRow, id).stage == Stage.EXPIRED]
        return Rotated(
            connection=connections.with_users(db, rotated), test=test, expired_run_ids=expired
        )
