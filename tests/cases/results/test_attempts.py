"""Which attempt a result is about, when clocks, ids and the order of arrival cannot be trusted."""

import pytest

from probewise.cases import inputs
from tests.cases.bench import Bench, at, types
from tests.support.samples import trained


@pytest.fixture
def bench():
    return Bench(trained("all"))


def observe(bench, observation_id, value=None, **more):
    (result,) = bench.message(values={"age": value}, **more).results
    bench.give(
        inputs.Results(results=[result.model_copy(update={"observation_id": observation_id})])
    )
    return bench.case.values.get("age"), bench.case.spent


@pytest.mark.parametrize("time", [None, at(-600), at(-60), at(-1), at(600)])
def test_a_correction_or_a_withdrawal_counts_whatever_its_time(bench, time):
    bench.send("iron", 1.1, observed_at=at(-1))
    bench.send("iron", 11, status="corrected", observed_at=time)
    bench.send("iron", 1.1, observed_at=at(-1))  # a stale copy
    assert bench.case.values == {"iron": 11}
    bench.send("iron", status="withdrawn", observed_at=time)
    assert (bench.case.values, float(bench.case.spent)) == ({}, 5.2)


def test_a_correction_that_overtakes_its_final_stands_though_its_time_is_earlier(bench):
    bench.send("age", 55, status="corrected", observed_at=at(-600))
    assert "age" not in bench.open_tests
    bench.send("age", 50, observed_at=at(-1))
    assert (bench.case.values, bench.charges) == ({"age": 55}, [("test", "age", "1.00")])


def test_corrections_count_in_the_order_in_which_they_come(bench):
    for value, status in ((80, "final"), (90, "corrected"), (95, "corrected"), (90, "corrected")):
        bench.send("age", value, status=status)
    assert (bench.case.values, bench.case.spent) == ({"age": 90}, 1)


@pytest.mark.parametrize(
    "marks",
    [
        [{"id": id, "observed_at": at(n)} for n, id in enumerate("abc")],
        [{"observed_at": at(n)} for n in range(3)],
        [{"id": id} for id in "abc"],
    ],
)
def test_three_attempts_are_charged_as_three_though_two_agree(bench, marks):
    for value, mark in zip((50, 52, 50), marks, strict=True):
        bench.send("age", value, **mark)
    assert (bench.case.values, bench.case.spent) == ({"age": 50}, 3)


def test_the_same_value_at_another_time_is_a_retest(bench):
    for minute in (1, 2, 2, 1):
        bench.send("age", 50, observed_at=at(minute))
    assert bench.case.spent == 2


def test_a_record_with_times_repeats_what_was_posted_without_and_adds_the_rest(bench):
    for value in (50, 52):
        bench.send("age", value)
    for minute, value in enumerate((50, 52, 50)):
        bench.send("age", value, observed_at=at(minute))
    assert (bench.case.values, bench.case.spent) == ({"age": 50}, 3)


@pytest.mark.parametrize("first", [{}, {"observed_at": at(1)}, {"id": "a"}])
def test_a_stale_copy_without_an_id_does_not_overwrite_a_retest(bench, first):
    bench.send("age", 50, **first)
    bench.send("age", 52)
    (copy,) = bench.send("age", 50)
    assert (bench.case.values, bench.case.spent) == ({"age": 52}, 2)
    assert copy.data.note == "It repeats an earlier result."


def test_a_stale_copy_of_a_correction_does_not_overwrite_a_retest(bench):
    bench.send("age", 50)
    bench.send("age", 55, status="corrected")
    bench.send("age", 60, observed_at=at(5))
    bench.send("age", 55, status="corrected")
    assert bench.case.values == {"age": 60}


@pytest.mark.parametrize(
    ("which", "left"),
    [
        ({"observed_at": at(1)}, {"age": 52}),
        ({"value": 50}, {"age": 52}),
        ({"observed_at": at(2)}, {"age": 50}),
        ({"value": "52"}, {"age": 50}),
        ({}, {}),
        ({"observed_at": at(3), "value": 7}, {}),
    ],
)
def test_a_withdrawal_takes_the_attempt_that_it_names_or_else_all(bench, which, left):
    bench.send("age", 50, observed_at=at(1))
    bench.send("age", 52, observed_at=at(2))
    bench.send("age", status="withdrawn", **which)
    assert (bench.case.values, bench.case.spent) == (left, 2)


def test_a_correction_of_an_attempt_that_does_not_count_is_kept_for_when_it_does(bench):
    observe(bench, "first", 50)
    observe(bench, "second", 52)
    assert observe(bench, "first", 51, status="corrected") == (52, 2)
    assert observe(bench, "second", status="withdrawn") == (51, 2)


def test_a_withdrawal_that_overtakes_its_final_keeps_it_out_and_the_work_is_charged(bench):
    observe(bench, "first", status="withdrawn")
    assert observe(bench, "first", 50) == (None, 1)
    assert "age" not in bench.open_tests


def test_withdrawing_a_preliminary_or_a_double_entry_leaves_the_valid_value(bench):
    observe(bench, "draft", 49, status="preliminary")
    observe(bench, "first", 50)
    assert observe(bench, "twin", 50) == (50, 1)
    assert observe(bench, "draft", status="withdrawn") == (50, 1)
    assert observe(bench, "twin", status="withdrawn") == (50, 1)
    assert observe(bench, "first", status="withdrawn") == (None, 1)


def test_an_observation_that_gets_a_new_final_value_is_corrected_and_not_run_again(bench):
    assert [observe(bench, "only", value) for value in (50, 52, 50)] == [(50, 1), (52, 1), (50, 1)]


def test_a_failed_run_is_a_retest_only_if_it_has_a_time_of_its_own(bench):
    bench.send("age", 50, observed_at=at(1))
    assert types(bench.send("age", status="unobtainable")) == ["result"]
    assert types(bench.send("age", status="unobtainable", observed_at=at(2))) == [
        "result",
        "charge",
    ]
    assert bench.case.values == {"age": 50}
