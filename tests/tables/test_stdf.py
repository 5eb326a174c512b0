"""STDF files as tables of past cases."""

import gzip
import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from docs.examples.stdf_writer import ALARM, FAILED, INVALID, NOT_EXECUTED, Writer
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, read_table
from probewise.tables.results import ResultsLayout, read_results
from tests.support.commands import run
from tests.support.samples import records

ABOUT = ["reference", "part_id", "lot", "wafer", "site", "started"]


@pytest.fixture
def read(tmp_path):
    def table_and_notes(*contents):
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.stdf").write_bytes(content)
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = read_table(tmp_path if len(contents) > 1 else tmp_path / "0.stdf")
        return table, " ".join(str(each.message) for each in caught)

    return table_and_notes


def readings(table):
    return records(table.drop(columns=ABOUT, errors="ignore"))


def problem_of(table, **terms):
    model = AcquisitionClassifier(error_costs={"FAIL": 9, "PASS": 1}, policy="limits", **terms)
    return model.fit(table.drop(columns="outcome"), table["outcome"])._model.problem


def limits_of(table):
    attributes = problem_of(table, price_each=1).attributes.items()
    return {name: each.limits and (each.limits.low, each.limits.high) for name, each in attributes}


def every_kind(order="<"):
    file = Writer(order, wafer="W1").pmr(7, "VDD").pmr(8, "CLK").pmr(9, "OUT").pir()
    file.ptr(10, 0.00027, "Leakage\t in", (None, 0.0005), scale=6, unit="a")
    file.mpr(20, [0.5, 0.6, 0.7], "Contact", (0.4, 0.9), pins=[7, 8, 9], unit="v")
    file.ftr(30, "Scan").ptr(40, 0.98, "Duty", (0.955, 0.995), scale=2, unit="%").prr(1, xy=(3, -4))
    file.record(50, 30, "some text").pir().ptr(10, 0.0001).mpr(20, [0.5, 0.65, 0.7])
    file.ftr(30, "", FAILED).prr(2, flags=8, xy=(4, -4))
    return file.tsr(10, 0.04).tsr(20, 0.25).tsr(30, 9, options=0xCC).closed()


@pytest.mark.parametrize("order", "<>")
def test_each_kind_of_record_gives_its_values_limits_units_and_times(read, order):
    table, notes = read(every_kind(order))
    pins = ["20 Contact [VDD]", "20 Contact [CLK]", "20 Contact [OUT]"]
    assert list(table) == [*ABOUT, "10 Leakage in", *pins, "30 Scan", "40 Duty", "outcome"]
    assert [list(row.values()) for row in readings(table)] == [
        [0.00027, 0.5, 0.6, 0.7, "pass", 0.98, "PASS"],
        [0.0001, 0.5, 0.65, 0.7, "fail", None, "FAIL"],
    ]
    assert (table["reference"].tolist(), notes) == (["LOT:W1:3:-4", "LOT:W1:4:-4"], "")
    problem = problem_of(table, price_each=2)
    assert [each.unit for each in problem.attributes.values()] == ["A", "V", "V", "V", None, "1"]
    assert [rule.name for rule in problem.spec_limit_rules][:3] == [
        "10 Leakage in above 0.0005",
        "20 Contact [VDD] below 0.4",
        "20 Contact [VDD] above 0.9",
    ]
    assert problem.attributes["30 Scan"].limits.one_of == ("pass",)
    tests = {name: (t.price, t.seconds, len(t.attributes)) for name, t in problem.tests.items()}
    assert tests == {
        "10 Leakage in": (2, pytest.approx(0.04), 1),
        "20 Contact": (2, 0.25, 3),
        "30 Scan": (2, None, 1),
        "40 Duty": (2, None, 1),
    }
    by_time = problem_of(table.drop(columns=["30 Scan", "40 Duty"]), price_each=None)
    assert [float(test.price) for test in by_time.tests.values()] == [0.04, 0.25]


def test_a_users_terms_name_a_test_by_its_number_and_outrank_the_records(read):
    table, _ = read(every_kind())
    limits = {"10": {"high": 300, "unit": "uA"}}
    problem = problem_of(table, prices={"10": 7, "20 contact": 8}, price_each=1, limits=limits)
    assert problem.attributes["10 Leakage in"].limits.high == 0.0003
    assert [float(test.price) for test in problem.tests.values()] == [7, 8, 1, 1]


def test_limits_follow_their_values_into_a_declared_unit(tmp_path):
    (tmp_path / "file").write_bytes(gzip.compress(every_kind()))
    declared = {"attributes": {"10 Leakage in": {"unit": "uA"}}}
    table = read_table(tmp_path / "file", problem=declared)
    leakage = problem_of(table, price_each=1, problem=declared).attributes["10 Leakage in"]
    assert (table["10 Leakage in"].tolist(), leakage.limits.high) == ([270, 100], 500)


