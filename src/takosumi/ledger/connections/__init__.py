"""Connections: credentials that can be written and used, but never read back."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import Field

from takosumi.base.database import Session
from takosumi.base.errors import Conflict, Invalid
from takosumi.base.ids import new_id, now
from takosumi.base.paging import Window, page
from takosumi.base.vault import Vault
from takosumi.ledger import access, activity
from takosumi.ledger.access import Action, Caller
from takosumi.ledger.connections import rules, users
from takosumi.ledger.connections.catalog import Recipe
from takosumi.ledger.connections.pre_run import PreRun
from takosumi.ledger.tables.connections import ConnectionRow, RevokedConnectionRow
from takosumi.ledger.tables.workspaces import WorkspaceRow
from takosumi.schemas.common import Wire
from takosumi.schemas.connections import (
    EXPIRY_NOTICE,
    Connection,
    ConnectionCreate,
    ConnectionFile,
    ConnectionPage,
    ConnectionStatus,
    ConnectionTest,
    RecipeChoice,
    RecipeUse,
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


def with_users(db: Session, connection: ConnectionRow) -> Connection:
    found, count = users.of_connection(db, connection)
    return view(connection).model_copy(update={"used_by": found, "user_count": count})


def get(db: Session, caller: Caller, connection_id: str) -> Connection:
    return with_users(db, access.load(db, caller, Action.READ, ConnectionRow, connection_id))


def lock_names(db: Session, workspace_id: str) -> set[str | None]:
    """Those that are taken, and stay the only ones until this transaction ends."""
    db.get(WorkspaceRow, workspace_id, lock=True)
    query = sa.select(ConnectionRow.display_name).filter_by(workspace_id=workspace_id)
    return set(db.execute(query).scalars())


def create_named(
    db: Session, caller: Caller, vault: Vault, recipes: dict[str, Recipe], request: ConnectionCreate
) -> Connection:
    """For people, who choose a Connection by its name."""
    access.require(db, caller, Action.WRITE, request.workspace_id)
    if request.display_name in lock_names(db, request.workspace_id):
        message = (
            "There is already a Connection of this name. Rotate that one, or choose another name."
        )
        raise Conflict(message, reason="duplicate_connection")
    return create(db, caller, vault, recipes, request)


def require_future(expires_at: datetime | None) -> None:
    if expires_at and expires_at <= now():
        raise Invalid("expiresAt must lie in the future.")


def create(
    db: Session, caller: Caller, vault: Vault, recipes: dict[str, Recipe], request: ConnectionCreate
) -> Connection:
    access.require(db, caller, Action.WRITE, request.workspace_id)
    require_future(request.expires_at)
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


def checked_use(
    recipes: dict[str, Recipe], connection: ConnectionRow, secrets: Secrets
) -> RecipeUse | None:
    """Refuses values that a new Connection of its kind could not have."""
    use, recipe = connection.credential_recipe, recipe_of(recipes, connection)
    # New values may be for another way to sign in, but never turn stored keys into no keys.
    mode = use.auth_mode if use and recipe and use.auth_mode in recipe.pre_run else None
    if use and recipe and {*recipe.auth_modes.get(use.auth_mode, [""])} <= secrets.values.keys():
        mode = use.auth_mode
    request = ConnectionCreate(
        workspace_id=connection.workspace_id,
        provider=None if connection.provider == rules.ANY_PROVIDER else connection.provider,
        kind=connection.kind,
        credential_recipe=RecipeChoice(id=use.id, auth_mode=mode) if use else None,
        scope_hints=connection.scope_hints,
    )
    return rules.check(request.model_copy(update=dict(secrets)), recipes)[1]


def replace_secrets(
    db: Session,
    actor: str,
    vault: Vault,
    recipes: dict[str, Recipe],
    connection: ConnectionRow,
    secrets: Secrets,
    expires_at: datetime | None,
) -> ConnectionRow:
    """Lock the Capsules that use it first, so that no apply is claimed in between."""
    old = secrets_of(vault, connection)
    before, after = (
        {f.env_name or f.path: f.content for f in it.files} | it.values for it in (old, secrets)
    )
    changed = sorted(name for name in before | after if before.get(name) != after.get(name))
    revision = connection.revision + bool(changed)
    rotated = db.update(
        ConnectionRow,
        connection.id,
        credential_recipe=checked_use(recipes, connection, secrets),
        env_names=sorted(secrets.values),
        sealed_secrets=vault.seal(secrets, connection.id),
        verified_at=now(),
        rotated_at=now(),
        expires_at=expires_at,
        expiry_told=None,
        revision=revision,
        changed_in=connection.changed_in | dict.fromkeys(changed, revision),
    )
    users.mark_changed(db, connection.id)
    activity.record(db, actor, "connection.rotated", rotated, names=changed, expiresAt=expires_at)
    return rotated


def expiring(workspace_id: str | None = None) -> sa.Select[ConnectionRow]:
    """With those that have expired."""
    query = sa.select(ConnectionRow).where(ConnectionRow.expires_at < now() + EXPIRY_NOTICE)
    query = query.filter_by(workspace_id=workspace_id) if workspace_id else query
    return query.order_by(ConnectionRow.expires_at)


def expiry_news(connection: ConnectionRow) -> Literal["soon", "past"] | None:
    if connection.expires_at is None or connection.expires_at >= now() + EXPIRY_NOTICE:
        return None
    news: Literal["soon", "past"] = "past" if status_of(connection) == "expired" else "soon"
    return None if news == connection.expiry_told else news


def mark_expiry_told(db: Session, connection: ConnectionRow) -> None:
    users.mark_changed(db, connection.id)
    news = expiry_news(connection)
    db.update(ConnectionRow, connection.id, expiry_told=news, updated_at=connection.updated_at)


def mark_verified(db: Session, connection_id: str) -> None:
    """Without a test, for values that there is no service to try on."""
    db.update(ConnectionRow, connection_id, verified_at=now())


def record_test(db: Session, caller: Caller, tested: ConnectionRow, test: ConnectionTest) -> None:
    """One that fails cannot be used until it passes again."""
    connection_id = tested.id
    if (
        access.load(db, caller, Action.WRITE, ConnectionRow, tested.id, lock=True).revision
        != tested.revision
    ):
        raise Conflict("The Connection was rotated while it was tested. Test it again.")
    users.mark_changed(db, connection_id)
    verified_at = now() if test.status == "verified" else None
    connection = db.update(ConnectionRow, connection_id, verified_at=verified_at)
    facts = {"status": test.status, "checked": test.checked}
    activity.record(db, caller.account_id, "connection.tested", connection, None, **facts)


def label(connection: ConnectionRow) -> str:
    return f'The Connection "{connection.display_name or connection.id}"'


def usable(db: Session, workspace_id: str, connection_id: str) -> ConnectionRow:
    connection = db.find(ConnectionRow, connection_id)
    if connection is None or connection.workspace_id != workspace_id:
        gone = db.find(RevokedConnectionRow, connection_id)
        problem = f"Connection {connection_id} was revoked, or is not in this Workspace."
        if gone and gone.workspace_id == workspace_id:
            problem = f'The Connection "{gone.display_name or gone.id}" was revoked.'
        raise Conflict(f"{problem} Use another.", reason="provider_connection_setup_required")
    if (status := status_of(connection)) != "verified":
        advice = "Rotate it." if status == "expired" else "Test it, or rotate it."
        message = f"{label(connection)} is {status}. {advice}"
        raise Conflict(message, reason="provider_connection_not_ready")
    return connection


def revoke(db: Session, caller: Caller, connection_id: str) -> None:
    connection = access.load(db, caller, Action.WRITE, ConnectionRow, connection_id)
    used_by = with_users(db, connection).users(20) or None
    if db.delete(ConnectionRow, ConnectionRow.id == connection.id):
        db.insert(
            RevokedConnectionRow,
            id=connection.id,
            workspace_id=connection.workspace_id,
            display_name=connection.display_name,
        )
        users.mark_changed(db, connection.id)
        activity.record(db, caller.account_id, "connection.revoked", connection, usedBy=used_by)


def list_connections(
    db: Session, caller: Caller, workspace_id: str, window: Window
) -> ConnectionPage:
    access.require(db, caller, Action.READ, workspace_id)
    rows, cursor = page(db, ConnectionRow, window, ConnectionRow.workspace_id == workspace_id)
    return ConnectionPage(connections=[with_users(db, row) for row in rows], next_cursor=cursor)
