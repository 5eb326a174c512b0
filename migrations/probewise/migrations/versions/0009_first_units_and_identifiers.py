"""Remember the unit of each attribute that declares none, and the identifiers of Observations."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0009"
down_revision = "0008"

# Earlier releases let units mix. The latest one stands, so that today's sender keeps working.
_NOTE_UNITS_IN_USE = """
    WITH stated AS (
        SELECT cases.problem, events.time, events.sequence, data ->> 'attribute' AS attribute,
            trim(data -> 'original' ->> 'unit') AS unit
        FROM events JOIN cases ON cases.id = events.case_id,
            LATERAL (SELECT events.body::json -> 'data' AS data) parsed
        WHERE events.type = 'result' AND events.body LIKE '%"original":%'
            AND data ->> 'value' IS NOT NULL
    ), latest AS (
        SELECT DISTINCT ON (problem, attribute) problem, attribute, unit
        FROM stated WHERE unit <> '' ORDER BY problem, attribute, time DESC, sequence DESC
    )
    INSERT INTO first_units (problem, attribute, unit)
    SELECT problem, attribute, unit FROM latest WHERE NOT EXISTS (
        SELECT FROM revisions WHERE revisions.problem = latest.problem
            AND definition::json -> 'attributes' -> latest.attribute ->> 'unit' IS NOT NULL
    )
"""


def upgrade() -> None:
    op.create_table(
        "first_units",
        sa.Column("problem", sa.Text, primary_key=True),
        sa.Column("attribute", sa.Text, primary_key=True),
        sa.Column("unit", sa.Text, nullable=False),
    )
    op.execute(_NOTE_UNITS_IN_USE)

    op.add_column(
        "observations",
        sa.Column("identifiers", ARRAY(sa.Text), nullable=False, server_default="{}"),
    )
    op.alter_column("observations", "identifiers", server_default=None)
    # An Observation without an id was named after its first identifier, by the same digest.
    op.execute("UPDATE observations SET identifiers = ARRAY[attempt] WHERE attempt IS NOT NULL")
    op.create_index(
        "observations_by_identifier", "observations", ["identifiers"], postgresql_using="gin"
    )
