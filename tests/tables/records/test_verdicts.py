"""The spec limits of test records give each unit the tester's own verdict, or the reading stops."""

import json

import pytest

from docs.examples.stdf_writer import FAILED, INVALID, Writer
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.tables.stated_terms import StatedTerms
from tests.support.commands import run
from tests.support.openhtf_records import measured, phase, record, within

COSTS = ["--price-each", "0.04", "--error-cost", "FAIL=5", "--error-cost", "PASS=20"]
NO_VERDICT, TOO_LOW, OTHER_LIMITS = 0x40, 0x10, 0x20


def labels_given(table):
    """The labels of a model that has learned from the table, and finds every test worth running."""
    X, y = table.drop(columns="outcome"), table["outcome"]
    model = AcquisitionClassifier(None, {"FAIL": 1000, "PASS": 1}, price_each=0.01).fit(X, y)
    return model.simulate(X, y).labels.tolist()


def limits(table, name):
    found = StatedTerms.of(table).attributes[name].limits
    return found and (found.one_of or (found.low, found.high))


def judged(log, serial, value, low, high, **more):
    """Add a part with one reading, which the tester judges by these limits."""
    flags, site = 0 if low <= value <= high else FAILED, more.get("site", 1)
    log.pir(site).ptr(1, value, "t", (low, high), flags=flags, unit="v", **more)
    return log.prr(serial, flags=8 if flags else 0, site=site)


def test_a_test_that_fails_without_a_value_is_learned_and_lets_nothing_escape(tmp_path):
    log = Writer()
    for serial in range(1, 101):
        if serial % 10:
            log.part(serial, 5, 4 + serial / 100, 5)
        else:
            log.pir().ptr(1, 5).ptr(2, 0, flags=FAILED | INVALID).prr(serial, flags=8)
    (tmp_path / "lot.stdf").write_bytes(log.closed())
    assert run("train", "lot.stdf", *COSTS, "--out", "model", cwd=tmp_path).returncode == 0
    scored = run("evaluate", "lot.stdf", "--model", "model", "--json", cwd=tmp_path)
    line = json.loads(scored.stdout)["policies"][0]["line"]
    assert (line["escapes"], line["good_scrapped"]) == ({"low": 0, "high": 0}, 0)


def test_the_flags_say_on_which_side_a_test_without_a_value_has_failed(read):
    log = Writer().part(1, 5).pir().ptr(1, 0, flags=FAILED | INVALID, more=TOO_LOW).prr(2, flags=8)
    assert read(log)[0]["1 t"].tolist() == [5, "<0"]


def test_a_failed_multiple_result_without_values_fails_its_pins(read):
    log = Writer().pir().mpr(1, [1, 2], "m", (0, 2.125)).prr(1).pir().mpr(1, [], flags=FAILED)
    table, _ = read(log.prr(2, flags=8))
    assert labels_given(table) == ["PASS", "FAIL"]


def test_a_reading_that_rounds_onto_its_limit_keeps_either_verdict(read):
    log = Writer().part(1, 10).pir().ptr(1, 10, flags=FAILED).prr(2, flags=8)
    assert read(log)[0]["1 t"].tolist() == [10, ">10"]


def test_a_pile_is_no_measurement_but_still_fails_the_parts_that_the_tester_failed(read):
    log = Writer()
    for serial in range(12):
        log.part(serial, 5 + serial / 10)
    for serial, flags in enumerate([FAILED, FAILED, 0, NO_VERDICT], start=12):
        log.pir().ptr(1, -9999, flags=flags).prr(serial, flags=8 if flags == FAILED else 0)
    table, notes = read(log)
    assert table["1 t"].tolist()[11:] == [6.1, "<0", "<0", "unobtainable", "unobtainable"]
    assert "'1 t' has a code" in notes


@pytest.mark.parametrize(
    "odd",
    [
        lambda log: judged(log, 4, 12, 0, 15),
        lambda log: judged(log, 4, 6, 0, 5, site=2),
        lambda log: log.pir().ptr(1, 12, more=OTHER_LIMITS).prr(4),
    ],
)
def test_a_test_whose_records_bring_their_own_limits_is_read_by_its_verdicts(read, odd):
    table, notes = read(odd(Writer().part(1, 6).part(2, 7).part(3, 12)))
    assert table["1 t"].str.upper().tolist() == table["outcome"].tolist() == labels_given(table)
    assert "read as pass or fail" in notes


