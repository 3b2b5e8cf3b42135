"""Snapshots that share their blobs, and whose files expire"""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_TABLE = "source_snapshots"


def _index(condition: str, *columns: str) -> None:
    name, where = f"ix_{_TABLE}_{'_'.join(columns)}", sa.text(condition)
    op.create_index(name, _TABLE, list(columns), sqlite_where=where, postgresql_where=where)


def upgrade() -> None:
    op.add_column(
        _TABLE,
        sa.Column("files_removed", sa.Boolean(), nullable=False, server_default=sa.text("FALSE")),
    )
    op.add_column(_TABLE, sa.Column("recheck_at", sa.DateTime(timezone=True)))
    op.execute("UPDATE source_snapshots SET recheck_at = created_at")
    _index("NOT files_removed", "workspace_id", "archive_digest", "created_at")
    _index("NOT files_removed", "archive_ref")
    _index("NOT files_removed", "tree_ref")
    _index("recheck_at IS NOT NULL", "created_at")
    op.create_index(
        "ix_install_configs_compatibility_report_id", "install_configs", ["compatibility_report_id"]
    )
