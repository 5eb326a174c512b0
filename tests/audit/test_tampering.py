"""Acts as the superuser of the test's own database, and sees what the audit finds."""

import csv
import json
from contextlib import contextmanager
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from probewise.audit.checkpoints import Checkpoint
from probewise.audit.database import DatabaseSource
from probewise.audit.replay import Replay
from probewise.audit.verify import Verification
from probewise.cases.administration import KeyRevoked
from probewise.cases.chain import Event
from probewise.store import database, events
from tests.conftest import own_service
from tests.samples import trained
from tests.service.driver import run, until


@pytest.fixture(scope="module")
def store():
    with own_service() as service:
        service.publish("clinic", trained("auto"))
        service.amend("clinic", fully_tested_share=0.5, prices={"scan": 20})
        cases = [
            service.finish(service.open("clinic", reference=f"=HYPERLINK({n})")) for n in range(6)
        ]
        service.result(cases[1], attribute="scan", value="<0", status="corrected")
        until(lambda: not service.sql("SELECT 1 FROM unsealed"))
        service.case = cases[0]["id"]
        yield service


@contextmanager
def tampering(store):
    """A transaction without the triggers, which is rolled back."""
    engine = database.connect(store.stack.owner_database_url)
    with engine.connect() as connection:
        connection.exec_driver_sql("SET session_replication_role = replica")
        yield connection
    engine.dispose()


def findings(store, connection, earlier=()):
    return list(
        Verification(DatabaseSource(connection), {store.stack.public_key}, earlier).findings(
            lambda share: None
        )
    )


def rewrite(connection, case_id, change):
    """Edit a history, and compute its whole chain anew."""
    previous, history = None, events.history(connection, case_id)
    for old in history:
        new = Event.create(case_id, old.sequence, old.time, old.actor, change(old.data), previous)
        connection.exec_driver_sql(
            "UPDATE events SET body = %s, hash = %s WHERE case_id = %s AND sequence = %s",
            (new.body, new.hash, case_id, new.sequence),
        )
        previous = new.hash


def test_a_sound_store_verifies_and_replays(store):
    verified, replayed = store.command("audit", "verify"), store.command("audit", "replay")
    assert (verified.returncode, replayed.returncode) == (0, 0), verified.stdout + replayed.stdout
    assert "of 6 cases" in verified.stdout
    assert "0 events are not sealed yet" in verified.stdout
    ((decisions,),) = store.sql("SELECT count(*) FROM events WHERE type = 'decision'")
    assert f"Replayed {decisions} decisions" in replayed.stdout


@pytest.mark.parametrize(
    ("statements", "found"),
    [
        (
            (
                "UPDATE events SET body = replace(body, '\"final\"', '\"corrected\"') WHERE CASE "
                "AND sequence = 4"
            ),
            "event 4: its content does not match",
        ),
        (
            "UPDATE events SET actor = 'someone' WHERE CASE AND sequence = 4",
            "event 4: its columns disagree",
        ),
        ("UPDATE events SET body = '[]' WHERE CASE AND sequence = 2", "event 2: it cannot be read"),
        ("DELETE FROM events WHERE CASE AND sequence = 3", "event 3: it is missing or moved"),
        (
            (
                "INSERT INTO events SELECT case_id, 999, type, time, actor, hash, body FROM "
                "events WHERE CASE AND sequence = 3"
            ),
            "event 3 stands in its place",
        ),
        (
            (
                "UPDATE events SET sequence = -sequence WHERE CASE AND sequence IN (2, 3); "
                "UPDATE events SET sequence = 5 + sequence WHERE sequence < 0"
            ),
            "event 2: it is missing or moved",
        ),
        ("DELETE FROM events WHERE CASE AND sequence > 3", "event 4: the history's end is cut off"),
        (
            (
                "DELETE FROM events WHERE CASE; DELETE FROM orders WHERE CASE; DELETE FROM cases "
                "WHERE id = 'ID'"
            ),
            "event 1: the whole case is gone",
        ),
        (
            "UPDATE cases SET spent = spent + 1 WHERE id = 'ID'",
            "the case row disagrees with its events in spent",
        ),
        (
            (
                'UPDATE cases SET state = replace(state, \'"label":"sick\', \'"label":"well\') '
                "WHERE id = 'ID'"
            ),
            "disagrees with its events in state",
        ),
        ("UPDATE orders SET price = 0 WHERE CASE", "the order rows disagree"),
    ],
)
def test_tampering_is_found_and_its_case_and_event_are_named(store, statements, found):
    with tampering(store) as connection:
        connection.exec_driver_sql(
            statements.replace("CASE", "case_id = 'ID'").replace("'ID'", f"'{store.case}'")
        )
        (finding,) = findings(store, connection)
    assert finding.startswith(f"case {store.case}, event ")
    assert found in finding


@pytest.mark.parametrize(
    ("statements", "found"),
    [
        (
            (
                "DELETE FROM events WHERE CASE; DELETE FROM orders WHERE CASE; DELETE FROM "
                "leaves WHERE CASE; DELETE FROM cases WHERE id = 'ID'"
            ),
            "do not give the signed root",
        ),
        ("DELETE FROM checkpoints; DELETE FROM leaves", "neither sealed nor marked"),
        (
            'UPDATE checkpoints SET signed = replace(signed, \'"time":"2\', \'"time":"1\')',
            "signature is wrong",
        ),
        (
            "UPDATE revisions SET definition = replace(definition, '20.00', '2.00')",
            "revision 2 of clinic",
        ),
        ("UPDATE models SET file = substring(file FROM 1 FOR 99)", "model 1 of clinic"),
    ],
)
def test_tampering_with_seals_terms_and_models_is_found(store, statements, found):
    with tampering(store) as connection:
        connection.exec_driver_sql(
            statements.replace("CASE", "case_id = 'ID'").replace("'ID'", f"'{store.case}'")
        )
        assert any(found in finding for finding in findings(store, connection))


