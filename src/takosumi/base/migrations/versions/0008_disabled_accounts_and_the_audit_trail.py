"""Disabled accounts, filters for the audit trail, and answers for forms sent twice"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_TIME = sa.DateTime(timezone=True)
_CAPSULE_OF = {
    "capsules": "id",
    "runs": "capsule_id",
    "state_versions": "capsule_id",
    "dependencies": "consumer_capsule_id",
    "output_shares": "producer_capsule_id",
    "install_plans": "capsule_id",
}
_REVOKE_REMOVED = """
UPDATE personal_access_tokens SET left_with_member = TRUE, revoked_at = (
    SELECT updated_at FROM members WHERE {same}
) WHERE revoked_at IS NULL AND EXISTS (SELECT 1 FROM members WHERE {same} AND status <> 'active')
""".format(
    same="members.workspace_id = personal_access_tokens.workspace_id "
    "AND members.account_id = personal_access_tokens.account_id"
)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def upgrade() -> None:
    op.add_column("accounts", sa.Column("disabled_at", _TIME))
    op.add_column("accounts", sa.Column("last_sign_in_at", _TIME))
    op.execute(
        "UPDATE accounts SET last_sign_in_at = "
        "(SELECT max(created_at) FROM sessions WHERE account_id = accounts.id)"
    )
    op.add_column(
        "personal_access_tokens",
        sa.Column(
            "left_with_member", sa.Boolean(), nullable=False, server_default=sa.text("FALSE")
        ),
    )
    op.execute(_REVOKE_REMOVED)
    op.add_column("activity", sa.Column("capsule_id", sa.Text()))
    owners = (
        f"(SELECT {column} FROM {table} t "
        "WHERE t.id = activity.target_id AND t.workspace_id = activity.workspace_id)"
        for table, column in _CAPSULE_OF.items()
    )
    op.execute(f"UPDATE activity SET capsule_id = coalesce({', '.join(owners)})")
    for column in ("actor_id", "capsule_id", "action"):
        _index("activity", "workspace_id", column, "created_at", "id")
    op.create_table(
        "account_events",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("actor_id", sa.Text()),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("account_id", sa.Text()),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_account_events"),
    )
    _index("account_events", "created_at", "id")
    _index("account_events", "account_id", "created_at", "id")
    op.create_table(
        "form_answers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.Column("expires_at", _TIME, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_form_answers"),
    )
    _index("form_answers", "expires_at")
