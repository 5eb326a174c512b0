"""STDF parts as results to post."""

import json

import pytest

from docs.examples.stdf_writer import FAILED, INVALID, Writer
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier
from probewise.tables.stdf.table import read_stdf_runs
from probewise.terms.problem import Problem


def runs_of(folder, *logs, ignore=(), problem=None):
    for number, log in enumerate(logs):
        (folder / f"{number}.stdf").write_bytes(log.closed())
    return read_stdf_runs(folder, "reference", ignore, problem)[0]


def test_a_run_has_the_testers_verdict_and_its_failures_even_if_they_are_not_posted(tmp_path):
    runs = runs_of(tmp_path, Writer().part(1, 5, 5).part(2, 5, 11).part(3, flags=8), ignore=["2"])
    assert [(run.has_failed, run.failures, len(run.messages)) for run in runs] == [
        (False, [], 1),
        (True, ["2 t"], 1),
        (True, [], 0),
    ]


def test_a_failure_that_its_value_does_not_show_is_held(tmp_path):
    log = Writer().part(1, 5).pir().ptr(1, 5, "t", (0, 4), flags=FAILED).prr(2, flags=8)
    [_, run] = runs_of(tmp_path, log)
    assert (run.messages[0]["values"], list(run.messages[0]["unreadable"])) == ({"1 t": 5}, ["1 t"])
    problem = Problem(attributes={"1 t": {"categories": ["fail", "pass"]}})
    [_, run] = runs_of(tmp_path, problem=problem)
    assert run.messages == [{"reference": "LOT:2", "values": {"1 t": "fail"}, "units": {}}]


@pytest.mark.parametrize("is_retest", [False, True])
def test_a_running_number_that_may_be_another_devices_names_no_case(tmp_path, is_retest):
    again = Writer(started=2_000_000_000, is_retest=is_retest).part(1, 6)
    with pytest.raises(InputError, match=r"part 1 of 1\.stdf has only a running number"):
        runs_of(tmp_path, Writer().part(1, 5).part(2, 11), again)


def test_a_long_part_goes_in_several_messages_with_its_failure_in_the_first(tmp_path):
    log = Writer().pir().mpr(1, [1] * 1000 + [11], "x" * 120, (0, 10), flags=FAILED, unit="v")
    [run] = runs_of(tmp_path, log.prr(1, flags=8))
    assert [len(message["values"]) for message in run.messages] == [1000, 1]
    assert next(iter(run.messages[0]["values"].values())) == 11
    assert len(json.dumps(run.messages[0])) < 500_000


def test_sublots_are_cases_of_their_own_and_a_failure_without_a_value_never_passes(
    service, name, read, tmp_path
):
    first, second = Writer(sublot="A").part(1, 11), Writer(sublot="B").part(1, 5)
    second.pir().ptr(1, 5, flags=FAILED | INVALID).prr(2, flags=8)
    table, _ = read(first, second)
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, price_each=0.04)
    service.publish(name, model.fit(table.drop(columns="outcome"), table["outcome"]))
    cases = [service.open(name, reference=each) for each in ("LOT:A:1", "LOT:B:1", "LOT:B:2")]
    answers = service.client.post_results(
        {"problem": name, "partial": True, **message}
        for run in runs_of(tmp_path)
        for message in run.messages
    )
    assert [answer.status for answer in answers] == ["accepted", "accepted", "held"]
    assert [service.settled(case["id"])["label"] for case in cases] == ["FAIL", "PASS", None]
