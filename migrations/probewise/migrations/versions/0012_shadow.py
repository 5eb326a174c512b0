"""Note which model runs in shadow, and which cases are on trial or only rehearsed."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("problems", sa.Column("shadow_model", sa.Integer))
    op.add_column("cases", sa.Column("on_trial", sa.Integer))
    op.add_column(
        "cases", sa.Column("rehearsal", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_index(
        "cases_on_trial",
        "cases",
        ["problem", "on_trial", "id"],
        postgresql_where=sa.text("on_trial IS NOT NULL"),
    )