def test_limits_that_were_revised_hold_if_they_fit_and_are_else_the_users_to_settle(read, tmp_path):
    new = judged(judged(Writer(lot="B", started=2_000_000_000), 1, 5, 0, 8), 2, 9, 0, 8)
    assert limits(read(new, Writer().part(1, 5).part(2, 11))[0], "1 t") == (0, 8)
    (tmp_path / "1.stdf").write_bytes(Writer().part(1, 9).part(2, 11).closed())
    with pytest.raises(
        InputError, match=r"'1 t' had the limits 0 to 10 .* 1\.stdf, but has 0 to 8"
    ):
        read()
    assert len(read(ignore=["1.stdf"])[0]) == 2
    by_verdict = {"attributes": {"1 t": {"categories": ["pass", "fail"]}}}
    assert read(problem=by_verdict)[0]["1 t"].tolist() == ["pass", "fail", "pass", "fail"]
    (tmp_path / "limits.csv").write_text("attribute,low,high\n1,0,8.5\n")
    options = ["--limits", "limits.csv", "--ignore", "limits.csv", "--out", "model"]
    assert run("train", ".", *COSTS, *options, cwd=tmp_path).returncode == 0
    assert AcquisitionClassifier.load(tmp_path / "model").decide({"1 t": 8.6}).label == "FAIL"


@pytest.mark.parametrize(
    ("value", "flags", "cause"),
    [(12, 0, "read 12 .* outside .* passed it"), (5, FAILED, "read 5 .* within .* failed it")],
)
def test_a_verdict_against_the_tests_own_limits_stops_the_reading(read, value, flags, cause):
    log = Writer().part(1, 6, 5).part(2, 6, 11).pir().ptr(1, 6).ptr(2, value, flags=flags)
    with pytest.raises(InputError, match=f"test '2 t' {cause}.*--ignore"):
        read(log.prr(3, flags=8 if flags else 0))
    assert "2 t" not in read(ignore=["2"])[0]


def test_a_declared_number_whose_verdicts_no_limits_give_stops_the_reading(read):
    log = judged(Writer().part(1, 6).part(2, 7), 3, 6, 0, 5)
    with pytest.raises(InputError, match="'1 t' is declared as a number, but no fixed"):
        read(log, problem={"attributes": {"1 t": {"unit": "mV"}}})


def test_under_another_label_the_testers_verdicts_are_not_checked(read):
    log = Writer().part(1, 5, flags=8).pir().ptr(1, 0, flags=FAILED | INVALID).prr(2, flags=8)
    assert read(log, label="lot")[0]["1 t"].tolist() == [5, "unobtainable"]


def test_a_test_that_only_grades_good_parts_has_no_spec_limits(read):
    def log():
        graded = Writer().part(1, 5, 5).pir().ptr(1, 11, flags=FAILED).ptr(2, 5).prr(2)
        return graded.part(3, 11, 11)

    table, notes = read(log())
    assert (limits(table, "1 t"), labels_given(table)) == (None, ["PASS", "PASS", "FAIL"])
    assert "A failure of '1 t' does not fail a unit" in notes
    with pytest.raises(
        InputError, match=r"'1 t' failed for part LOT:2 .* only failure of part LOT:4"
    ):
        read(log().part(4, 11, 5))


def test_the_limits_of_a_test_without_verdicts_count_if_they_explain_the_failed_parts(read):
    log = Writer().pir().ptr(1, 5, "t", (0, 10), flags=NO_VERDICT).prr(1)
    table, _ = read(log.pir().ptr(1, 11, flags=NO_VERDICT).prr(2, flags=8))
    assert limits(table, "1 t") == (0, 10)


def test_a_failed_part_that_no_test_explains_is_named_with_its_bin(read):
    log = Writer().part(1, 5).part(2, 11).part(3, 5, flags=8, hard_bin=7)
    with pytest.raises(InputError, match=r"1 unit .* part LOT:3 of 0\.stdf .* --ignore 'bin 7'"):
        read(log)
    table, notes = read(ignore=["bin 7"])
    assert (table["part_id"].tolist(), "1 failed units" in notes) == (["1", "2"], True)


def test_a_bin_gives_the_verdict_that_a_part_lacks_and_must_not_contradict_one(read):
    def log(flags):
        parts = Writer().part(1, 5).part(2, 11 if flags else 5, flags=flags, hard_bin=3)
        return parts.record(1, 40, ("BBHI1s", 255, 0, 3, 1, b"F"))

    assert read(log(0x10))[0]["outcome"].tolist() == ["PASS", "FAIL"]
    with pytest.raises(InputError, match=r"LOT:2 .* passed, but its bin 3 .* --ignore HBIN_PF"):
        read(log(0))


@pytest.mark.parametrize(("seconds", "runs"), [(0.1, 1), (10, 100)])
def test_a_tests_time_is_a_mean_or_a_total_as_the_parts_times_show(read, seconds, runs):
    log = Writer().part(1, 5, 5, milliseconds=400).tsr(1, seconds, runs=runs)
    stated = StatedTerms.of(read(log)[0])
    assert (stated.tests["1 t"].seconds, stated.program.other_seconds) == (0.1, 0.2)


def test_test_times_that_exceed_the_parts_stop_the_reading(read):
    with pytest.raises(InputError, match=r"add up to 40 seconds .* 0\.05\..* --ignore TEST_TIM"):
        read(Writer().part(1, 5, milliseconds=50).tsr(1, 40))
    assert StatedTerms.of(read(ignore=["TEST_TIM"])[0]).seconds_each == 0.05


