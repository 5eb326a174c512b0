"""Note how long a case waits for values without an order, and what others have ordered."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("cases", sa.Column("waits_until", sa.DateTime(timezone=True)))
    op.create_index(
        "cases_due", "cases", ["waits_until"], postgresql_where=sa.text("waits_until IS NOT NULL")
    )
    op.create_table(
        "outside_orders",
        sa.Column("reference", sa.Text, primary_key=True),
        sa.Column("problem", sa.Text, primary_key=True),
        sa.Column("test", sa.Text, primary_key=True),
        sa.Column(
            "created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()
        ),
    )
