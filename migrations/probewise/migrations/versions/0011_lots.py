"""Count the units of each lot, since its first ones get every test."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "lots",
        sa.Column("problem", sa.Text, primary_key=True),
        sa.Column("lot", sa.Text, primary_key=True),
        sa.Column("units", sa.BigInteger, nullable=False),
    )
