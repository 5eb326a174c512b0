"""Recognise a held message that is sent again, and free the panels that wait for nothing."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("held", sa.Column("fingerprint", sa.Uuid(as_uuid=False)))
    op.create_index(
        "held_by_fingerprint",
        "held",
        ["fingerprint"],
        postgresql_where=sa.text("fingerprint IS NOT NULL"),
    )
    # Release 0.1.0 left an order open if one of its values was withdrawn before the last came.
    # A check ends such an order, and does nothing to any other.
    op.execute("""
        INSERT INTO inbox (case_id, problem, actor, input)
        SELECT id, problem, 'probewise', '{"kind": "check"}' FROM cases
        WHERE id IN (SELECT case_id FROM orders WHERE status = 'open')
          AND strpos(state, '"withdrawn"') > 0
    """)