def test_the_time_of_whole_parts_is_shared_among_their_tests(read):
    file = Writer().part(1, 5, 5, 5, milliseconds=300).part(2, 11, milliseconds=100)
    assert {float(t.price) for t in problem_of(read(file.closed())[0]).tests.values()} == {0.1}


def test_readings_of_several_sites_go_to_their_own_parts(read):
    file = Writer().pir(1).pir(2).ptr(1, 2, "t", (0, 9), site=2).ptr(1, 1, site=1)
    file.ptr(2, 3, "u", (0, 9), site=1).ptr(2, 14, site=2, flags=FAILED)
    table, _ = read(file.prr("B", site=2, flags=8).prr("A", site=1).closed())
    assert records(table[["reference", "site", "1 t", "2 u"]]) == [
        {"reference": "B", "site": "1:2", "1 t": 2, "2 u": 14},
        {"reference": "A", "site": "1:1", "1 t": 1, "2 u": 3},
    ]


def test_a_marked_retest_replaces_its_part_even_from_another_file(read):
    first = Writer(wafer="W").part(1, 11, xy=(0, 0)).part(2, 12, xy=(0, 1)).part(3, 13, xy=(0, 2))
    later = Writer(wafer="W", started=1_000_000_500).part(4, 1, xy=(0, 0), flags=2)
    later.part(2, 2, xy=(0, 1), flags=1).part(5, 3, xy=(0, 2)).part(6)
    other_wafer = Writer(wafer="X", started=1_000_000_100).part(2, 4, xy=(0, 0)).closed()
    table, notes = read(later.closed(), other_wafer, first.closed(), other_wafer)
    assert table["1 t"].tolist() == [13, 4, 1, 2, 3]
    for note in (
        "3.stdf is a copy of 1.stdf",
        "2 parts were replaced by a retest",
        "1 parts have no readings",
        "1 parts have the position or id of an earlier one",
    ):
        assert note in notes


@pytest.mark.parametrize(
    ("value", "flags", "read_as"),
    [
        (5, ALARM, "unobtainable"),
        (5, INVALID, "unobtainable"),
        (9.9e37, 0, "unobtainable"),
        (5, ALARM | FAILED, ">10"),
        (50, ALARM | FAILED, 50),
        (50, INVALID | FAILED, ">10"),
        (float("nan"), FAILED, ">10"),
        (float("inf"), FAILED, ">10"),
        (-9.9e37, FAILED, "<0"),
        (50, NOT_EXECUTED, None),
    ],
)
def test_a_doubtful_reading_counts_only_if_it_failed_the_part(read, value, flags, read_as):
    file = Writer().part(1, 5, 5).pir().ptr(1, 5).ptr(2, value, flags=flags)
    assert (
        readings(read(file.prr(2, flags=8 if flags & FAILED else 0).closed())[0])[1]["2 t"]
        == read_as
    )


def test_one_records_own_limits_do_not_become_the_tests(read):
    file = Writer().ptr(1, 0, "a", (1, 2), flags=NOT_EXECUTED).pir().ptr(1, 1.5)
    file.ptr(2, 5, "b", (4, 6)).ptr(3, 5, "c", (4, 6)).ptr(4, 7, "d", (0, 0), flags=0x40).prr(1)
    file.pir().ptr(2, 5, "b", (0, 8), options=0x1E).ptr(3, 6, flags=FAILED).prr(2, flags=8)
    table, notes = read(file.closed())
    limits = limits_of(table)
    assert (limits["1 a"], limits["2 b"], limits["4 d"]) == ((1, 2), (4, 6), None)
    assert 5.999 < limits["3 c"][1] < 6  # the tester has failed a reading of just 6
    assert "The limits of '2 b' vary" in notes


def test_one_number_with_two_texts_is_two_tests_and_a_loop_keeps_its_failure(read):
    file = Writer().pir().ptr(1, 1, "a", (0, 9)).ptr(1, 2, "b", (0, 5)).prr(1)
    file.pir().ptr(1, 11, "a", flags=FAILED).ptr(1, 3, "a").prr(2, flags=8)
    file.pir().ptr(1, 11, "a", flags=FAILED).ptr(1, 4, "a").prr(3)
    table, notes = read(file.closed())
    assert (table["1 a"].tolist(), limits_of(table)) == ([1, 11, 4], {"1 a": (0, 9), "1 b": (0, 5)})
    assert "'1 a' was tried again" in notes


