"""What the audit finds in a station's unit that is stored as one record."""

import csv
import json
from dataclasses import replace

import pytest

from probewise.audit.database import DatabaseSource
from probewise.audit.models import Models
from probewise.audit.verifying.conformance import HistoryError, ModelTerms, Prices
from probewise.audit.verifying.replay import Replay
from probewise.audit.verifying.unit_records import checked_history
from probewise.store import events
from tests.audit.driver import findings, source_of, tampering
from tests.audit.verifying.test_tampering import rewrite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def compact(store):
    return next(store.client.cases(problem="line", reference="once")).id


@pytest.fixture(scope="module")
def reworked(store):
    return list(store.client.cases(problem="line", reference="unit"))[-1].id


def with_record(**changes):
    def change(data):
        is_opening = data.type == "opened"
        return replace(data, record=replace(data.record, **changes)) if is_opening else data

    return change


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("UPDATE events SET body = replace(body, '[20,0]', '[21,0]') WHERE case_id", "its hash"),
        ("UPDATE cases SET state = replace(state, '20.0', '21.0') WHERE id", "in state"),
        (
            "UPDATE cases SET state = replace(state, '\"contact\",', '\"trim\",') WHERE id",
            "in state",
        ),
        ("UPDATE feed SET body = replace(body, 'PASS', 'FAIL') WHERE case_id", "does not say"),
        ("DELETE FROM events WHERE case_id", "the whole case is gone"),
    ],
)
def test_an_edit_of_a_compact_unit_is_found(store, compact, statement, found):
    with tampering(store) as connection:
        connection.exec_driver_sql(f"{statement} = '{compact}'")
        assert any(compact in each and found in each for each in findings(store, connection))


def test_its_charges_are_held_against_the_spend(store):
    with tampering(store) as connection:
        connection.exec_driver_sql("DELETE FROM spend WHERE problem = 'line' AND name = 'ripple'")
        [finding] = findings(store, connection)
    assert finding.endswith("ripple: it is missing, and the events give 4, 4")


def checked(connection, case_id):
    models = Models(DatabaseSource(connection))
    terms = ModelTerms(models.terms("line", 1), {1: Prices.of(models.terms("line", 1))})
    return checked_history(events.history(connection, case_id), {("line", 1): terms}, models)


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"revision": 9}, "never had this revision"),
        ({"tests": ("ripple", "ripple")}, "one twice"),
        ({"values": (20.0,)}, "one value for each attribute"),
        ({"times": ()}, "each test once"),
        ({"shared_by": (2, 2)}, "more units than there are sites"),
        ({"label": "MAYBE"}, "no such label"),
        ({"rounds": (1,)}, "no decision orders"),
        ({"label": None}, "either label or refer"),
        ({"policy_answer": {"label": "PASS", "spent": "2", "after": 2}}, "was drawn"),
    ],
    ids=str,
)
def test_a_record_that_the_service_could_not_have_written_is_refused(
    store, compact, changes, found
):
    with tampering(store) as connection:
        rewrite(connection, compact, with_record(**changes))
        with pytest.raises(HistoryError, match=found):
            checked(connection, compact)


@pytest.mark.parametrize("changes", [{"values": (21.0, 0.0)}, {"times": (1, 2)}], ids=str)
def test_expanded_events_must_say_what_their_record_says(store, reworked, changes):
    with tampering(store) as connection:
        assert checked(connection, reworked).case.superseded_by
        rewrite(connection, reworked, with_record(**changes))
        with pytest.raises(HistoryError, match="do not say what its record says"):
            checked(connection, reworked)


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"values": (60.0, 0.0)}, "at step 2 the station ran 'contact'"),
        ({"probabilities": {"FAIL": 0.5, "PASS": 0.5}}, "its record's probabilities was"),
    ],
    ids=str,
)
def test_a_replay_finds_a_record_that_the_model_does_not_bear_out(store, compact, changes, found):
    with tampering(store) as connection:
        rewrite(connection, compact, with_record(**changes))
        [finding] = Replay(source_of(store, connection)).findings(lambda _: None)
    assert finding.startswith(f"case {compact}, event 1")
    assert found in finding


def test_a_bundle_has_the_record_and_its_spreadsheet_has_the_steps(store, compact, tmp_path):
    bundle = tmp_path / "bundle"
    store.command("audit", "export", "--case", compact, "--csv", "--out", bundle)
    events_of_it = [json.loads(line) for line in (bundle / "events.jsonl").open()][-1:]
    assert events_of_it[0]["data"]["record"]["tests"] == ["ripple", "contact"]
    text = (bundle / "events.csv").read_text("utf-8-sig")
    rows = [row for row in csv.DictReader(text.splitlines()) if row["case_id"] == compact]
    step = ["decision", "order", "result", "charge"]
    assert [row["type"] for row in rows] == ["opened", *step, *step, "decision", "label"]
    assert rows[3]["what"].startswith("Result: ripple = 20")
    assert store.command("audit", "verify", bundle).returncode == 0
    (bundle / "events.csv").write_bytes(
        (bundle / "events.csv").read_bytes().replace(b"= 20", b"= 21")
    )
    assert "does not say what the events say" in store.command("audit", "verify", bundle).stdout
