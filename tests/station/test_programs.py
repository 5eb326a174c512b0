"""A line's program in a real service: accepted skips, touchdowns, lots, bins and posted logs."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from probewise.errors import ConflictError, InputError
from probewise.station import Station
from tests.support.programs import (
    GOOD,
    IN_ORDER,
    MEMBERS,
    PLAN,
    SKIPS,
    SUITE,
    csv_log,
    performer,
    planned,
    stdf,
)
from tests.support.service import until

BY_PLAN = {name: value for name, value in GOOD.items() if name in PLAN}


@pytest.fixture
def publish(service, name, tmp_path):
    def published(model=None, **terms):
        (model or planned()).save(path := tmp_path / "line.probewise")
        service.client.publish(name, path, accept_skips=True)
        if terms:
            service.amend(name, **terms)
        return name

    return published


@pytest.fixture
def station(service, name, tmp_path):
    key = service.key("instrument")
    return lambda **options: Station(name, service.stack.url, key, spool=tmp_path, **options)


@pytest.fixture
def post(service, name, tmp_path):
    def posted(log, *options):
        is_text = isinstance(log, str)
        (path := tmp_path / ("lot.csv" if is_text else "lot.stdf")).write_bytes(
            log.encode() if is_text else log.closed()
        )
        answers = json.loads(
            service.command("results", "post", path, "--problem", name, "--json", *options).stdout
        )
        service.all_settled(name)
        return answers["items"]

    return posted


def cases_of(service, name):
    service.all_settled(name)
    found = service.client.items("/v1/cases", problem=name)
    return {case["reference"]: case for case in found if not case["superseded_by"]}


def test_the_histories_of_touchdowns_and_of_posted_logs_verify_and_replay(
    service, publish, station, post, tmp_path
):
    name, start = publish(planned(4), program={"lot_start": 2}), datetime.now(UTC).isoformat()
    with station() as tester:
        for references in ("ab", "cde"):
            tester.run_touchdown(
                list(references),
                lambda test, some: dict.fromkeys(some, performer(GOOD | {"70 leak": 12})(test)),
                lot="A",
            )
    post(stdf([BY_PLAN, BY_PLAN | {"60 read": 12}, GOOD, GOOD | {MEMBERS[1]: 12}, BY_PLAN], 4))
    post(stdf([GOOD], lot="L2", revision="B"))
    assert len(cases_of(service, name)) == 11
    bundle = tmp_path / "bundle"
    assert service.command("audit", "export", "--from", start, "--out", bundle).returncode == 0
    for check in ("verify", "replay"):
        done = service.command("audit", check, bundle)
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_model_that_skips_is_published_only_once_its_skips_are_accepted(service, name, tmp_path):
    planned().save(path := tmp_path / "line.probewise")
    with pytest.raises(ConflictError, match=rf"{SUITE} \(57.1% of the saving\), 40 250 V \(42.9%"):
        service.client.publish(name, path)
    refused = service.command("publish", path, "--problem", name)
    assert (refused.returncode > 0, "--accept-skips" in refused.stderr) == (True, True)
    assert SUITE in service.command("publish", path, "--problem", name, "--accept-skips").stdout
    [[body]] = service.sql(
        "SELECT body FROM events WHERE type = 'model.published' AND body LIKE %s", f'%"{name}"%'
    )
    assert json.loads(body)["data"]["accepted_skips"] == SKIPS


def test_a_touchdown_runs_each_test_once_and_its_units_share_the_price(service, publish, station):
    name, calls = publish(planned(4)), []
    readings = {"a": GOOD, "b": GOOD | {"10 continuity": 12}, "c": GOOD | {"70 leak": 12}}

    def perform(test, references):
        calls.append((test, "".join(references)))
        return {each: performer(readings[each])(test) for each in references}

    with station() as tester:
        units = tester.run_touchdown(list(readings), perform)
        with pytest.raises(InputError, match="different references"):
            tester.run_touchdown(["a", "a"], perform)
        with pytest.raises(InputError, match="has 5 units, but the model is for 4 sites"):
            tester.run_touchdown(list("vwxyz"), perform)
    assert calls == [(PLAN[0], "abc"), *((test, "ac") for test in PLAN[1:])]
    assert [(unit.label, unit.bin) for unit in units] == [("PASS", None), ("FAIL", 2), ("FAIL", 8)]
    cases = cases_of(service, name)
    assert [cases[each]["bin"] for each in "abc"] == [None, 2, 8]
    assert sum(Decimal(case["spent"]) for case in cases.values()) == pytest.approx(
        Decimal("110.8"), abs=Decimal("1e-5")
    )
    [label] = until(lambda: service.stream("probewise.label", cases["c"]))
    assert (label["data"]["bin"], label["data"]["soft_bin"]) == (8, 108)


def test_the_units_of_a_touchdown_are_drawn_together(service, publish, station):
    name = publish(planned(4), fully_tested_share=0.5)
    with station() as tester:
        drawn = [
            {
                (unit.fully_tested, tuple(unit.tests))
                for unit in tester.run_touchdown(
                    [f"{at}a", f"{at}b"],
                    lambda test, some: dict.fromkeys(some, performer(GOOD)(test)),
                )
            }
            for at in range(24)
        ]
    assert set(map(frozenset, drawn)) == {
        frozenset({(True, tuple(IN_ORDER))}),
        frozenset({(False, tuple(PLAN))}),
    }
    assert len(cases_of(service, name)) == 48


def test_each_lot_begins_with_every_test_also_across_a_restart(service, publish, station):
    name, flows = publish(program={"lot_start": 2}), []
    for lots in ("A", "AAB"):
        with station() as tester:
            flows += [tester.run(None, performer(GOOD), lot=lot).tests for lot in lots]
    assert flows == [IN_ORDER, IN_ORDER, PLAN, IN_ORDER]
    opened = [service.open(name, lot=lot)["all_tests_because"] for lot in "CCCD"]
    assert [bool(why) for why in opened] == [True, True, False, True]
    assert not service.held(problem=name)


def test_units_that_fail_early_do_not_use_up_the_start_of_a_lot(publish, station):
    publish(program={"lot_start": 1})
    with station() as tester:
        readings = [GOOD | {"10 continuity": 12}, GOOD, GOOD]
        flows = [tester.run(None, performer(each), lot="A").tests for each in readings]
    assert flows == [PLAN[:1], IN_ORDER, PLAN]


def test_a_skipped_test_that_fails_at_the_start_of_a_lot_comes_back(service, publish, station):
    name = publish(program={"lot_start": 1})
    with station(refresh_seconds=60) as tester:
        tester.run("first", performer(GOOD | {"40 250 V": 12}), lot="A")
        assert "40 250 V" in tester.run("second", performer(GOOD), lot="A").tests
    service.all_settled(name)
    assert service.get(f"/v1/problems/{name}")["definition"]["reinstated"] == ["40 250 V"]


def test_another_revision_runs_every_test_and_says_why(service, publish, station):
    name = publish()
    with station(program="SRAM", program_revision="B") as tester:
        unit = tester.run("u", performer(GOOD))
    assert (unit.tests, "has revision B, and the model is for A" in unit.summary) == (
        IN_ORDER,
        True,
    )
    assert cases_of(service, name)["u"]["all_tests_because"] == unit.all_tests_because
    service.command("problems", "set", "--problem", name, "--program-revision", "B")
    with station(program_revision="B") as tester:
        assert tester.run("v", performer(GOOD)).tests == PLAN


@pytest.mark.parametrize("written", [stdf, csv_log])
def test_a_posted_log_opens_its_own_cases_once(service, publish, post, written):
    name = publish()
    lacking = {test: value for test, value in BY_PLAN.items() if test != "60 read"}
    units = [BY_PLAN, BY_PLAN | {"60 read": 12}, GOOD, lacking]
    assert {each["status"] for each in post(written(units))} == {"accepted"}
    assert {each["status"] for each in post(written(units))} == {"repeat"}
    cases = cases_of(service, name)
    assert [
        (case["label"], case["bin"], case["spent"], case["fully_tested"], case["lot"])
        for _, case in sorted(cases.items())
    ] == [
        ("PASS", None, "110.80", False, "L1"),
        ("FAIL", 7, "110.60", False, "L1"),
        ("PASS", None, "117.80", True, "L1"),
        (None, None, "109.80", False, "L1"),
    ]
    assert cases["L1:4"]["referral"]["tests"] == ["60 read"]


def test_a_posted_sample_closes_the_safety_net_and_earlier_units_are_suspect(
    service, publish, post
):
    name = publish()
    post(stdf([BY_PLAN, BY_PLAN, GOOD | {MEMBERS[1]: 12}]))
    assert service.get(f"/v1/problems/{name}")["definition"]["reinstated"] == [SUITE]
    suspects = service.get(f"/v1/problems/{name}/suspects", test=SUITE)["items"]
    assert sorted(case["reference"] for case in suspects) == ["L1:1", "L1:2"]
    post(stdf([BY_PLAN], lot="L2"))
    cases = cases_of(service, name)
    assert (cases["L1:3"]["bin"], cases["L2:1"]["status"]) == (6, "referred")
    suspects = service.get(f"/v1/problems/{name}/suspects", test=SUITE)["items"]
    assert "L2:1" in [case["reference"] for case in suspects]


def test_posting_a_log_waits_and_tells_what_became_of_its_units(service, publish, tmp_path):
    (path := tmp_path / "lot.csv").write_text(csv_log([BY_PLAN] * 2 + [GOOD | {"40 250 V": 12}]))
    said = service.command("results", "post", path, "--problem", publish()).stdout
    assert ("Units: 2 PASS, 1 FAIL." in said, "brought back '40 250 V'" in said) == (True, True)


def test_a_unit_that_failed_a_sampled_test_does_not_pass_by_retests_without_it(
    service, publish, post
):
    name, by_id = publish(), ("--reference-column", "part_id")
    log = csv_log([GOOD]).replace("True,1,101", "False,2,102")
    post(log.removesuffix("5.0," * 8 + "5.0\n") + "12,5,5,12,5,5,5,5,5\n", *by_id)
    assert cases_of(service, name)["1"]["label"] == "FAIL"
    for lot, revision in (("R1", "B"), ("R2", "A")):
        post(csv_log([BY_PLAN], lot=lot).replace("Revision,A", f"Revision,{revision}"), *by_id)
        case = cases_of(service, name)["1"]
        assert (case["lot"], case["status"]) == (lot, "referred")
        assert "an earlier run of this unit has failed 40 250 V" in case["all_tests_because"]


def test_a_posted_unit_of_another_revision_passes_only_with_every_test(service, publish, post):
    name = publish()
    post(stdf([GOOD, BY_PLAN], revision="B"))
    cases = cases_of(service, name)
    assert (cases["L1:1"]["label"], cases["L1:2"]["status"]) == ("PASS", "referred")
    assert "has revision B" in cases["L1:2"]["summary"]


def test_a_log_that_lacks_a_set_up_step_reinstates_no_test_of_the_plan(service, publish, post):
    name = publish()
    post(stdf([{t: v for t, v in BY_PLAN.items() if t != "20 soak"} | {"70 leak": 12}, BY_PLAN]))
    assert cases_of(service, name)["L1:1"]["label"] == "FAIL"
    assert not service.get(f"/v1/problems/{name}")["definition"].get("reinstated")


def test_the_later_run_of_a_unit_stands_whichever_is_posted_first(service, publish, post):
    name, by_id = publish(), ("--reference-column", "part_id")
    post(stdf([BY_PLAN | {"70 leak": 12}], started=1_000_005_000), *by_id)
    post(stdf([BY_PLAN]), *by_id)
    assert cases_of(service, name)["1"]["label"] == "FAIL"


def test_another_pass_with_the_same_running_numbers_is_held(service, publish, post):
    name = publish()
    post(stdf([BY_PLAN | {"70 leak": 12}]))
    [answer] = post(stdf([BY_PLAN], started=1_000_005_000))
    assert (answer["status"], cases_of(service, name)["L1:1"]["label"]) == ("held", "FAIL")


def test_a_log_that_has_grown_adds_only_its_new_units(publish, post):
    publish(planned(4))
    post(stdf([BY_PLAN] * 2, 4))
    answers = post(stdf([BY_PLAN] * 5, 4))
    assert [each["status"] for each in answers] == ["repeat"] * 2 + ["accepted"] * 3


def test_a_retest_loses_its_pass_if_a_first_run_that_failed_a_sample_comes_later(
    service, publish, post
):
    name, by_id = publish(), ("--reference-column", "part_id")
    post(stdf([BY_PLAN], started=1_000_005_000), *by_id)
    post(stdf([GOOD | {"40 250 V": 12}]), *by_id)
    case = cases_of(service, name)["1"]
    assert (case["status"], "40 250 V" in case["summary"]) == ("referred", True)
