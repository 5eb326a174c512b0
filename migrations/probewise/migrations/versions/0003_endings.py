"""Count how each earlier case ended, for the watch on misses."""

from alembic import op

revision = "0003"
down_revision = "0002"

# Bodies are canonical JSON, so a member can be found as text. PostgreSQL cannot read an escaped
# NUL, which no label holds.
_COUNT = r"""
    WITH ended AS (
        SELECT problem, model_version, fully_tested, status, label, first.answer, first.has_answer,
               replace(state, '\u0000', '\u0020')::json ->> 'outcome' AS outcome
        FROM cases, LATERAL (
            SELECT (array_agg(body) FILTER (WHERE is_answer))[1]::json #>> '{data,label}' AS answer,
                   bool_or(is_answer) AND NOT bool_or(is_switch) AS has_answer
            FROM (
                SELECT replace(body, '\u0000', '\u0020') AS body,
                       strpos(body, '"order"\:[]') > 0 AS is_answer,
                       strpos(body, '"by"\:"switch"') > 0 AS is_switch
                FROM events
                WHERE case_id = cases.id AND type = 'decision' AND sequence < (
                    SELECT coalesce(min(sequence), cases.sequence + 1) FROM events
                    WHERE case_id = cases.id AND type IN ('policy_label', 'label', 'referral')
                )
            ) decisions
        ) first
        WHERE status <> 'cancelled'
    )
    INSERT INTO tallies (name, labels, shard, amount)
    SELECT 'endings', ARRAY[
        problem,
        model_version::text,
        CASE WHEN has_answer IS NOT TRUE THEN 'other'
             WHEN fully_tested THEN 'sampled' ELSE 'routine' END,
        coalesce(CASE WHEN has_answer THEN answer ELSE label END, ''),
        coalesce(outcome, ''),
        coalesce(label, '')
    ], 0, count(*)
    FROM ended WHERE has_answer OR status IN ('labelled', 'referred')
    GROUP BY 2
"""


def upgrade() -> None:
    op.execute(_COUNT)
