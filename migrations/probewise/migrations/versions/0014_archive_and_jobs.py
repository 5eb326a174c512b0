"""Add the archive's column and the one way to delete events, and the tables of jobs."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("cases", sa.Column("archive", sa.Text))
    archived, set_aside = sa.text("archive IS NOT NULL"), sa.text("fault IS NOT NULL")
    op.create_index("cases_archived", "cases", ["archive"], postgresql_where=archived)
    op.create_index("inbox_set_aside", "inbox", ["id"], postgresql_where=set_aside)
    _allow_archiving()
    _create_jobs()


def _allow_archiving() -> None:
    """Let the services delete a bundle's events, if all are sealed and an event names it."""
    op.execute("DROP TRIGGER append_only ON events")
    op.execute("""
        CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events FOR EACH STATEMENT
        WHEN (current_setting('probewise.archiving', true) IS DISTINCT FROM 'on')
        EXECUTE FUNCTION refuse_change()
    """)
    schema = op.get_bind().scalar(sa.text("SELECT quote_ident(current_schema())"))
    op.execute(f"""
        CREATE FUNCTION delete_archived_events(bundle text) RETURNS void
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = {schema}, pg_temp AS $$
        DECLARE
            administration CONSTANT uuid = '00000000-0000-0000-0000-000000000000';
            without_seal bigint;
        BEGIN
            IF NOT EXISTS (
                SELECT FROM events
                WHERE case_id = administration AND type = 'cases.archived'
                  AND xmin = CAST(pg_current_xact_id() AS xid)
                  AND CAST(body AS json) -> 'data' ->> 'bundle' = bundle
            ) THEN
                RAISE EXCEPTION 'no new event records this bundle'
                    USING ERRCODE = 'insufficient_privilege';
            END IF;
            PERFORM set_config('probewise.archiving', 'on', true);
            WITH deleted AS (
                DELETE FROM events WHERE case_id <> administration
                    AND case_id = ANY(ARRAY(SELECT id FROM cases WHERE archive = bundle))
                RETURNING case_id, sequence
            )
            SELECT count(*) INTO without_seal
            FROM (SELECT case_id, max(sequence) AS last FROM deleted GROUP BY case_id) heads
            WHERE NOT EXISTS (SELECT FROM leaves WHERE case_id = heads.case_id AND sequence = last);
            IF without_seal > 0 THEN
                RAISE EXCEPTION 'events without a seal cannot be archived'
                    USING ERRCODE = 'insufficient_privilege';
            END IF;
            PERFORM set_config('probewise.archiving', 'off', true);
        END $$
    """)


def _create_jobs() -> None:
    time = sa.DateTime(timezone=True)
    op.add_column(
        "workers", sa.Column("runs_jobs", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Uuid, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("queue", sa.Text, nullable=False),
        sa.Column("routine", sa.Boolean, nullable=False),
        sa.Column("parent", sa.Uuid, sa.ForeignKey("jobs.id", ondelete="CASCADE")),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("scope", ARRAY(sa.Text)),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("progress", sa.Double, nullable=False, server_default="0"),
        sa.Column("attempt", sa.Integer, nullable=False, server_default="0"),
        sa.Column("deaths", sa.Integer, nullable=False, server_default="0"),
        sa.Column("worker", sa.Text),
        sa.Column("result", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("created_at", time, nullable=False, server_default=sa.func.now()),
        sa.Column("seen_at", time, nullable=False, server_default=sa.func.now()),
        sa.Column("started_at", time),
        sa.Column("ended_at", time),
    )
    op.create_index("jobs_open", "jobs", ["id"], postgresql_where=sa.text("ended_at IS NULL"))
    op.create_index("jobs_ended", "jobs", ["routine", "ended_at"])
    op.create_index("jobs_by_parent", "jobs", ["parent"])
    op.create_table(
        "job_files",
        sa.Column("job", sa.Uuid, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("piece", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
