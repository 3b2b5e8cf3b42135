"""Trials, what a plan keeps for others to read, and what follows a pull request's merge"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TEXTS = {
    "runs": ["generated_config_ref"],
    "plans": ["json_ref", "planned_outputs", "fingerprints", "earlier_review"],
    "approvals": ["carried_from"],
    "pull_requests": ["base_commit", "merge_commit", "queue_entry", "queue_commit"],
}
_LISTS = {
    "forge_links": ["trusted_bots"],
    "pull_requests": ["commanders", "conflicts", "scan_errors", "pending", "followed"],
}
_FLAGS = {"source_snapshots": ["is_trial"], "forge_links": ["details", "is_renamed"]}


def upgrade() -> None:
    for table, names in _TEXTS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    for table, names in _LISTS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default="[]"))
    for table, names in _FLAGS.items():
        for name in names:
            no = sa.text("FALSE")
            op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=no))
    op.add_column("forge_links", sa.Column("repository_id", sa.BigInteger()))
    op.add_column("pull_requests", sa.Column("merged_at", sa.DateTime(timezone=True)))
    op.add_column("pull_requests", sa.Column("followed_until", sa.DateTime(timezone=True)))
    op.create_index(
        "ix_pull_requests_source_id_followed_until",
        "pull_requests",
        ["source_id", "followed_until"],
    )
    op.execute("UPDATE runs SET kind = 'trial' WHERE kind = 'pull_request_plan'")
    op.execute("UPDATE source_snapshots SET is_trial = TRUE WHERE pull_request_id IS NOT NULL")
    op.drop_column("source_snapshots", "pull_request_id")
