"""A unit's one record stands for the very history that the state machine would write."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from functools import cache
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import units
from benchmarks.generated_line import Line
from probewise.audit.verifying.conformance import ModelTerms, Prices
from probewise.audit.verifying.seals import not_yet_sealed
from probewise.audit.verifying.unit_records import checked_history
from probewise.cases import inputs, machine
from probewise.cases.announcements import announce
from probewise.cases.history.chain import Event, instant
from probewise.cases.history.journal import Journal
from probewise.cases.state import Case
from probewise.cases.totals.standing import ComparedSpend
from probewise.cases.totals.tally import Before, Tally
from probewise.cases.unit_records.expanding import expanded, report_in
from probewise.cases.unit_records.readings import in_steps
from probewise.cases.unit_records.recording import replayed
from probewise.deciding.model import Model
from probewise.deciding.profile import ProfileBins
from probewise.errors import InputError
from probewise.intake.station_reports import StationReport
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of
from probewise.terms.amendment import amended
from tests.cases.bench import START
from tests.cases.test_workup import ROWS, TERMS, with_panels
from tests.support import programs
from tests.support.samples import GOOD_UNIT, fit, line, records, trained_line

pytestmark = pytest.mark.slow
NOW = instant(START + timedelta(hours=1))
OF_A_LINE = st.fixed_dictionaries(
    {},
    optional={
        "error_costs": st.just({"FAIL": 1e6}),
        "fully_tested_share": st.just(1),
        "mode": st.sampled_from(["order-everything", "refer-everything", "shadow"]),
        "live_share": st.just(0.5),
        "max_rounds": st.integers(1, 3),
    },
)


@cache
def with_fees():
    tests = {
        "history": {"price": 1, "attributes": ["age", "colour"]},
        "glucose": {"price": 2, "fees": ["draw"], "deadline": 60},
        "iron": {"price": 2, "fees": ["draw"]},
        "scan": {"price": 9, "requires": ["glucose"]},
    }
    return fit("auto", {"tests": tests, "fees": {"draw": 3}})


@cache
def long_line(tests, *, is_program):
    rng = np.random.default_rng(0)
    drawn = Line.drawn(rng, tests)
    terms = {**drawn.terms, "policy": "limits", "error_costs": {"FAIL": 5000, "PASS": 20}}
    if is_program:
        terms["problem"] = {**terms.get("problem", {}), "program": {"sites": 2}}
    estimator = AcquisitionClassifier(**terms).fit(*drawn.history(rng, 300))
    return model_of(estimator), drawn.table(drawn.units(rng, 20))[0].to_dict("records")


def report_of(model, row, known=(), id="1", shared_by=None):
    return StationReport(**units.report_of(model, row, id, known, shared_by))


def applied(model, report):
    journal = Journal(Case(str(UUID(int=7)), "line", None, 1), model.problem, 1, NOW)
    machine.run([machine.Work(journal, [machine.Received(report, "key:s", NOW)], model.decide)])
    return journal


def counted(model, journal):
    tally, bins = Tally(), ProfileBins.of(model)
    tally.count(journal.case, journal.news, Before(), bins, lambda *_: ComparedSpend())
    return tally.sums, tally.charges, tally.cases


def told(journal):
    messages = filter(None, (announce(journal.case, event) for event in journal.news))
    return [(m.type, m.sequence, m.body.partition('"data"')[2].partition("}")[0]) for m in messages]


def is_stored_as_its_steps_would_be(model, sent):
    """Compare with the state machine, when that decides after every step. Tell if it is compact."""
    report = sent.replayed(model)
    readings = report.model_copy(update={"record": sent._readings(model.problem)})
    every_step = set(range(len(sent.steps) + 1))
    whole, stored = (
        applied(model, in_steps(readings, model.problem, every_step)),
        applied(model, report),
    )
    assert (counted(model, stored), told(stored)) == (counted(model, whole), told(whole))
    if not report.record:
        assert stored.events == whole.events
        return False
    [opening] = (Event.from_body(event.body) for event in stored.events)
    assert stored.case == replace(whole.case, is_compact=True, hash=opening.hash, attempts={})
    assert Case.from_json(stored.case.to_json()) == stored.case
    derived = expanded(opening, model.problem, model.decide)
    assert [e[:6] for e in derived.events] == [e[:6] for e in whole.events[1:]]
    assert derived.case == replace(whole.case, hash=derived.case.hash)
    without_model = expanded(opening, model.problem).events
    assert [e[:6] for e in without_model if e.type != "decision"] == [
        e[:6] for e in whole.events[1:] if e.type != "decision"
    ]
    terms = {("line", 1): ModelTerms(model.problem, {1: Prices.of(model.problem)})}
    models = SimpleNamespace(terms=lambda *_: model.problem)
    assert checked_history([opening], terms, models).case == stored.case
    assert checked_history([opening, *derived.events], terms, models).case == derived.case
    assert (
        replayed(report_in(opening), model, fully_tested=opening.data.fully_tested).record
        == report.record
    )
    return True


def under(model, terms):
    return model.under(amended(model.problem, terms))


def test_under_any_terms_of_a_lab():
    kinds = Counter()

    @settings(max_examples=150)
    @given(
        st.sampled_from(["auto", "limits", "all", None, None]),
        TERMS,
        st.randoms(use_true_random=False),
    )
    def compare(policy, terms, random):
        if not policy and terms.pop("reinstated", None):
            terms["reinstated"] = ["scan"]
        model = under(model_of(with_panels(policy) if policy else with_fees()), terms)
        row = random.choice(ROWS)
        known = random.sample(sorted(row), random.choice([0, 0, 1, 2]))
        kinds[is_stored_as_its_steps_would_be(model, report_of(model, row, known))] += 1

    compare()
    assert min(kinds[True], kinds[False]) > 20


def test_on_lines_and_programs_every_unit_is_compact():
    of_line = records(line(60, seed=5)[0])
    sources = [
        (model_of(trained_line()), of_line),
        (model_of(programs.planned()), programs.units(60, seed=5)),
        long_line(40, is_program=False),
        long_line(40, is_program=True),
    ]

    @settings(max_examples=150)
    @given(st.sampled_from(range(len(sources))), OF_A_LINE, st.randoms(use_true_random=False))
    def compare(source, terms, random):
        model, rows = sources[source]
        if "live_share" in terms:
            terms["mode"] = "shadow"
        model, row = under(model, terms), dict(random.choice(rows))
        if random.random() < 0.3:
            row[random.choice(sorted(row))] = random.choice([None, 1e9, "<0"])
        shared_by = random.choice([None, 1])
        sent = report_of(model, row, id=str(random.randrange(100)), shared_by=shared_by)
        assert is_stored_as_its_steps_would_be(model, sent)

    compare()


@pytest.mark.parametrize("is_program", [False, True])
def test_a_long_unit_takes_few_decisions_to_replay_and_stops_within_a_round(
    is_program, monkeypatch
):
    model, rows = long_line(250, is_program=is_program)
    model = under(model, {"error_costs": {"FAIL": 1e7}})
    good = next(sent for row in rows if len((sent := report_of(model, row)).steps) > 200)
    readings = {name: value for step in good.steps for name, value in step.values.items()}
    bad = report_of(model, readings | dict.fromkeys(good.steps[150].values, 1e9))
    assert (len(bad.steps), bad.label) == (151, "FAIL")
    assert is_stored_as_its_steps_would_be(model, bad)

    batches, decide = [], Model.decide_batch
    monkeypatch.setattr(Model, "decide_batch", lambda m, b: batches.append(len(b)) or decide(m, b))
    good.replayed(model)
    assert sum(batches) < 50


def test_a_step_that_the_model_did_not_order_is_found_among_many_decided_ahead():
    model, rows = long_line(40, is_program=False)
    model = under(model, {"error_costs": {"FAIL": 1e7}})
    sent = next(sent for row in rows if len((sent := report_of(model, row)).steps) > 30)
    sent.steps[20], sent.steps[25] = sent.steps[25], sent.steps[20]
    with pytest.raises(InputError, match=f"at step 21 the station ran '{sent.steps[20].test}'"):
        sent.replayed(model)


def test_a_drawn_unit_that_fails_a_skipped_test_keeps_the_policys_own_answer():
    model = under(model_of(programs.planned()), {"fully_tested_share": 1})
    sent = report_of(model, programs.GOOD | {"40 250 V": 99.0})
    assert is_stored_as_its_steps_would_be(model, sent)
    assert (sent.label, sent.replayed(model).record.policy_answer["label"]) == ("FAIL", "PASS")


def test_a_value_keeps_the_spelling_in_which_it_was_sent():
    model = model_of(trained_line())
    sent = report_of(model, GOOD_UNIT)
    sent.steps[0].values["ripple"] = "20,0"
    [opening] = applied(model, sent.replayed(model)).events
    result = next(e.data for e in expanded(opening, model.problem).events if e.type == "result")
    assert (result.value, result.original) == (20, {"value": "20,0", "unit": None})


@pytest.mark.parametrize("fault", ["fails", "decides otherwise"])
def test_a_record_is_still_expanded_if_its_model(fault):
    model = model_of(trained_line())
    [opening] = applied(model, report_of(model, GOOD_UNIT).replayed(model)).events
    other = under(model, {"mode": "order-everything"})
    journal = expanded(
        opening, model.problem, (lambda _: 1 / 0) if fault == "fails" else other.decide
    )
    assert (journal.case.label, journal.case.values) == ("PASS", {"ripple": 20, "contact": 0})
    assert journal.events[0].data.reasons["summary"] == "Order ripple."


def test_a_time_that_no_record_can_hold_is_stored_with_the_steps():
    model = model_of(trained_line())
    sent = report_of(model, GOOD_UNIT)
    sent.steps[-1].observed_at = START.replace(year=2400)
    results = [e.data for e in applied(model, sent.replayed(model)).events if e.type == "result"]
    assert results[-1].observed_at == "2400-01-01T00:00:00.000000Z"


def test_only_the_derived_events_count_as_sealed_with_their_record():
    model = model_of(trained_line())
    [opening] = applied(model, report_of(model, GOOD_UNIT).replayed(model)).events
    journal = expanded(opening, model.problem)
    label = machine.Received(inputs.Label(label="FAIL", reason="backdated"), "key:s", NOW)
    machine.run([machine.Work(journal, [label], model.decide)])
    assert not_yet_sealed([opening, *journal.events], 1) == journal.events[-1:]
