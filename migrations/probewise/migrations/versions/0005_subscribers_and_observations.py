"""Let a subscriber pause or stop its deliveries, and keep FHIR Observations to be read back."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.add_column(
        "webhooks", sa.Column("paused_until", time, nullable=False, server_default=sa.func.now())
    )
    op.add_column("webhooks", sa.Column("stopped_at", time))
    op.create_table(
        "observations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("actor", sa.Text, primary_key=True),
        sa.Column("problem", sa.Text),
        sa.Column("case_id", sa.Uuid(as_uuid=False)),
        sa.Column("attempt", sa.Text),
        sa.Column("names", ARRAY(sa.Text), nullable=False),
        sa.Column("versions", ARRAY(sa.Text), nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
