"""Connections: credentials that can be written and used, but never read back."""

from pydantic import Field

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id, now
from takosumi.base.paging import Window, page
from takosumi.base.vault import Vault
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections import rules
from takosumi.ledger.connections.catalog import Recipe
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.ledger.tables.connections import ConnectionRow
from takosumi.schemas.common import Wire
from takosumi.schemas.connections import (
    Connection,
    ConnectionCreate,
    ConnectionFile,
    ConnectionPage,
    ConnectionStatus,
    ConnectionTest,
    ScopeHints,
)


class Secrets(Wire):
    values: dict[str, str] = Field(repr=False)
    files: list[ConnectionFile] = Field(repr=False)


def status_of(connection: ConnectionRow) -> ConnectionStatus:
    if connection.expires_at and connection.expires_at <= now():
        return "expired"
    return "verified" if connection.verified_at else "pending"


def hints_of(connection: ConnectionRow) -> ScopeHints:
    return connection.scope_hints or ScopeHints()


def recipe_of(recipes: dict[str, Recipe], connection: ConnectionRow) -> Recipe | None:
    """None for a Git credential, and if the operator has removed the recipe."""
    return recipes.get(use.id) if (use := connection.credential_recipe) else None


def pre_run_of(recipes: dict[str, Recipe], connection: ConnectionRow) -> PreRun | None:
    use, recipe = connection.credential_recipe, recipe_of(recipes, connection)
    return recipe.pre_run.get(use.auth_mode) if use and recipe else None


def secrets_of(vault: Vault, connection: ConnectionRow) -> Secrets:
    return Secrets.model_validate(vault.open(connection.sealed_secrets, connection.id))


def view(connection: ConnectionRow) -> Connection:
    use = connection.credential_recipe
    return Connection.of(
        connection,
        status=status_of(connection),
        provider_source=connection.provider,
        file_env_names=(use and use.file_env_names) or None,
        secret_partition=use and use.secret_partition,
    )


def create(
    db: Session, caller: Caller, vault: Vault, recipes: dict[str, Recipe], request: ConnectionCreate
) -> Connection:
    access.require(db, caller, Action.WRITE, request.workspace_id)
    if request.expires_at and request.expires_at <= now():
        raise Invalid("expiresAt must lie in the future.")
    provider, use = rules.check(request, recipes)
    connection_id = new_id("conn")
    connection = db.insert(
        ConnectionRow,
        id=connection_id,
        workspace_id=request.workspace_id,
        provider=provider,
        kind=request.kind,
        credential_recipe=use,
        display_name=request.display_name,
        env_names=sorted(request.values),
        scope_hints=request.scope_hints,
        expires_at=request.expires_at,
        sealed_secrets=vault.seal(
            Secrets(values=request.values, files=request.files), connection_id
        ),
    )
    activity.record(
        db, caller.account_id, "connection.created", connection, provider=connection.provider
    )
    return view(connection)


def mark_verified(db: Session, connection_id: str) -> None:
    """Without a test, for values that there is no service to try on."""
    db.update(ConnectionRow, connection_id, verified_at=now())


def record_test(db: Session, caller: Caller, connection_id: str, test: ConnectionTest) -> None:
    """One that fails cannot be used until it passes again."""
    access.load(db, caller, Action.WRITE, ConnectionRow, connection_id, lock=True)
    verified_at = now() if test.status == "verified" else None
    connection = db.update(ConnectionRow, connection_id, verified_at=verified_at)
    facts = {"status": test.status, "checked": test.checked}
    activity.record(db, caller.account_id, "connection.tested", connection, None, **facts)


def usable(db: Session, workspace_id: str, connection_id: str) -> ConnectionRow:
    connection = db.find(ConnectionRow, connection_id)
    if connection is None or connection.workspace_id != workspace_id:
        raise Conflict(
            f"Connection {connection_id} was revoked, or is not in this Workspace. Use another.",
            reason="provider_connection_setup_required",
        )
    if (status := status_of(connection)) != "verified":
        advice = "Replace it." if status == "expired" else "Test it: `takosumi connection test`."
        raise Conflict(
            f"Connection {connection.display_name or connection.id} is {status}. {advice}",
            reason="provider_connection_not_ready",
        )
    return connection


def revoke(db: Session, caller: Caller, connection_id: str) -> None:
    connection = access.load(db, caller, Action.WRITE, ConnectionRow, connection_id)
    if db.delete(ConnectionRow, ConnectionRow.id == connection.id):
        activity.record(db, caller.account_id, "connection.revoked", connection)


def list_connections(
    db: Session, caller: Caller, workspace_id: str, window: Window
) -> ConnectionPage:
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, ConnectionRow, window, ConnectionRow.workspace_id == workspace_id)
    return ConnectionPage(connections=list(map(view, rows)), next_cursor=cursor)
