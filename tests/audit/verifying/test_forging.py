"""Events that are added with the services' own role, rightly hashed and marked for sealing."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from probewise.audit.sealing.sealer import add_checkpoint, last_checkpoint
from probewise.audit.sealing.signing_key import read_key
from probewise.audit.verifying import verdict
from probewise.audit.verifying.verify import Verification
from probewise.bootstrap import Services
from probewise.cases import administration as changes
from probewise.cases.announcements import announce
from probewise.cases.events import CaseCancelled, Labelled, OutcomeRecorded
from probewise.cases.history.chain import ADMINISTRATION, Event, instant, moment_of
from probewise.cases.state import Case
from probewise.config.settings import Settings
from probewise.errors import UnauthenticatedError
from probewise.store import cases, events, keys, outbox
from probewise.store.writes import WriteBatch
from probewise.usecases import problems
from tests.audit.driver import findings, forging, source_of

pytestmark = pytest.mark.slow


def append(connection, case_id, change, actor, time=None):
    """As a careful forger would, who brings the case's row and the feed into line."""
    history = events.history(connection, case_id)
    time = instant(time or datetime.now(UTC))
    event = Event.create(case_id, len(history) + 1, time, actor, change, history[-1].hash)
    with WriteBatch(connection) as batch:
        events.append(batch, [event])
        if case_id != ADMINISTRATION:
            case = Case.from_events([*history, event])
            cases.save(batch, [case])
            outbox.add(batch, filter(None, [announce(case, event)]))
    return event


def same_label(connection, case_id, **changed):
    """By a person. It changes no total, so nothing but the event itself can give it away."""
    case = Case.from_events(events.history(connection, case_id))
    label = Labelled(
        label=case.label,
        previous_label=case.label,
        automatic=False,
        flagged=False,
        reason="seen",
        probabilities=case.probabilities,
        spent=case.spent,
    )
    return replace(label, **changed)


@pytest.mark.parametrize(
    ("actor", "time", "changed", "found"),
    [
        ("key:admin", None, {}, None),  # the limit that the manual and the verdict state
        (
            "key:admin",
            datetime(2020, 1, 1, tzinfo=UTC),
            {},
            "dated before the event that it follows",
        ),
        ("key:ghost", None, {}, "'key:ghost' is no key that had been made"),
        ("someone", None, {}, "'someone' is no key that had been made"),
        ("key:revoked", None, {}, "had expired or been revoked"),
        ("key:revoked", None, {"received_at": "2998-01-01T00:00:00.000000Z"}, "been revoked"),
        ("key:auditor", None, {}, "needs the role operator, and the key auditor has auditor"),
        ("key:auditor", datetime(3000, 1, 1, tzinfo=UTC), {}, "had expired"),
        ("key:instrument", None, {}, "needs the role operator"),
        ("key:elsewhere", None, {}, "beyond the problems of the key elsewhere"),
        ("stream:lab", None, {}, "may not do this"),
        ("probewise", None, {"automatic": True}, "no decision gives this label"),
        ("key:admin", None, {"spent": 0}, "spend or probabilities are not the case's"),
    ],
)
def test_a_label_needs_its_turn_and_a_live_key_with_the_right(store, actor, time, changed, found):
    with forging(store) as connection:
        label = same_label(connection, store.labelled, **changed)
        event = append(connection, store.labelled, label, actor, time)
        all_found = findings(store, connection)
    assert len(all_found) == bool(found)
    for finding in all_found:
        assert finding.startswith(f"case {store.labelled}, event {event.sequence}: ")
        assert found in finding


def test_an_instrument_cancels_a_case_only_by_reworking_it(store):
    with forging(store) as connection:
        append(connection, store.labelled, CaseCancelled(reason="Superseded."), "key:instrument")
        (finding,) = findings(store, connection)
    assert "needs the role operator" in finding


KEY = changes.KeyCreated(name="new", role="admin", problems=None, expires_at=None)
ACTIVATED = changes.ModelActivated(problem="clinic", version=1, previous_version=2)
RESTORED = changes.StoreRestored(
    **dict.fromkeys(["checkpoint", "checkpoint_hash", "lost_checkpoint", "lost_checkpoint_hash"]),
    reason="none",
    public_key="00" * 32,
    signed_at="2999-01-01T00:00:00.000000Z",
    signature="00" * 64,
)


