"""What the reconciler keeps, and orders that do not rest on the clock"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_NUMBER = """
UPDATE {table} SET number = counted.number
FROM (
    SELECT id, ROW_NUMBER() OVER (PARTITION BY {owner} ORDER BY created_at, id) AS number
    FROM {table} WHERE {owner} IS NOT NULL
) AS counted
WHERE {table}.id = counted.id
"""
_VOID_INVITATIONS = """
DELETE FROM invitations WHERE EXISTS (
    SELECT 1 FROM members JOIN accounts ON accounts.id = members.account_id
    WHERE members.workspace_id = invitations.workspace_id AND accounts.email = invitations.email
        AND members.updated_at > invitations.created_at
)
"""
# Auto-update would otherwise undo a rollback that is in force.
_PAUSE = """
UPDATE capsules SET is_paused = TRUE
WHERE auto_update_by IS NOT NULL AND EXISTS (
    SELECT 1 FROM runs AS applied
    JOIN source_snapshots AS deployed ON deployed.id = applied.source_snapshot_id
    JOIN runs AS earlier ON earlier.capsule_id = applied.capsule_id
    JOIN source_snapshots AS newer ON newer.id = earlier.source_snapshot_id
    WHERE applied.id = capsules.applied_run_id
        AND earlier.kind = 'plan' AND earlier.apply_started_at IS NOT NULL
        AND earlier.number < applied.number AND newer.number > deployed.number
        AND newer.archive_digest <> deployed.archive_digest
)
"""


def _add(table: str, name: str, kind: type[sa.types.TypeEngine[Any]], default: str) -> None:
    op.add_column(table, sa.Column(name, kind(), nullable=False, server_default=sa.text(default)))


def _index(table: str, *columns: str, where: str | None = None) -> None:
    only = sa.text(where) if where else None
    name = "_".join(["ix", table, *columns])
    op.create_index(name, table, list(columns), sqlite_where=only, postgresql_where=only)


def upgrade() -> None:
    op.add_column("install_configs", sa.Column("fallback_id", sa.Text()))
    for name in ("failed_sync_run_id", "run_group_id", "condition", "hold"):
        op.add_column("capsules", sa.Column(name, sa.Text()))
    op.add_column("capsules", sa.Column("recheck_at", sa.DateTime(timezone=True)))
    for name in ("is_paused", "needs_person", "is_announced"):
        _add("capsules", name, sa.Boolean, "FALSE")
    _add("capsules", "discards", sa.BigInteger, "0")
    _add("capsules", "head_origin", sa.Text, "'fetched'")
    _add("capsules", "same_code", sa.Text, "'[]'")
    _index("capsules", "workspace_id", "name", where="needs_person")
    _index("capsules", "recheck_at", where="recheck_at IS NOT NULL")

    for table, owner in (("runs", "capsule_id"), ("source_snapshots", "source_id")):
        _add(table, "number", sa.BigInteger, "0")
        op.execute(_NUMBER.format(table=table, owner=owner))
        op.drop_index(f"ix_{table}_{owner}_created_at_id", table)
        _index(table, owner, "number", "id")
    op.drop_index("ix_source_snapshots_source_id_ref_path_created_at", "source_snapshots")
    _index("source_snapshots", "source_id", "ref", "path", "number")

    _add("interface_bindings", "number", sa.BigInteger, "0")
    op.execute(_NUMBER.format(table="interface_bindings", owner="interface_id"))
    op.execute(_VOID_INVITATIONS)
    op.execute(_PAUSE)
    op.execute("UPDATE capsules SET recheck_at = created_at WHERE status <> 'destroyed'")
