"""When the model is asked, what it is told, and what hard limits do to finished cases."""

import pytest

from probewise.cases import inputs
from probewise.cases.history.story import describe
from tests.cases.bench import Bench, types
from tests.cases.results.test_results import SICK
from tests.support.samples import trained

LIMIT = {"name": "low iron", "when": {"attribute": "iron", "below": 2}, "label": "sick"}


def test_an_unordered_value_does_not_end_the_only_round():
    bench = Bench(trained("auto"), max_rounds=1, prices={"age": 500})
    ordered = bench.open_tests
    assert types(bench.send("age", 30)) == ["result"]
    assert (bench.case.status, bench.open_tests) == ("waiting", ordered)
    assert bench.finish(SICK).case.label == "sick"


def test_an_unordered_value_that_settles_the_label_still_ends_the_only_round():
    bench = Bench(trained("auto"), max_rounds=1, prices={"scan": 500})
    assert bench.open_tests
    bench.send("scan", 9)
    assert (bench.case.summary, bench.case.spent) == ("Label sick. No test is worth its price.", 0)


def test_a_round_whose_tests_all_went_down_is_given_back():
    bench = Bench(trained("auto"), max_rounds=1, prices={"scan": 1, "age": 9, "colour": 9})
    bench.amend(unavailable=bench.open_tests, prices={"age": 0.1, "colour": 0.1})
    bench.wait(0)
    assert (bench.case.status, bool(bench.open_tests)) == ("waiting", True)


def test_a_label_that_loses_its_value_is_referred_though_no_round_is_left():
    bench = Bench(trained("all"), max_rounds=1).finish(SICK)
    bench.send("scan", status="withdrawn")
    assert (bench.case.status, bench.case.flagged) == ("referred", True)
    assert bench.case.summary == "A result has changed, and the model now would order scan."


def test_the_history_names_the_test_that_could_not_be_had():
    bench = Bench(trained("auto"), budget=0)
    decision, label = bench.events[-2:]
    assert "but it is over the budget. It would have saved" in describe(decision.data)
    assert "but it is over the budget" in label.data.reason


def test_the_history_tells_a_pending_value_from_one_that_could_not_be_had():
    bench = Bench(trained("all"))
    bench.send(values={"iron": None}, status="preliminary")
    assert "iron has no value yet" in describe(bench.events[-1].data)


def test_a_hard_limit_labels_a_referred_case():
    bench = Bench(trained("all"), mode="refer-everything", rules=[LIMIT])
    bench.send("age", 50)
    assert bench.case.status == "referred"
    bench.send("iron", 1)
    assert (bench.case.status, bench.case.label, bench.case.flagged) == ("labelled", "sick", True)
    assert "low iron" in bench.case.summary


@pytest.mark.parametrize(("label", "flagged"), [("well", True), ("sick", False)])
def test_a_hard_limit_flags_a_persons_other_label_and_leaves_it(label, flagged):
    bench = Bench(trained("all"), rules=[LIMIT])
    bench.give(inputs.Label(label=label, reason="seen"))
    bench.send("iron", 12)
    assert not bench.case.flagged
    bench.send("iron", 1, status="corrected")
    assert (bench.case.label, bench.case.automatic, bench.case.flagged) == (label, False, flagged)


def test_a_limit_that_a_person_has_overruled_does_not_flag_the_case_again():
    bench = Bench(trained("all"), {"iron": 1}, rules=[LIMIT])
    bench.give(inputs.Label(label="well", reason="the sample was diluted"))
    bench.send("age", 50)
    assert (bench.case.label, bench.case.flagged) == ("well", False)
