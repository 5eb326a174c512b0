"""STDF parts as results to post."""

import json

import pytest

from docs.examples.stdf_writer import FAILED, INVALID, Writer
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, read_table
from probewise.tables.datalogs.posting import read_logged_results
from probewise.tables.layout import Layout
from probewise.terms.problem import Problem
from tests.support.openhtf_records import measured, phase, record, within, written


def messages_of(folder, *logs, ignore=(), problem=None):
    for number, log in enumerate(logs):
        (folder / f"{number}.stdf").write_bytes(log.closed())
    layout = Layout(ignore=ignore, problem=problem or Problem())
    return [each for _, each in read_logged_results(folder, "reference", layout)[0]]


def test_a_failed_part_names_its_failures_even_if_they_are_not_posted(tmp_path):
    log = Writer().part(1, 5, 5).part(2, 5, 11).part(3, flags=8)
    messages = messages_of(tmp_path, log, ignore=["2"])
    assert [(each.get("failed"), each.get("values")) for each in messages] == [
        (None, {"1 t": 5}),
        (["2 t"], {"1 t": 5}),
        ([], None),
    ]


def test_only_a_retest_with_a_verdict_replaces_a_failure(tmp_path):
    retest, aborted, failed, no_verdict = 1, 4, 8, 16
    log = Writer().part(1, 5, flags=failed).part(1, 5, flags=retest | no_verdict)
    log.part(2, 5, flags=failed | aborted).part(3, 11).part(3, flags=retest)
    first, _, broken_off, passed_since = messages_of(tmp_path, log)
    assert (first["failed"], broken_off["failed"]) == ([], [])
    assert ("failed" in passed_since, list(passed_since["unreadable"])) == (False, ["1 t"])


def test_a_failure_that_its_value_does_not_show_is_held(tmp_path):
    log = Writer().part(1, 5).pir().ptr(1, 5, "t", (0, 4), flags=FAILED).prr(2, flags=8)
    [_, message] = messages_of(tmp_path, log)
    assert (message["values"], list(message["unreadable"])) == ({"1 t": 5}, ["1 t"])
    problem = Problem(attributes={"1 t": {"categories": ["fail", "pass"]}})
    [_, message] = messages_of(tmp_path, problem=problem)
    assert (message["values"], message.get("unreadable")) == ({"1 t": "fail"}, None)


@pytest.mark.parametrize("is_retest", [False, True])
def test_a_running_number_that_may_be_another_devices_names_no_case(tmp_path, is_retest):
    again = Writer(started=2_000_000_000, is_retest=is_retest).part(1, 6)
    with pytest.raises(InputError, match=r"part 1 of 1\.stdf has only a running number"):
        messages_of(tmp_path, Writer().part(1, 5).part(2, 11), again)


def test_a_long_part_goes_in_several_messages_with_its_failure_in_the_first(tmp_path):
    log = Writer().pir().mpr(1, [1] * 1000 + [11], "x" * 120, (0, 10), flags=FAILED, unit="v")
    messages = messages_of(tmp_path, log.prr(1, flags=8))
    assert [len(message["values"]) for message in messages] == [1000, 1]
    assert next(iter(messages[0]["values"].values())) == 11
    assert len(json.dumps(messages[0])) < 500_000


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
        {"problem": name, "partial": True, **message} for message in messages_of(tmp_path)
    )
    assert [answer.status for answer in answers] == ["accepted", "accepted", "held"]
    assert [service.settled(case["id"])["label"] for case in cases] == ["FAIL", "PASS", None]


def test_a_part_that_its_tester_failed_never_passes_whatever_it_failed_for(
    service, name, read, tmp_path
):
    table, _ = read(Writer().part(1, 5).part(2, 11).part(3, 6))
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, price_each=0.04)
    service.publish(name, model.fit(table.drop(columns="outcome"), table["outcome"]))
    cases = [service.open(name, reference=f"LOT:{number}") for number in range(1, 6)]
    service.post(f"/v1/cases/{cases[4]['id']}/results", values={"1 t": 5})
    assert service.settled(cases[4]["id"])["label"] == "PASS"
    log = Writer().part(1, 5, 5).part(2, 11, 5).part(3, 5, 11).part(4, 5, flags=8).part(5, flags=8)
    (tmp_path / "new.stdf").write_bytes(log.closed())
    service.command("results", "post", tmp_path / "new.stdf", "--problem", name)
    ended = [service.settled(case["id"]) for case in cases]
    assert ended[2]["summary"].startswith("The tester failed this unit for '2 t'")
    assert [case["label"] or case["status"] for case in ended] == [
        "PASS",
        "FAIL",
        *["referred"] * 3,
    ]


def test_a_record_whose_outcome_is_fail_never_passes_also_if_it_comes_before_its_case(
    service, name, tmp_path
):
    def unit(serial, volts, *more):
        return record(serial, phase("power", volts=within(volts, 3, 4)), *more)

    table = read_table(written(tmp_path, unit("A", 3.3), unit("B", 5), unit("C", 3.4)))
    model = AcquisitionClassifier(None, {"FAIL": 500, "PASS": 5}, price_each=0.04)
    service.publish(name, model.fit(table.drop(columns="outcome"), table["outcome"]))
    new_test = phase("sound", hum=measured(9, "FAIL", "x <= 1"))
    cases = [service.open(name, reference=serial) for serial in ("good", "bad", "new")]
    for each in (unit("good", 3.3), unit("bad", 5), unit("new", 3.3, new_test)):
        service.client.request("POST", "/openhtf", each, params={"problem": name})
    service.client.request(
        "POST", "/openhtf", unit("early", 3.3, new_test), params={"problem": name}
    )
    cases.append(service.open(name, reference="early"))
    ended = [service.settled(case["id"]) for case in cases]
    assert [case["label"] or case["status"] for case in ended] == [
        "PASS",
        "FAIL",
        *["referred"] * 2,
    ]
