"""Give ages to what is pruned, count held messages by sender, and let workers name problems."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0006"
down_revision = "0005"

_NEVER_SEARCHED = (
    ("events", "body"),
    ("events", "hash"),
    ("cases", "state"),
    ("feed", "body"),
    ("outbox", "body"),
    ("inbox", "input"),
    ("idempotency", "body"),
    ("idempotency", "headers"),
    ("leaves", "hash"),
    ("unsealed", "hash"),
)


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "retention",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("began_at", time, nullable=False, server_default=sa.func.now()),
        sa.Column("feed_position", sa.BigInteger, nullable=False),
    )
    op.execute("INSERT INTO retention (id, feed_position) VALUES (1, 0)")

    op.add_column(
        "seen", sa.Column("created_at", time, nullable=False, server_default=sa.func.now())
    )
    op.create_index("seen_by_age", "seen", ["created_at"])
    op.create_index("deliveries_by_position", "deliveries", ["position"])

    op.add_column("held", sa.Column("resolved_at", time))
    op.execute("UPDATE held SET resolved_at = now() WHERE status <> 'held'")
    is_resolved, is_held = sa.text("resolved_at IS NOT NULL"), sa.text("status = 'held'")
    op.create_index("held_resolved", "held", ["resolved_at"], postgresql_where=is_resolved)
    op.create_index("held_by_sender", "held", ["actor"], postgresql_where=is_held)
    # Every opening searches this index, and would read through its list of pending entries.
    op.execute("ALTER INDEX held_awaiting SET (fastupdate = off)")

    # No query filters by these, and sorting them is most of what ANALYZE costs.
    for table, column in _NEVER_SEARCHED:
        op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STATISTICS 0")

    # With room on its page, a case is updated without new entries in its five indexes.
    op.execute("ALTER TABLE cases SET (fillfactor = 70)")

    op.add_column("workers", sa.Column("problems", ARRAY(sa.Text)))
