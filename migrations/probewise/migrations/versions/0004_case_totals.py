"""Count the cases as they stand by their first day, and what they cost after their label."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# Bodies are canonical JSON, so a member can be found as text. PostgreSQL cannot read an escaped
# NUL, which no label holds. No model of release 0.1.0 knows today's practice.
_COUNT = r"""
    WITH standing AS (
        SELECT opened_at, problem, status, label, spent, history.*, answer.*,
               replace(state, '\u0000', '\u0020')::json ->> 'outcome' AS outcome
        FROM cases, LATERAL (
            SELECT min(time) FILTER (WHERE type = 'label') AS finished_at,
                   min(sequence) FILTER (
                       WHERE type IN ('policy_label', 'label', 'referral')
                   ) AS first_ending,
                   count(*) FILTER (
                       WHERE type = 'charge' AND strpos(body, '"kind"\:"test"') > 0
                   ) AS tests
            FROM events WHERE case_id = cases.id
        ) history, LATERAL (
            SELECT min((data ->> 'revision')::int) AS revision,
                   bool_or(data ->> 'label' IS NOT NULL) AS has_answer
            FROM (
                SELECT replace(body, '\u0000', '\u0020')::json -> 'data' AS data FROM events
                WHERE case_id = cases.id AND type = 'decision' AND sequence < first_ending
            ) decisions
        ) answer
        WHERE sequence > 0
    )
    INSERT INTO case_totals
    SELECT (opened_at AT TIME ZONE 'UTC')::date,
           problem,
           CASE WHEN status = 'labelled' AND has_answer THEN revision ELSE 0 END,
           status,
           coalesce(label, ''),
           coalesce(outcome, ''),
           0,
           count(*),
           sum(spent),
           sum(tests),
           coalesce(sum(extract(epoch FROM finished_at - opened_at)), 0),
           0,
           0
    FROM standing GROUP BY 1, 2, 3, 4, 5, 6
"""
# Release 0.1.0 has counted the tests of the label's own batch, whose events share their time.
_ADD_LATER_CHARGES = r"""
    WITH later AS (
        SELECT problem, body::json -> 'data' AS charge, events.time > first.time AS is_uncounted
        FROM cases JOIN events ON events.case_id = cases.id AND type = 'charge', LATERAL (
            SELECT min(sequence) AS sequence, min(time) AS time FROM events
            WHERE case_id = cases.id AND type = 'label'
        ) first
        WHERE events.sequence > first.sequence
    )
    INSERT INTO tallies (name, labels, shard, amount)
    SELECT 'finished_spend', ARRAY[problem], 0, sum((charge ->> 'amount')::numeric)
    FROM later GROUP BY problem
    UNION ALL
    SELECT 'finished_tests', ARRAY[problem], 0, count(*)
    FROM later WHERE charge ->> 'kind' = 'test' AND is_uncounted GROUP BY problem
    ON CONFLICT (name, labels, shard) DO UPDATE SET amount = tallies.amount + excluded.amount
"""


def upgrade() -> None:
    amount = sa.Numeric(24, 6)
    op.create_table(
        "case_totals",
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("problem", sa.Text, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("outcome", sa.Text, primary_key=True),
        sa.Column("shard", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("cases", sa.BigInteger, nullable=False),
        sa.Column("spent", amount, nullable=False),
        sa.Column("tests", sa.BigInteger, nullable=False),
        sa.Column("seconds_to_label", amount, nullable=False),
        sa.Column("cases_with_today", sa.BigInteger, nullable=False),
        sa.Column("today_spend", amount, nullable=False),
    )
    op.execute(_COUNT)
    op.execute(_ADD_LATER_CHARGES)
