"""Count what every test would have cost each case, and give the feed cursors of its own."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# Whose messages were pruned has not been recorded, so they may have been any problem's.
_NOTE_PRUNED = """
    INSERT INTO pruned_feed (problem, cursor)
    SELECT name, feed_position FROM retention, (SELECT name FROM problems UNION SELECT '') names
    WHERE feed_position > 0
"""


def upgrade() -> None:
    # `store/refold.py` fills this column.
    op.add_column(
        "case_totals",
        sa.Column("full_spend", sa.Numeric(24, 6), nullable=False, server_default="0"),
    )
    op.alter_column("case_totals", "full_spend", server_default=None)
    op.execute("DELETE FROM tallies WHERE name = 'spend_avoided'")

    # Readers have kept positions, which stay valid as the cursors of those messages.
    op.execute("ALTER TABLE feed ADD cursor bigint NOT NULL GENERATED ALWAYS AS (position) STORED")
    op.execute("ALTER TABLE feed ALTER cursor DROP EXPRESSION")
    op.create_index("feed_by_cursor", "feed", ["cursor"], unique=True)
    op.create_index("feed_by_case", "feed", ["case_id"])
    op.create_table(
        "pruned_feed",
        sa.Column("problem", sa.Text, primary_key=True),
        sa.Column("cursor", sa.BigInteger, nullable=False),
    )
    op.execute(_NOTE_PRUNED)
