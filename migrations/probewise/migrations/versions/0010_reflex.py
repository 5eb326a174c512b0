"""Note until when a case waits for values that come without an order."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("cases", sa.Column("waits_until", sa.DateTime(timezone=True)))
    op.create_index(
        "cases_due", "cases", ["waits_until"], postgresql_where=sa.text("waits_until IS NOT NULL")
    )
