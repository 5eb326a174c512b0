"""Index the orders that have expired, and the held messages that a case has taken."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    expired, applied = sa.text("status = 'expired'"), sa.text("status = 'applied'")
    op.create_index("orders_expired", "orders", ["deadline"], postgresql_where=expired)
    op.create_index("held_applied", "held", ["case_id"], postgresql_where=applied)
