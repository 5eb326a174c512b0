"""A unit that its tester has failed never gets an automatic PASS."""

import pytest

from probewise.cases import inputs
from probewise.cases.verdicts import is_failure
from probewise.terms.problem import Problem
from tests.cases.bench import Bench, types
from tests.support.samples import GOOD_UNIT, trained_line


def record(bench, blamed, **changes):
    message = bench.message(values=GOOD_UNIT | changes)
    return bench.give(message.model_copy(update={"failed": blamed}))


@pytest.mark.parametrize("is_finished", [False, True])
def test_an_unexplained_failure_stays_referred_whatever_comes_later(is_finished):
    bench = Bench(trained_line())
    if is_finished:
        assert bench.finish(GOOD_UNIT).case.label == "PASS"
    record(bench, ["hum"])
    assert (bench.case.referral.cause, bench.open_tests) == ("verdict", [])
    bench.send(values=GOOD_UNIT | {"supply": 3.3}, status="corrected")
    assert bench.case.status == "referred"
    bench.send("supply", 99, status="corrected")
    assert bench.case.label == "FAIL"
    bench.send("supply", 3.3, status="corrected")
    assert (bench.case.label, bench.case.referral.cause) == (None, "verdict")
    assert bench.conforming() == bench.case


@pytest.mark.parametrize(("blamed", "after"), [(["supply"], "PASS"), (["supply", "hum"], None)])
def test_a_passed_retest_mends_only_the_failures_that_the_values_show(blamed, after):
    bench = Bench(trained_line())
    record(bench, blamed, supply=99)
    assert bench.case.label == "FAIL"
    bench.send("supply", 3.3)
    assert bench.case.label == after
    assert bench.conforming() == bench.case


def test_a_persons_pass_is_flagged_by_a_new_verdict_but_not_by_one_that_they_have_seen():
    bench = Bench(trained_line())
    bench.give(inputs.Label(label="PASS", reason="golden unit"))
    record(bench, [])
    assert (bench.case.label, bench.case.flagged) == ("PASS", True)
    bench.give(inputs.Label(label="PASS", reason="the fixture was at fault"))
    assert "label" not in types(bench.send("supply", 3.3))
    assert bench.conforming() == bench.case


@pytest.mark.parametrize(
    ("labels", "stated", "failures"),
    [
        (["failed", "passed"], None, ["failed"]),
        (["NG", "OK"], None, ["NG"]),
        (["good", "open", "short"], None, ["open", "short"]),
        (["A", "B", "scrap"], None, ["scrap"]),
        (["0", "1"], None, []),
        (["0", "1"], "1", ["1"]),
        (["open", "short", "leak"], None, ["open", "short", "leak"]),
    ],
)
def test_only_a_label_that_is_known_to_fail_agrees_with_the_tester(labels, stated, failures):
    problem = Problem(labels=labels, fail_label=stated)
    assert [label for label in labels if is_failure(problem, label)] == failures
