"""Several cores find what one does."""

import pytest

from probewise.audit.verifying import verdict, verify
from probewise.audit.verifying.verify import Verification
from probewise.store.connection import database
from tests.audit.driver import source_of

pytestmark = pytest.mark.slow


def checked(store, cores):
    with store.engine.begin() as connection:
        database.hold_snapshot(connection)
        check = Verification(source_of(store, connection), {store.stack.public_key}, cores=cores)
        found = list(check.findings(lambda share: None))
    return found, check.seen.cases, check.seen.events, verdict.longest_wait(check)


def test_two_processes_check_every_case_and_add_their_totals_up(store, monkeypatch):
    monkeypatch.setattr(verify, "_BATCH_BYTES", 1)
    [(cases,)] = store.sql("SELECT count(*) FROM cases")
    change = "UPDATE cases SET model_version = model_version + %s WHERE id = %s"
    store.sql(change, 1, store.case)
    try:
        one, two = checked(store, 1), checked(store, 2)
    finally:
        store.sql(change, -1, store.case)
    assert two == one
    [finding], counted, *_ = two
    assert (store.case in finding, "model_version" in finding, counted) == (True, True, cases)
