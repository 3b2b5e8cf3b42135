"""Change counts, remembered secrets and the kind of a state edit"""

import json
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KINDS = {"create": "create", "update": "update", "delete": "destroy", "forget": "forget"}
_PLANS = sa.text("SELECT id, resources FROM plans WHERE id > :after ORDER BY id LIMIT 500")
_COUNT = sa.text("UPDATE runs SET changes = :changes WHERE id = :id")


def _counts(resources: str) -> str:
    """Only the stored diff knows of imports, moves and Outputs, so lists leave those out."""
    actions = (resource["actions"] for resource in json.loads(resources))
    kinds = ("replace" if len(steps) > 1 else _KINDS.get(steps[0]) for steps in actions)
    return json.dumps(Counter(filter(None, kinds)))


def upgrade() -> None:
    op.add_column("plans", sa.Column("secrets_ref", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("changes", sa.Text(), nullable=True))
    op.add_column("state_versions", sa.Column("sealed_secrets", sa.LargeBinary(), nullable=True))
    op.execute(
        "UPDATE runs SET kind = 'state_edit' WHERE kind = 'restore' AND plan_digest IS NOT NULL"
    )
    connection, after = op.get_bind(), ""
    while plans := connection.execute(_PLANS, {"after": after}).all():
        connection.execute(_COUNT, [{"id": id, "changes": _counts(found)} for id, found in plans])
        after = plans[-1].id