def test_two_units_never_mix_even_if_one_is_not_stated(read):
    bare = Writer(lot="B").pir().ptr(1, 5000, "t", (0, 10_000)).prr(1)
    with pytest.raises(InputError, match="'1 t' is in no unit, but elsewhere in V"):
        read(Writer().part(1, 5), bare)


def test_a_later_record_keeps_the_first_ones_scale(read):
    log = Writer().pir().ptr(1, 0.5, "duty", (0.4, 0.6), scale=2, unit="%").prr(1)
    table, _ = read(log.pir().ptr(1, 0.5, "duty", (0.4, 0.6), options=0x0F, unit="%").prr(2))
    assert table.attrs["units"] == {"1 duty": "1"}


def test_a_test_at_two_settings_is_two_tests_so_a_failure_of_the_first_is_kept(read):
    log = Writer().pir().ptr(1, 11, "t", (0, 10), flags=FAILED).ptr(1, 4).prr(1, flags=8)
    table, _ = read(log.pir().ptr(1, 5).ptr(1, 6).prr(2))
    assert (table["1 t"].tolist(), table["1 t #2"].tolist()) == ([11, 5], [4, 6])


def test_files_of_two_temperatures_are_not_one_table(read):
    logs = [Writer(lot=t, temperature=t).part(1, 5) for t in ("25", "25.0 C", "125")]
    with pytest.raises(InputError, match=r"TST_TEMP is '25' in 0\.stdf, but '125' in 2\.stdf"):
        read(*logs)
    assert len(read(ignore=["TST_TEMP"])[0]) == 3


def test_a_scan_test_gives_one_verdict_however_many_records_it_takes(read):
    log = Writer()
    for serial, flags in enumerate([0, FAILED]):
        log.pir().record(15, 30, ("BIBBHB", 1, 7, 1, 1, 1, flags), "", "chain")
        log.record(15, 30, ("BIBBHB", 0, 7, 1, 1, 1, 0)).prr(serial, flags=8 if flags else 0)
    table, _ = read(log)
    assert (list(table)[-2], table["7 chain"].tolist()) == ("7 chain", ["pass", "fail"])


def test_a_retest_of_some_bins_replaces_their_parts_whatever_their_new_numbers(read):
    first = Writer().part(1, 5).part(2, 11, hard_bin=4).part(3, 12, hard_bin=5)
    again = Writer(started=2_000_000_000, is_retest=True).record(1, 70, ("HH", 1, 4)).part(1, 6)
    assert read(first, again)[0]["1 t"].tolist() == [5, 12, 6]


def test_texts_are_categories_of_which_those_pass_that_the_station_passed(read, tmp_path):
    def unit(version, outcome):
        return record(version, phase("p", fw=measured(version, outcome, r"'x' matches /2\.1\./")))

    table, _ = read(unit("2.1.10", "PASS"), unit("2.1.11", "PASS"), unit("1.1.10", "FAIL"))
    assert limits(table, "fw") == ("2.1.10", "2.1.11")
    assert labels_given(table) == ["PASS", "PASS", "FAIL"]
    assert run("evaluate", ".", "--write-prices", "p.csv", cwd=tmp_path).returncode == 0


def test_a_measurement_that_was_never_set_fails_the_unit_only_if_it_failed_its_phase(read):
    unset = {"outcome": "UNSET", "validators": ["0 <= x <= 10"]}
    phases = phase("p", v=within(5, 0, 10)), phase("p", v=unset), phase("p", "PASS", v=unset)
    table, _ = read(*(record(n, each) for n, each in enumerate(phases)))
    assert table["v"].tolist() == [5, ">10", "unobtainable"]


def test_a_record_that_only_a_diagnosis_fails_is_named(read):
    good = phase("p", v=within(5, 0, 10))
    diagnosed = record("B", good, outcome="FAIL", diagnoses=[{"result": "hum", "is_failure": True}])
    with pytest.raises(InputError, match=r"001\.json .* --ignore 'diagnosis hum'"):
        read(record("A", good), diagnosed)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"outcome": "OK"}, r"001\.json: outcome"),
        ({"metadata": {"test_name": "other"}}, "test_name is 'one' in 000.json, but 'other'"),
        ({"phases": [phase("p", v=within(5, 0, 10, units={"suffix": "mV"}))]}, "'v' is in mV"),
        ({"phases": [phase("p", v=measured("open", "PASS"))]}, "text 'open' among its numbers"),
        ({"phases": [phase("p", v=within(15, 0, 20))]}, "had the limits 0 to 20"),
    ],
)
def test_a_record_that_does_not_fit_the_others_stops_the_reading(read, changes, cause):
    usual = record("A", phase("p", v=within(5, 0, 10)), metadata={"test_name": "one"})
    with pytest.raises(InputError, match=cause):
        read(usual | {"start_time_millis": 2}, usual | changes)


def test_a_word_under_numeric_limits_is_no_category(read):
    with pytest.raises(InputError, match="'v' has the text 'n/a'"):
        read(record("A", phase("p", v=measured("n/a", "PASS", "0 <= x <= 10"))))