def test_a_chain_that_was_computed_anew_after_an_edit_is_found_and_replays_differently(store):
    with tampering(store) as connection:
        rewrite(
            connection,
            store.case,
            lambda data: replace(data, value=None) if data.type == "result" else data,
        )
        (finding,) = findings(store, connection)
        replayed = list(Replay(DatabaseSource(connection)).findings(lambda share: None))
    assert finding.startswith(f"case {store.case}")
    assert "is not the event in checkpoint" in finding
    assert replayed
    assert all(line.startswith(f"case {store.case}, event ") for line in replayed)


def test_an_event_that_is_not_in_canonical_form_is_found_though_its_hash_is_right(store):
    with tampering(store) as connection:
        connection.exec_driver_sql(
            "UPDATE events SET body = body || ' ', "
            "hash = encode(sha256((body || ' ')::bytea), 'hex') "
            "WHERE case_id = %s AND sequence = 1",
            (store.case,),
        )
        (finding,) = findings(store, connection)
    assert "event 1: it is not in the form of RFC 8785" in finding


def test_checkpoints_signed_anew_with_another_key_are_found(store):
    key, last = Ed25519PrivateKey.generate(), None
    with tampering(store) as connection:
        for old in map(
            Checkpoint.model_validate_json, list(DatabaseSource(connection).checkpoints())
        ):
            last = Checkpoint.following(last, old.time, old.size, bytes.fromhex(old.root), key)
            connection.exec_driver_sql(
                "UPDATE checkpoints SET signed = %s WHERE number = %s",
                (last.model_dump_json(), last.number),
            )
        assert "key that is not trusted" in findings(store, connection)[0]


def test_a_store_that_was_rolled_back_is_found_only_with_an_earlier_checkpoint(store):
    case = store.open("clinic")
    until(lambda: not store.sql("SELECT 1 FROM unsealed"))
    kept = Checkpoint(**store.get("/v1/checkpoints/latest"))
    with tampering(store) as connection:
        assert findings(store, connection, [kept]) == []
        for table, column in (
            ("events", "case_id"),
            ("orders", "case_id"),
            ("leaves", "case_id"),
            ("cases", "id"),
        ):
            connection.exec_driver_sql(f"DELETE FROM {table} WHERE {column} = %s", (case["id"],))
        connection.exec_driver_sql("DELETE FROM checkpoints WHERE number = %s", (kept.number,))
        assert findings(store, connection) == []
        assert "rolled back" in findings(store, connection, [kept])[0]


def test_an_event_that_commits_late_is_sealed_and_does_not_hold_sealing_up(store):
    engine = database.connect(store.stack.database_url)
    with engine.begin() as slow:
        database.be_patient(slow)
        events.append_administrative(slow, KeyRevoked(name="late"), "test")
        case = store.open("clinic")
        until(lambda: store.sql("SELECT 1 FROM leaves WHERE case_id = %s", case["id"]))
    engine.dispose()
    until(lambda: not store.sql("SELECT 1 FROM unsealed"))
    assert "0 events are not sealed yet" in store.command("audit", "verify").stdout


def test_administrative_changes_are_events_with_their_actor(store):
    seen = [(e["type"], e["actor"]) for e in store.get("/v1/administration/events")["items"]]
    assert seen[:5] == [
        ("key.created", "cli:up"),
        *(
            (kind, "key:admin")
            for kind in ("model.published", "problem.revised", "model.activated", "problem.revised")
        ),
    ]


@pytest.mark.parametrize(
    "selection", [(), ("--case", "CASE"), ("--from", "2001-01-01", "--before", "2999-01-01T00:00Z")]
)
def test_a_bundle_verifies_and_replays_without_a_database_until_it_is_changed(
    store, tmp_path, selection
):
    bundle = tmp_path / "bundle"
    options = [store.case if option == "CASE" else option for option in selection]
    assert store.command("audit", "export", "--out", bundle, "--csv", *options).returncode == 0
    assert run("audit", "verify", bundle, "--public-key", store.stack.public_key).returncode == 0
    assert run("audit", "replay", bundle).returncode == 0
    assert (json.loads((bundle / "manifest.json").read_text())["cases"] == 1) == (
        "--case" in selection
    )
    with (bundle / "events.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=HYPERLINK(0)" in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)

    lines = (bundle / "events.jsonl").read_text().splitlines(keepends=True)
    last = max(index for index, line in enumerate(lines) if store.case in line)
    lines[last] = lines[last].replace('"label":"sick"', '"label":"well"')
    (bundle / "events.jsonl").write_text("".join(lines))
    failed = run("audit", "verify", bundle)
    assert (failed.returncode, f"case {store.case}, event " in failed.stdout) == (1, True)


def test_a_case_left_out_of_a_whole_bundle_is_found(store, tmp_path):
    store.command("audit", "export", "--out", tmp_path / "bundle")
    for path in (tmp_path / "bundle").glob("*.jsonl"):
        path.write_text(
            "".join(line for line in path.read_text().splitlines(True) if store.case not in line)
        )
    assert "chains, and" in run("audit", "verify", tmp_path / "bundle").stdout
