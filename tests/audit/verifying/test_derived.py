"""What the API shows besides the events follows from them, or the manual says that it may not."""

import re
from pathlib import Path

import pytest

from tests.audit.driver import findings, tampering, unseal_last_checkpoint

pytestmark = pytest.mark.slow
MANUAL = Path(__file__).parents[3] / "docs/reference/audit.md"
EDITS = {
    "text": "'x' || {}",
    "integer": "coalesce({}, 0) + 1000",
    "bigint": "{} + 1000",
    "numeric": "{} + 1",
    "boolean": "NOT {}",
    "date": "{} - 1",
    "timestamp with time zone": "coalesce({}, now()) - interval '1 hour'",
    "uuid": "md5(coalesce({}::text, ''))::uuid",
    "ARRAY": "{} || ARRAY['x']",
    "bytea": "substring({} FROM 2)",
}


def listed_as_unchecked():
    """Table -> its columns, or none for all."""
    section = MANUAL.read_text().partition("## What is not checked")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| `")]
    names = [[re.findall(r"`(\w+)`", cell) for cell in row] for row in rows]
    return {table: columns for tables, columns in names for table in tables}


def with_rows_in_every_queue(connection):
    """Take the last checkpoint back, with its message, and put the message before it back too."""
    unseal_last_checkpoint(connection)
    connection.exec_driver_sql("""
        DELETE FROM feed WHERE position = (SELECT max(position) FROM feed);
        WITH latest AS (
            DELETE FROM feed WHERE position >= (SELECT max(position) FROM feed WHERE sequence > 0)
            RETURNING *
        )
        INSERT INTO outbox (type, problem, case_id, sequence, body)
        SELECT type, problem, case_id, sequence, body FROM latest
    """)


def test_an_edit_to_any_column_is_found_unless_the_manual_lists_it_as_unchecked(store):
    unchecked, unnoticed = listed_as_unchecked(), []
    columns = store.sql(
        "SELECT table_name, column_name, data_type FROM information_schema.columns "
        "WHERE table_schema = 'public'"
    )
    with tampering(store) as connection:
        with_rows_in_every_queue(connection)
        assert findings(store, connection) == []
        for table, column, kind in columns:
            if column in (unchecked.get(table) or [column]) and table in unchecked:
                continue
            with connection.begin_nested() as edit:
                value = EDITS[kind].format(f'"{column}"')
                connection.exec_driver_sql(f'UPDATE {table} SET "{column}" = {value}')
                if not findings(store, connection, most=1):
                    unnoticed.append(f"{table}.{column}")
                edit.rollback()
    assert unnoticed == []
    existing = {(table, name) for table, column, _ in columns for name in (column, None)}
    assert {(t, c) for t, names in unchecked.items() for c in names or [None]} <= existing


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        (
            "UPDATE spend SET amount = amount / 2 WHERE name = 'scan'",
            "^the spend for .*, scan: it has",
        ),
        ("DELETE FROM spend WHERE name = 'scan'", "^the spend for .*, scan: it is missing"),
        (
            "DELETE FROM case_totals WHERE status = 'cancelled'",
            "^the totals of cases for .* missing",
        ),
        (
            "UPDATE tallies SET amount = 'NaN' WHERE name = 'cases_opened'",
            "^the tally for cases_op",
        ),
        ("UPDATE case_totals SET full_spend = full_spend + 99", "^the totals of cases for"),
        ("DELETE FROM tallies WHERE name = 'endings'", "^the tally for endings"),
        (
            'UPDATE feed SET body = replace(body, \'"label":"sick"\', \'"label":"well"\')',
            r"event \d+: message \d+ of the feed does not say what the event says",
        ),
        ("DELETE FROM feed WHERE type = 'probewise.label'", "its message is missing|has a gap"),
        ("DELETE FROM feed WHERE type = 'probewise.receipt'", "^the feed: it has a gap"),
        (
            "UPDATE feed SET body = (SELECT max(body) FROM feed WHERE type = 'probewise.label') "
            "WHERE type = 'probewise.receipt'",
            "of the feed: the service did not write it so",
        ),
        (
            "UPDATE feed SET body = replace(body, 'leakage', 'ripple') WHERE sequence IS NULL",
            "did not write it so",
        ),
        (
            "UPDATE feed SET body = replace(body, '\"size\":', '\"size\":1')",
            "of the feed: the service did not write it so",
        ),
        (
            "INSERT INTO outbox (type, problem, case_id, sequence, body) "
            "SELECT type, problem, case_id, sequence, body FROM feed WHERE type LIKE '%.label'",
            "out of order, or twice",
        ),
        ("UPDATE api_keys SET role = 'admin' WHERE name = 'auditor'", "^key auditor: .* in role$"),
        ("UPDATE api_keys SET revoked_at = NULL", "^key revoked: .* in revoked_at$"),
        (
            "UPDATE api_keys SET problems = NULL WHERE name = 'elsewhere'",
            "^key elsewhere: .* in problems$",
        ),
        ("UPDATE api_keys SET sha256 = 'mine' WHERE name = 'admin'", "^key admin: .* in sha256$"),
        (
            "INSERT INTO api_keys (name, sha256, role) VALUES ('x', 'x', 'admin')",
            "^key x: no event",
        ),
        ("DELETE FROM api_keys WHERE name = 'revoked'", "^key revoked: its row is missing"),
        ("UPDATE problems SET active_model = 1", "^problem clinic: .* in active_model$"),
        ("UPDATE revisions SET unavailable = '{}'", r"^revision \d of line: .* in unavailable$"),
        ("DELETE FROM webhooks", "^webhook 1: its row is missing"),
        ("DELETE FROM case_references WHERE reference = 'waiting'", "stands for the wrong case"),
        (
            "UPDATE case_references SET case_id = cases.id FROM cases WHERE status = 'cancelled' "
            "AND cases.reference = 'reworked' AND case_references.reference = 'reworked'",
            "stands for the wrong case",
        ),
        (
            "INSERT INTO case_references "
            "SELECT 'other', problem, case_id FROM case_references LIMIT 1",
            "^reference 'other' of .*: its case does not have it",
        ),
        (
            "INSERT INTO cases SELECT gen_random_uuid(), problem, reference, model_version, "
            "status, "
            "label, flagged, fully_tested, spent, sequence, opened_at, state FROM cases LIMIT 1",
            "the case has no history",
        ),
        (
            "UPDATE held SET status = 'discarded' WHERE status = 'held'",
            "^held message 3: its status",
        ),
        (
            "UPDATE held SET status = 'held' WHERE status = 'discarded'",
            "^held message 1: its status",
        ),
        ("UPDATE held SET case_id = NULL WHERE status = 'applied'", "^held message 2: .* its case"),
        ("UPDATE held SET message = '{}'", "^held message .: it is not the one that was"),
    ],
)
def test_an_edit_to_what_follows_from_the_events_is_found_and_named(store, statement, found):
    with tampering(store) as connection:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        all_found = findings(store, connection)
    assert all_found
    assert [finding for finding in all_found if not re.search(found, finding)] == []


def test_a_pruned_feed_excuses_only_the_messages_of_earlier_events(store):
    with tampering(store) as connection:
        connection.exec_driver_sql(
            "UPDATE retention SET feed_position = 20; DELETE FROM feed WHERE position <= 20"
        )
        assert findings(store, connection) == []
        connection.exec_driver_sql("UPDATE feed SET created_at = created_at - interval '1 day'")
        assert "its message is missing from the feed" in findings(store, connection)[0]