@pytest.mark.parametrize(
    ("change", "actor", "found"),
    [
        (KEY, "key:auditor", "needs the role admin"),
        (KEY, "key:revoked", "had expired or been revoked"),
        (KEY, "key:ghost", "no key that had been made"),
        (KEY, "probewise", "does not do this by itself"),
        (replace(KEY, name="revoked"), "key:admin", "there is or was a key of this name"),
        (changes.KeyRevoked(name="ghost"), "key:admin", "no such key"),
        (ACTIVATED, "key:elsewhere", "needs the role admin"),
        (replace(ACTIVATED, version=9), "key:admin", "never published"),
        (changes.HeldDiscarded(held_id=1, reason="again"), "key:admin", "dealt with before"),
        (RESTORED, "cli:root", "its signature is wrong"),
        (OutcomeRecorded(label="sick"), "key:admin", "does not belong"),
    ],
)
def test_an_administrative_event_needs_the_right_and_must_fit_those_before(
    store, change, actor, found
):
    with forging(store) as connection:
        event = append(connection, ADMINISTRATION, change, actor)
        (finding,) = findings(store, connection)
    assert finding.startswith(f"administration, event {event.sequence}: ")
    assert found in finding


@pytest.mark.parametrize(
    ("changed", "actor", "found"),
    [
        ({"sha256": "0" * 64}, "key:director", "not of that model's hash"),
        ({"revision": 1}, "key:director", "not of the terms that the model had"),
        ({}, "key:auditor", "needs the role operator"),
        ({}, "cli:root", "no key that had been made"),
    ],
)
def test_a_signature_must_be_of_the_model_and_its_terms_and_by_a_key(store, changed, actor, found):
    with forging(store) as connection:
        [signed] = events.administrative(connection, changes.ModelSigned)
        revisions = events.administrative(connection, changes.ProblemRevised)
        *_, latest = (r for r in revisions if (r.problem, r.model_version) == ("silent", 1))
        current = replace(signed, revision=latest.revision, terms_sha256=latest.sha256)
        append(connection, ADMINISTRATION, replace(current, **changed), actor)
        (finding,) = findings(store, connection)
    assert found in finding


def test_a_case_in_shadow_cannot_be_given_a_label(store):
    with forging(store) as connection:
        label = same_label(connection, store.shadow, label="sick")
        append(connection, store.shadow, label, "key:admin")
        assert "the case is in shadow" in findings(store, connection)[0]


def test_an_administrative_event_cannot_be_dated_back(store):
    with forging(store) as connection:
        append(connection, ADMINISTRATION, ACTIVATED, "cli:root", datetime(2020, 1, 1, tzinfo=UTC))
        (finding,) = findings(store, connection)
    assert "dated before the event that it follows" in finding


def seal(store, connection):
    key = read_key(store.stack.folder / "signing-key.pem")
    return add_checkpoint(connection, key, last_checkpoint(connection))


def test_an_event_that_is_dated_back_as_far_as_it_can_be_has_the_longest_wait_for_a_seal(store):
    with forging(store) as connection:
        time = moment_of(events.history(connection, store.labelled)[-1].time)
        label = same_label(connection, store.labelled)
        event = append(connection, store.labelled, label, "key:admin", time)
        waited = moment_of(seal(store, connection).time) - time
        check = Verification(source_of(store, connection), {store.stack.public_key})
        assert list(check.findings(lambda share: None)) == []
    assert verdict.longest_wait(check) == (
        f"The longest wait for a seal was {waited.total_seconds():,.1f} seconds "
        f"(case {store.labelled}, event {event.sequence})."
    )


def test_an_event_that_is_dated_after_its_seal_is_found(store):
    with forging(store) as connection:
        label, time = same_label(connection, store.labelled), datetime.now(UTC) + timedelta(hours=1)
        append(connection, store.labelled, label, "key:admin", time)
        number = seal(store, connection).number
        (finding,) = findings(store, connection)
    assert finding.endswith(f"it is dated after checkpoint {number}, which seals it")


def test_a_request_under_way_changes_no_terms_once_its_key_is_revoked(store):
    stack = store.stack
    services = Services(Settings(database_url=stack.database_url, redis_url=stack.redis_url))
    with services.engine.connect() as connection:
        caller = keys.get(connection, "revoked").caller
    with pytest.raises(UnauthenticatedError):
        services.write(caller, lambda work: problems.set_availability(work, "clinic", "age", False))
    services.engine.dispose()