def test_a_file_that_is_cut_off_anywhere_is_named_as_such(read):
    whole = every_kind()
    for size in range(len(whole)):
        try:
            said = read(whole[:size])[1]
        except InputError as error:
            said = str(error)
        assert "cut off" in said, size
    with pytest.raises(
        InputError, match=r"1\.stdf: this packed file is cut short.* --ignore 1.stdf"
    ):
        read(whole, gzip.compress(whole)[:-20])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"part,outcome\n1,PASS\n", "not an STDF file"),
        (b"FAR:A|4|2|U\n", "ATDF"),
        (Writer().part(1, 5).record(15, 99).closed(), "record 15/99 .* --ignore 'record 15/99'"),
        (b"\x02\x00\x00\x0a\x02\x03", "STDF version 3"),
        (Writer().part(1).closed(), "No part has any reading"),
        (Writer().pir().ptr(1, 1, "t", site=2).prr(1).closed(), "site 2 .* belong to no part"),
        (
            Writer().part(1, 5).pir().ptr(1, 1, "t", (0, 1), unit="a").prr(2).closed(),
            "elsewhere in V",
        ),
        (Writer().record(15, 10, ("I", 1)).closed(), "damaged: the record at byte"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_any_damage_gives_a_table_or_a_refusal(tmp_path):
    whole, path, tables = every_kind(), tmp_path / "file.stdf", []
    edits = st.tuples(st.integers(0, len(whole) - 1), st.integers(0, 1), st.binary(max_size=1))

    @settings(max_examples=300)
    @given(st.lists(edits, max_size=4))
    def fuzz(edits):
        content = bytearray(whole)
        for at, size, new in edits:
            content[at : at + max(size, len(new))] = new
        path.write_bytes(content)
        try:
            tables.append(read_table(path))
            json.dumps(results_in(path), allow_nan=False)
        except InputError as error:
            assert "file.stdf" in str(error)  # noqa: PT017

    fuzz()
    assert len(tables) > 30
    assert all(set(table["outcome"]) <= {"PASS", "FAIL"} for table in tables)


def results_in(path, column="reference", ignore=()):
    return read_results(path, ResultsLayout(column, ignore=ignore), [])[0]


def test_results_name_a_die_by_its_place_and_never_by_a_number_that_two_wafers_share(tmp_path):
    (tmp_path / "a.stdf").write_bytes(Writer(wafer="A").part(1, 5, 6, xy=(1, 2)).closed())
    [(_, message)] = results_in(tmp_path, ignore=["2"])
    assert message.items() >= {"reference": "LOT:A:1:2", "values": {"1 t": 5}}.items()
    assert results_in(tmp_path, "part_id")[0][1]["reference"] == "1"
    (tmp_path / "b.stdf").write_bytes(Writer(wafer="B").part(1, 5, xy=(1, 2)).closed())
    with pytest.raises(InputError, match="both have the id '1'"):
        results_in(tmp_path, "part_id")


def test_the_commands_need_only_a_price_and_the_costs_and_keep_wafers_together(tmp_path):
    """A fifth of the dies fail the second of three tests."""
    for wafer in "ABC":
        file = Writer(wafer=wafer)
        for die in range(50):
            good = 5 + die / 100
            file.part(die, *([good, 11] if die % 5 == 0 else [good] * 3), xy=(die, 0))
        (tmp_path / f"{wafer}.stdf.gz").write_bytes(gzip.compress(file.closed()))
    terms = ["--price-each", "0.5", "--error-cost", "FAIL=20", "--error-cost", "PASS=5"]
    figures = json.loads(run("evaluate", tmp_path, *terms, "--json").stdout)
    own = next(row for row in figures["policies"] if row["policy"] == "limits")
    assert (figures["validation"]["scored_groups"], figures["today"]["spend"]["mean"]) == (3, 1.4)
    assert (own["spend"]["mean"], own["line"]["escapes"]) == (0.5, {"low": 0, "high": 0})

    trained = run("train", tmp_path / "A.stdf.gz", *terms, "--out", tmp_path / "model")
    assert "Trained limits on 50 cases: 10 FAIL, 40 PASS." in trained.stdout
    options = ["--model", tmp_path / "model", "--report", tmp_path / "report.html"]
    scored = run("evaluate", tmp_path / "B.stdf.gz", *options)
    for text in (" ".join(scored.stdout.split()), (tmp_path / "report.html").read_text()):
        assert "limits would take 0.50, which saves 64%, if prices are seconds." in text

    (tmp_path / "short.stdf").write_bytes(Writer().part(1, 5, 5).closed())
    scored = run("evaluate", tmp_path / "short.stdf", *options)
    assert (scored.returncode, "no result of '3 t'" in scored.stderr) == (0, True), scored.stderr
