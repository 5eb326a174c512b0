"""Acts as the superuser of the test's own database, and sees what the audit finds."""

from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from probewise.audit.sealing.checkpoints import Checkpoint
from probewise.audit.verifying.replay import Replay
from probewise.cases.history.chain import Event
from probewise.store import events
from tests.audit.driver import findings, source_of, tampering, unseal_last_checkpoint

pytestmark = pytest.mark.slow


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
    assert "of 27 cases" in verified.stdout
    assert "Nothing has been changed." in verified.stdout
    assert "0 events are not sealed yet" in verified.stdout
    ((decisions,),) = store.sql("SELECT count(*) FROM events WHERE type = 'decision'")
    decisions += len(store.history(store.archived, "decision"))
    # Three compact units each stand for two orders and a label.
    assert f"Replayed {decisions + 9} decisions" in replayed.stdout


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
                "WHERE id = 'ID'; DELETE FROM case_references WHERE CASE"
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
        replayed = list(Replay(source_of(store, connection)).findings(lambda share: None))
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
        for _, text in list(source_of(store, connection).checkpoints()):
            old = Checkpoint.model_validate_json(text)
            last = Checkpoint.following(last, old.time, old.size, bytes.fromhex(old.root), key)
            connection.exec_driver_sql(
                "UPDATE checkpoints SET signed = %s WHERE number = %s",
                (last.model_dump_json(), last.number),
            )
        assert "key that is not trusted" in findings(store, connection)[0]


def test_administrative_changes_are_events_with_their_actor(store):
    seen = [(e["type"], e["actor"]) for e in store.get("/v1/administration/events")["items"]]
    assert seen[:5] == [
        ("key.created", "cli:up"),
        *(
            (kind, "key:admin")
            for kind in ("model.published", "problem.revised", "model.activated", "problem.revised")
        ),
    ]


def test_a_store_that_was_rolled_back_is_found_with_a_checkpoint_that_was_kept(store):
    kept = Checkpoint(**store.get("/v1/checkpoints/latest"))
    with tampering(store) as connection:
        assert findings(store, connection, [kept]) == []
        unseal_last_checkpoint(connection)
        connection.exec_driver_sql(
            "DELETE FROM feed WHERE position = (SELECT max(position) FROM feed)"
        )
        assert findings(store, connection) == []
        (finding,) = findings(store, connection, [kept])
    assert finding.startswith(f"checkpoint {kept.number}: you kept it, and it is not here")
