"""Count what every test would have cost each case, in place of the tally of spend avoided."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # `store/refold.py` fills this column.
    op.add_column(
        "case_totals",
        sa.Column("full_spend", sa.Numeric(24, 6), nullable=False, server_default="0"),
    )
    op.alter_column("case_totals", "full_spend", server_default=None)
    op.execute("DELETE FROM tallies WHERE name = 'spend_avoided'")

    op.create_index("feed_by_case", "feed", ["case_id"])
