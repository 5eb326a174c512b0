"""Let a worker say whether it seals, or why it refuses."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("workers", sa.Column("sealing", sa.Text))
