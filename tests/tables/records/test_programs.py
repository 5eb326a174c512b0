"""What the records say of a program: its order, its suites, its times, its sites and its bins."""

import pytest

from docs.examples.stdf_writer import Writer
from probewise.errors import InputError
from probewise.learn import evaluate
from probewise.learn.estimator import model_of
from probewise.tables.stated_terms import StatedTerms
from tests.support.commands import run
from tests.support.openhtf_records import phase, record, within
from tests.support.programs import (
    IN_ORDER,
    MEMBERS,
    STEPS,
    SUITE,
    Step,
    fit_program,
    history,
    planned,
    stdf,
    table_of,
    touchdowns,
    units,
)


def times_in(log):
    X, _, notes = table_of(log)
    stated = StatedTerms.of(X)
    return {name: test.seconds for name, test in stated.tests.items()}, stated.program, notes


@pytest.mark.parametrize("sites", [1, 4])
def test_a_suite_is_paid_once_and_today_takes_as_long_as_the_parts_say(sites):
    truth = [seconds for seconds, _ in touchdowns(units(400), sites)]
    figures = evaluate(planned(sites), *history(sites), prefit=True)["today"]["line"]
    assert figures["seconds"]["high"] == pytest.approx(sum(truth) / len(truth), abs=0.01)
    problem = model_of(planned(sites)).problem
    assert (list(problem.tests), figures["sites"]) == (IN_ORDER, sites)
    assert (problem.tests[SUITE].attributes, problem.tests[SUITE].price) == (tuple(MEMBERS), 4)


def test_tests_with_equal_times_stay_single_where_the_parts_times_need_them_all():
    steps = [*STEPS, Step(80, "a", 2), Step(81, "b", 2), Step(82, "c", 2)]
    times, _, _ = times_in(stdf(units(30, steps=steps), steps=steps))
    assert list(times) == [*IN_ORDER, "80 a", "81 b", "82 c"]


def test_time_outside_the_tests_is_never_saved_and_does_not_break_up_a_suite():
    steps = [step._replace(seconds=4.037) if step.name in MEMBERS else step for step in STEPS]
    times, program, _ = times_in(stdf(units(30), steps=steps, handling=30))
    assert (times[SUITE], program.other_seconds) == (4.037, pytest.approx(30, abs=0.01))


def test_without_the_parts_times_a_section_tells_a_suite_and_a_note_names_the_doubtful():
    log = Writer().part(1, 5, 5, 5, 5, 5, 5).part(2, 4, 4, 4, 4, 4, 11)
    for number, seconds, section in ((1, 2, "a"), (2, 2, "a"), (3, 1, "b"), (5, 3, ""), (6, 3, "")):
        log.tsr(number, seconds, section=section)
    times, _, notes = times_in(log.tsr(4, 0, section="b"))
    assert times == {"a": 2, "b": 1, "5 t": 3, "6 t": 3}
    assert "'5 t to 6 t' have equal times" in notes


def test_times_that_no_reading_fits_into_the_parts_own_stop_it():
    log = Writer().part(1, 5, 5, milliseconds=1000).tsr(1, 0.7).tsr(2, 0.6)
    with pytest.raises(InputError, match=r"add up to 1.3 seconds a unit, but a whole unit takes 1"):
        table_of(log)


def test_the_order_is_merged_from_all_flows_and_a_second_run_keeps_its_place():
    log = Writer()
    for serial, flow in enumerate([(1, 2, 5, 6, 1), (1, 3, 5), (1, 2, 3, 5), (1, 3, 4, 5)]):
        log.pir()
        for number in flow:
            log.ptr(number, 5, "t", (0, 10))
        log.prr(serial)
    assert list(times_in(log)[0]) == ["1 t", "2 t", "3 t", "4 t", "5 t", "6 t", "1 t #2"]


def test_logs_of_two_revisions_are_read_together_only_if_that_is_asked_for():
    def logs():
        return stdf(units(20), lot="B", revision="B", started=2), stdf(units(20, 1), started=1)

    with pytest.raises(InputError, match=r"JOB_REV is 'A' in 1.stdf, but 'B' in 0.stdf"):
        table_of(*logs())
    program = StatedTerms.of(table_of(*logs(), ignore=["JOB_REV"])[0]).program
    assert (program.name, program.revision) == ("sram", "B")


def test_naming_a_test_keeps_its_name_its_time_and_its_suite():
    tests = {"60": {"requires": [40, "*sram b"]}, "51 sram b": {"deadline": "1h"}}
    problem = model_of(fit_program(problem={"tests": tests})).problem
    read = problem.tests["60 read"]
    assert (read.price, read.seconds, read.requires) == (1, 1, ("40 250 V", SUITE))
    assert (list(problem.tests), problem.tests[SUITE].deadline) == (IN_ORDER, 3600)


def test_prices_of_a_suites_members_add_up_and_do_not_divide_it():
    tests = {name: {"price": 2} for name in MEMBERS}
    problem = model_of(fit_program(problem={"tests": tests})).problem
    assert (problem.tests[SUITE].price, problem.tests[SUITE].seconds) == (6, 4)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"always": ["*soke"]}, "program.always: unknown test"),
        ({"movable": [99]}, "program.movable: unknown test '99'"),
        ({"problem": {"tests": {"10": {"requires": ["70"]}}}}, "'70 leak' runs after it"),
        ({"sites": 4, "problem": {"budget": 5}}, "budget: cannot hold"),
    ],
)
def test_terms_that_do_not_fit_the_program_are_refused(terms, cause):
    with pytest.raises(InputError, match=cause):
        fit_program(**terms)


def test_a_phase_that_measures_nothing_is_a_step_if_it_comes_before_one_that_does(read):
    def unit(serial, value):
        phases = phase("trigger_phase"), phase("heat"), phase("hot", hot=within(value, 0, 10))
        return record(serial, *phases, phase("tidy"), outcome="PASS" if value < 10 else "FAIL")

    table, _ = read(unit(1, 5), unit(2, 11))
    assert list(StatedTerms.of(table).tests) == ["heat", "hot"]


def test_a_price_list_is_written_without_a_model_file_and_has_each_suite_once(tmp_path):
    (log := tmp_path / "lot.stdf").write_bytes(stdf(units(30)).closed())
    assert run("train", log, "--write-prices", tmp_path / "prices.csv").returncode == 0
    lines = (tmp_path / "prices.csv").read_text("utf-8-sig").splitlines()[1:]
    assert [line.split('"')[1] for line in lines] == IN_ORDER
    assert "--out: is missing" in run("train", log).stderr
