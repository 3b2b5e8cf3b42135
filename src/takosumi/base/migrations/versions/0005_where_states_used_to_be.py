"""Where a Capsule's state used to be, and which such places a Capsule reads"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("capsules", sa.Column("former_state", sa.Text()))
    op.add_column("capsules", sa.Column("state_reads", sa.Text()))
    op.create_index("ix_capsules_former_state", "capsules", ["former_state"])
    op.add_column("dependencies", sa.Column("former_state", sa.Text()))
    op.add_column("dependencies", sa.Column("sensitive", sa.Boolean()))
