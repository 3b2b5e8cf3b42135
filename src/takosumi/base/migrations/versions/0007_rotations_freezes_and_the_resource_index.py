"""Rotated and revoked Connections and their users, freezes, and the index of resources"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TIME, _NO = sa.DateTime(timezone=True), sa.text("FALSE")


def _required(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]


def _owned(table: str, *columns: sa.Column[str]) -> None:
    op.create_table(
        table,
        *_required("id", "workspace_id"),
        *columns,
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.ForeignKeyConstraint(
            ["workspace_id"], ["workspaces.id"], name=f"fk_{table}_workspace_id"
        ),
    )


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def _columns() -> None:
    for table, name, default in (
        ("connections", "changed_in", "{}"),
        ("capsules", "freezes", "[]"),
        ("runs", "rotations", "{}"),
    ):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=default))
    for table, name in (("capsules", "needs_index"), ("run_groups", "upgrade_providers")):
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=_NO))
    op.add_column("connections", sa.Column("expiry_told", sa.Text()))
    op.add_column("connections", sa.Column("rotated_at", _TIME))
    op.add_column(
        "connections", sa.Column("revision", sa.BigInteger(), nullable=False, server_default="0")
    )
    op.add_column("capsules", sa.Column("status_when_disabled", sa.Text()))
    op.add_column("dependencies", sa.Column("state_variable", sa.Text()))
    op.add_column("sources", sa.Column("removed_at", _TIME))
    _index("connections", "expires_at")
    _index("sources", "auth_connection_id")
    flagged = sa.text("needs_index")
    op.create_index(
        "ix_capsules_workspace_id",
        "capsules",
        ["workspace_id"],
        sqlite_where=flagged,
        postgresql_where=flagged,
    )
    op.execute(
        "UPDATE capsules SET needs_index = TRUE "
        "WHERE current_state_version_id IS NOT NULL AND status <> 'destroyed'"
    )


def _connection_uses() -> None:
    table = op.create_table(
        "connection_uses",
        *_required("connection_id", "capsule_id", "fields"),
        sa.PrimaryKeyConstraint("connection_id", "capsule_id", name="pk_connection_uses"),
        sa.ForeignKeyConstraint(
            ["capsule_id"], ["capsules.id"], name="fk_connection_uses_capsule_id"
        ),
    )
    _index("connection_uses", "capsule_id")
    query = (
        "SELECT capsules.id, settings FROM capsules "
        "JOIN install_configs ON install_configs.id = install_config_id"
    )
    uses: dict[tuple[str, str], list[dict[str, str]]] = {}
    for capsule_id, text in op.get_bind().execute(sa.text(query)).all():
        settings, found = json.loads(text), []
        for it in settings.get("providerBindings") or []:
            label = ".".join(filter(None, [it["moduleLocalName"], it.get("childAlias")]))
            found.append((it["connectionId"], {"kind": "provider", "name": label}))
        for name, it in (settings.get("secretVariables") or {}).items():
            found.append((it["connectionId"], {"kind": "variable", "name": name}))
        for id in settings.get("environmentConnections") or []:
            found.append((id, {"kind": "environment"}))
        for id, field in found:
            uses.setdefault((id, capsule_id), []).append(field)
    rows = [
        {"connection_id": id, "capsule_id": capsule_id, "fields": json.dumps(fields)}
        for (id, capsule_id), fields in uses.items()
    ]
    op.bulk_insert(table, rows)


def upgrade() -> None:
    _columns()
    _connection_uses()
    _owned("revoked_connections", sa.Column("display_name", sa.Text()))
    _owned("freezes", *_required("selection", "mark"))
    _index("freezes", "workspace_id")
    op.create_table(
        "resources",
        *_required("workspace_id", "capsule_id", "key", "address", "folded", "type", "module"),
        *_required("provider_source", "provider_name"),
        sa.Column("is_tainted", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "capsule_id", "key", name="pk_resources"),
    )
    _index("resources", "workspace_id", "type", "capsule_id", "key")
    _index("resources", "workspace_id", "provider_name", "capsule_id", "key")
    op.create_table(
        "resource_terms",
        *_required("capsule_id"),
        sa.Column("term", sa.LargeBinary(), nullable=False),
        *_required("workspace_id"),
        sa.PrimaryKeyConstraint("capsule_id", "term", name="pk_resource_terms"),
    )
    _index("resource_terms", "workspace_id", "term", "capsule_id")
