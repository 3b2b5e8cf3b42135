"""A Run's preview, the progress of its refresh, and where its time went"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("preview", "preview_ref", "refresh_progress", "timings"):
        op.add_column("runs", sa.Column(name, sa.Text()))
