"""A report whose replay fails, or goes on and on, is its own fault."""

from itertools import count
from types import SimpleNamespace

import pytest

from benchmarks.units import report_of
from probewise.errors import InputError
from probewise.intake import replaying
from probewise.intake.station_reports import StationReport
from probewise.learn.estimator import model_of
from tests.support.samples import GOOD_UNIT, trained_line


def replayed(seconds):
    model = model_of(trained_line())
    work = SimpleNamespace(connection=None, settings=SimpleNamespace(decision_seconds=seconds))
    return replaying.replayed(work, StationReport(**report_of(model, GOOD_UNIT, "1")), model)


def test_a_slow_replay_keeps_its_transaction_open_until_its_time_is_up(monkeypatch):
    heard, clock = [], count(step=3)
    monkeypatch.setattr(replaying, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(replaying.database, "now", heard.append)
    assert (replayed(seconds=7).label, len(heard)) == ("PASS", 2)
    with pytest.raises(InputError, match="did not replay within PROBEWISE_DECISION_SECONDS"):
        replayed(seconds=5)


def test_a_model_that_fails_on_a_report_has_it_held(monkeypatch):
    monkeypatch.setattr("probewise.deciding.model.Model.orders_at", lambda *_: 1 / 0)
    with pytest.raises(InputError, match=r"failed on the report \(ZeroDivisionError\)"):
        replayed(seconds=60)
