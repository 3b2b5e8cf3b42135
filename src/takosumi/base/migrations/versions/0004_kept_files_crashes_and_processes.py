"""Kept files, a plan's crashes, a node's patience, and the processes that run"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("state_versions", sa.Column("files_ref", sa.Text()))
    op.add_column("nodes", sa.Column("judges_from", sa.DateTime(timezone=True)))
    op.add_column("runs", sa.Column("process_id", sa.Text()))
    op.add_column("runs", sa.Column("crashes", sa.BigInteger(), nullable=False, server_default="0"))
    held = sa.text("checkpoint_ref IS NOT NULL")
    op.create_index(
        "ix_runs_checkpoint_ref",
        "runs",
        ["checkpoint_ref"],
        sqlite_where=held,
        postgresql_where=held,
    )
    op.create_table(
        "processes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Text(), nullable=False),
        sa.Column("alive_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("key_ids", sa.Text(), nullable=False),
        sa.Column("reads_key_file", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_processes"),
    )
