"""Stations that decide for themselves, and the safety net, against a real service."""

import hashlib
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace
from uuid import uuid4

import psycopg
import pytest
import rfc8785

from docs.examples.stdf_writer import Writer
from probewise.cases.sampling import is_fully_tested
from probewise.cli.stack.processes import free_port
from probewise.errors import InputError, NotFoundError, UnavailableError
from probewise.learn.estimator import model_of
from probewise.station import Station
from probewise.station._safety_net import SafetyNet
from probewise.station._spool import Spool
from probewise.station._terms import Terms
from tests.console.test_without_a_browser import signed_in
from tests.support.samples import GOOD_UNIT, LINE_LIMITS, fit_line, trained_line
from tests.support.service import until

LEAKY = GOOD_UNIT | {"leakage": 50}
CRASH = """
import os, sys
from probewise.station import Station

station = Station(sys.argv[1], spool=sys.argv[2])
station.run("whole", {"ripple": 20, "contact": 0}.get)
station.run("torn", lambda test: 20 if test == "ripple" else os.kill(os.getpid(), 9))
"""
FORK = """
import os, sys, time
from probewise.client import Client
from probewise.station import Station

def run_until_referred(reference):
    deadline = time.monotonic() + 30
    while station.run(None, {"ripple": 20, "contact": 0}.get).status != "referred":
        assert time.monotonic() < deadline
        time.sleep(0.02)
    station.run(reference, {}.get)

station = Station(sys.argv[1], spool=sys.argv[2], refresh_seconds=0.05)
if not os.fork():
    assert station.run(None, {"ripple": 20, "contact": 0}.get).label == "PASS"
    Client().request("PATCH", f"/v1/problems/{sys.argv[1]}", {"mode": "refer-everything"})
    run_until_referred("in the child")
    sys.exit()
assert os.wait()[1] == 0
run_until_referred("in the parent")
"""


@pytest.fixture
def line(service, name):
    return service.publish(name, trained_line())


@pytest.fixture
def station(service, line, tmp_path):
    """Makes stations on one spool, with the key of an instrument."""
    key = service.key("instrument", problems=[line])
    with ExitStack() as stations:

        def make(url=service.stack.url, **options):
            options = {"spool": tmp_path, "name": "bench 1", "refresh_seconds": 0.05, **options}
            return stations.enter_context(Station(line, url, key, **options))

        yield make


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def stored(service, line, reference):
    [case] = service.client.cases(problem=line, reference=reference)
    return service.settled(case.id)


@pytest.fixture
def run(monkeypatch, line):
    """Runs a unit whose random id a share of a half does, or does not, draw."""

    def run_unit(bench, row, *, sampled):
        id = until(lambda: is_fully_tested(line, (id := uuid4()).hex, 0.5) == sampled and id)
        with monkeypatch.context() as patch:
            patch.setattr("probewise.station._station.uuid4", lambda: id)
            return bench.run(id.hex, row.get)

    return run_unit


def test_a_unit_is_stored_with_its_true_orders_results_charges_and_model(service, line, station):
    bench = station()
    good, bad = bench.run("A", GOOD_UNIT.get), bench.run("B", (GOOD_UNIT | {"ripple": 60}).get)
    assert (good.label, good.tests, good.spent) == ("PASS", ["ripple", "contact"], 2)
    assert (bad.label, bad.tests, bad.spent) == ("FAIL", ["ripple"], 1)
    assert bench.flush()
    case = stored(service, line, "A")
    expected = {"label": "PASS", "spent": "2.00", "model_version": 1, "station": "bench 1"}
    assert case.items() >= {**expected, "values": {"ripple": 20, "contact": 0}}.items()
    assert [(o["test"], o["status"]) for o in case["orders"]] == [
        ("ripple", "fulfilled"),
        ("contact", "fulfilled"),
    ]
    assert stored(service, line, "B")["label"] == "FAIL"
    until(lambda: service.stream("probewise.label", case))
    assert service.stream("probewise.order", case) == []


@pytest.mark.slow
def test_a_unit_is_one_stored_event_until_it_is_corrected_and_its_history_stays_the_same(
    service, line, station
):
    bench = station()
    bench.run("A", GOOD_UNIT.get)
    assert bench.flush()
    case = stored(service, line, "A")
    count = f"SELECT count(*) FROM events WHERE case_id = '{case['id']}'"
    path = f"/v1/cases/{case['id']}"
    before = list(service.client.items(f"{path}/events", limit=4))
    assert (service.sql(count), len(before), case["sequence"]) == ([(1,)], 11, 11)
    assert service.get(path, at=before[0]["time"]) == case
    searches = [
        {"test": "contact"},
        {"actor": "probewise"},
        {"test": "leakage"},
        {"test": "policy"},
    ]
    assert [len([*service.client.cases(problem=line, **each)]) for each in searches] == [1, 1, 0, 0]
    claim = service.http.post(f"/v1/orders/{case['orders'][0]['id']}/lease", json={"station": "s"})
    assert claim.json()["detail"] == "the order is fulfilled"
    with signed_in(service) as (console, _):
        page = console.get(f"/cases/{case['id']}").text
    assert ("Ordered ripple at 1.00" in page, "record in event 1" in page) == (True, True)

    service.client.post_result(case["id"], "ripple", 60, status="corrected", wait=30)
    after = list(service.client.items(f"{path}/events"))
    assert after[:11] == before
    assert [each["type"] for each in after[11:]] == ["result", "decision", "label"]
    for earlier, event in pairwise(after):
        content = rfc8785.dumps({key: event[key] for key in event.keys() - {"hash"}})
        assert event["previous_hash"] == earlier["hash"]
        assert event["hash"] == hashlib.sha256(content).hexdigest()
    corrected = service.get(path)
    assert (corrected["label"], corrected["flagged"], corrected["spent"]) == ("FAIL", True, "2.00")
    assert (corrected["orders"], service.sql(count)) == (case["orders"], [(14,)])
    assert service.sql(f"SELECT sum(amount) FROM spend WHERE problem = '{line}'") == [(2,)]


def test_a_report_that_the_service_fails_on_lets_later_ones_pass(service, line, station):
    refusing = (
        f"ALTER TABLE cases ADD CONSTRAINT \"{line}\" CHECK (reference <> '{line}') NOT VALID"
    )
    with psycopg.connect(service.stack.owner_database_url, autocommit=True) as owner:
        owner.execute(refusing)
        bench = station()
        for reference in (line, "later"):
            bench.run(reference, GOOD_UNIT.get)
        assert not bench.flush()
        assert stored(service, line, "later")["label"] == "PASS"
        owner.execute(f'ALTER TABLE cases DROP CONSTRAINT "{line}"')
    assert bench.flush()
    assert stored(service, line, line)["label"] == "PASS"


def test_reports_outlast_a_crash_and_an_outage_and_keep_the_terms_of_their_time(
    service, line, station, tmp_path
):
    station().close()
    environment = os.environ | service.stack.environment | {"PROBEWISE_URL": nowhere()}
    crashed = subprocess.run([sys.executable, "-c", CRASH, line, tmp_path], env=environment)
    assert crashed.returncode == -9
    with max(tmp_path.rglob("*.jsonl")).open("ab") as file:
        file.write(b'{"step": {"te')
    service.amend(line, prices={"ripple": 3})
    assert list(service.client.cases(problem=line)) == []

    damaged = max(tmp_path.rglob("*.jsonl")).with_name("0.jsonl")
    damaged.write_bytes(b"\0\0\n")
    assert station().flush()
    whole, torn = (stored(service, line, name) for name in ("whole", "torn"))
    assert (whole["label"], whole["spent"]) == ("PASS", "2.00")
    assert (torn["status"], torn["spent"], torn["values"]) == ("cancelled", "1.00", {"ripple": 20})
    assert {path.name for path in tmp_path.rglob("*.*")} == {"terms.json", "0.refused"}


def test_a_unit_in_progress_is_not_taken_for_a_crash_and_an_error_cancels_it(
    service, line, station
):
    bench, other = station(), station()

    def perform(test):
        assert other.flush()
        assert list(service.client.cases(problem=line)) == []
        return 20 if test == "ripple" else "open"

    with pytest.raises(InputError, match="contact: 'open' is not a number"):
        bench.run("A", perform)
    until(lambda: list(service.client.cases(problem=line)))
    case = stored(service, line, "A")
    assert (case["status"], case["spent"]) == ("cancelled", "1.00")
    assert "'open' is not a number" in case["summary"]


def test_a_station_picks_up_a_new_model_and_the_off_switch(service, line, station):
    bench = station()
    service.publish(line, fit_line(costs={"FAIL": 20, "PASS": 20}))
    assert until(lambda: (u := bench.run(None, GOOD_UNIT.get)).model_version == 2 and u).tests == [
        "ripple"
    ]
    service.amend(line, mode="order-everything")
    until(lambda: set(bench.run(None, GOOD_UNIT.get).tests) == set(LINE_LIMITS))
    service.amend(line, mode="refer-everything")
    until(lambda: bench.run(None, GOOD_UNIT.get).status == "referred")
    assert bench.flush()
    assert service.held(problem=line) == []


def test_with_terms_that_are_too_old_it_runs_every_test_and_the_audit_agrees(
    service, line, station, tmp_path
):
    with pytest.raises(UnavailableError):
        station(nowhere())
    with pytest.raises(NotFoundError):
        Station("no-such-line", service.stack.url, service.stack.api_key, spool=tmp_path)
    station().close()
    offline = station(nowhere())
    assert len(offline.run("fresh", GOOD_UNIT.get).tests) == 2
    assert not offline.flush()
    [copy] = tmp_path.rglob("terms.json")
    os.utime(copy, (0, copy.stat().st_mtime - 601))
    stale = station(nowhere())
    assert [stale.run(n, u.get).label for n, u in (("old", GOOD_UNIT), ("leaky", LEAKY))] == [
        "PASS",
        "FAIL",
    ]
    assert station().flush()
    case = stored(service, line, "old")
    assert (case["label"], case["spent"]) == ("PASS", "5.00")
    bundle = tmp_path / "bundle.zip"
    assert service.command("audit", "export", "--case", case["id"], "--out", bundle).returncode == 0
    replay = service.command("audit", "replay", bundle)
    assert replay.returncode == 0, replay.stdout + replay.stderr


@pytest.fixture
def report(service, line):
    in_force = service.get(f"/v1/problems/{line}/in-force")
    at = "2030-01-01T00:00:00Z"
    return {
        **{key: in_force[key] for key in ("model_version", "model_sha256", "revision")},
        **{"id": "1", "problem": line, "reference": "A", "station": "s", "tested_at": at},
        "steps": [
            {"test": name, "values": {name: GOOD_UNIT[name]}, "observed_at": at}
            for name in ("ripple", "contact")
        ],
        "label": "PASS",
    }


def test_a_report_that_does_not_replay_is_held_and_one_that_does_counts_once(service, line, report):
    ripple, contact = report["steps"]
    wrong = {
        "at step 1 the station ran 'contact', where the model orders 'ripple'": {
            "steps": [contact, ripple]
        },
        "gave the label 'PASS', where the model orders 'contact'": {"steps": [ripple]},
        "gave the label 'PASS', where the model gives the label 'FAIL'": {
            "steps": [ripple, {**contact, "values": {"contact": 9}}]
        },
        "must be 'contact'": {"steps": [ripple, {**contact, "values": {"leakage": 1}}]},
        "another model": {"model_sha256": "0" * 64},
        "has no revision 9": {"revision": 9},
    }
    items = [report | change | {"id": cause} for cause, change in wrong.items()]
    answers = service.post("/v1/station-reports", items=[*items, report, report])["items"]
    for cause, answer in zip(wrong, answers, strict=False):
        assert (answer["status"], cause in answer["reason"]) == ("held", True), answer
    again = service.post("/v1/station-reports", items=[report, items[0]])["items"]
    statuses = [answer["status"] for answer in [*answers[-2:], *again]]
    assert statuses == ["accepted", "repeat", "repeat", "held"]
    assert (len(service.held(problem=line)), stored(service, line, "A")["spent"]) == (6, "2.00")


def test_the_later_test_of_a_unit_stands_whichever_is_reported_first(service, line, report):
    items = [report | {"id": day, "tested_at": f"2029-01-0{day}T00:00:00Z"} for day in "231"]
    answers = service.post("/v1/station-reports", items=items)["items"]
    second, third, first = (service.settled(each["case_id"]) for each in answers)
    assert [case["superseded_by"] for case in (first, second, third)] == [third["id"]] * 2 + [None]


def test_a_skipped_test_that_fails_a_sample_comes_back_with_an_event_an_alert_and_a_list(
    service, line
):
    routine, sampled = 0, 1

    def tested(share, row=GOOD_UNIT):
        service.amend(line, fully_tested_share=share)
        return service.finish(service.open(line), row)

    first, _, before, _ = (tested(share) for share in (routine, sampled, routine, sampled))
    escaped, scrapped = tested(routine, LEAKY), tested(routine, GOOD_UNIT | {"ripple": 60})
    waiting = service.open(line)
    assert (escaped["label"], scrapped["label"]) == ("PASS", "FAIL")
    assert tested(sampled, GOOD_UNIT | {"contact": 9})["label"] == "FAIL"  # not a skipped test
    assert "reinstated" not in service.get(f"/v1/problems/{line}")["definition"]

    caught = tested(sampled, LEAKY)
    assert caught["label"] == "FAIL"
    assert service.get(f"/v1/problems/{line}")["definition"]["reinstated"] == ["leakage"]
    assert [service.finish(waiting, LEAKY)["label"], tested(routine, LEAKY)["label"]] == [
        "FAIL"
    ] * 2
    [message] = until(lambda: service.stream("probewise.test.reinstated", caught))
    assert message["data"].items() >= {"test": "leakage", "limit": "leakage above 10"}.items()
    gauge = f'probewise_test_reinstated{{problem="{line}",test="leakage"}} 1.0'
    assert gauge in service.http.get("/metrics").text

    listed = json.loads(service.command("cases", "suspects", "--problem", line, "--json").stdout)
    assert [each["id"] for each in listed["items"]] == [c["id"] for c in (escaped, before, first)]
    for reach, further in (
        ({"samples": 1}, []),
        ({"samples": 2}, [before]),
        ({"samples": 3}, [before, first]),
        ({"since": first["opened_at"]}, [before]),
    ):
        found = service.client.items(
            f"/v1/problems/{line}/suspects", test="leakage", limit=2, **reach
        )
        assert [each["id"] for each in found] == [each["id"] for each in (escaped, *further)]

    service.publish(line, fit_line(random_state=1, price_each=1.5))
    assert tested(routine, LEAKY)["label"] == "FAIL"
    assert not service.command(
        "problems", "set", "--problem", line, "--release", "leakage"
    ).returncode
    service.act(caught, "outcome", label="FAIL")
    assert tested(routine, LEAKY)["label"] == "PASS"


def test_one_stations_sample_closes_the_net_there_at_once_and_then_at_the_others(
    service, line, station, run, tmp_path
):
    service.amend(line, fully_tested_share=0.5)
    station().close()
    offline, other = station(nowhere()), station(spool=tmp_path / "other")
    run(offline, GOOD_UNIT, sampled=False)
    run(offline, GOOD_UNIT, sampled=True)
    escaped = run(offline, LEAKY, sampled=False)
    labels = [run(offline, LEAKY, sampled=sampled).label for sampled in (True, False)]
    assert (escaped.label, labels) == ("PASS", ["FAIL", "FAIL"])
    offline.close()
    assert run(station(nowhere()), LEAKY, sampled=False).label == "FAIL"

    assert station().flush()
    until(lambda: not list(service.client.cases(problem=line, status="deciding")))
    listed = service.client.items(f"/v1/problems/{line}/suspects", test="leakage", samples=1)
    assert [each["reference"] for each in listed] == [escaped.reference]
    for each in (other, station()):
        tests = ["leakage", "ripple", "contact"]
        until(lambda: run(each, GOOD_UNIT, sampled=False).tests == tests)  # noqa: B023


def test_a_stations_net_holds_until_the_test_is_back_or_the_terms_change_after_the_report(tmp_path):
    def terms(revision, **changes):
        return Terms(model_of(trained_line().amend(**changes)), {"revision": revision}, 0, 0)

    net, report = SafetyNet(Spool(tmp_path)), tmp_path / "unit.jsonl"
    report.touch()
    net.trip(["leakage"], report)
    assert [net.is_tripped(terms(revision)) for revision in (5, 6)] == [True, True]
    report.unlink()
    assert [net.is_tripped(terms(revision)) for revision in (7, 7, 8)] == [True, True, False]
    net.trip(["leakage"], report)
    assert not net.is_tripped(terms(2, reinstated=["leakage"]))


def test_a_skipped_test_that_fails_while_the_model_is_off_comes_back_too(service, line, station):
    service.amend(line, mode="order-everything", reinstated=["supply"])
    bench = station()
    bench.run("would be caught", (GOOD_UNIT | {"contact": 9}).get)
    bench.run("would escape", LEAKY.get)
    assert bench.flush()
    assert [stored(service, line, n)["label"] for n in ("would be caught", "would escape")] == [
        "FAIL"
    ] * 2
    assert service.get(f"/v1/problems/{line}")["definition"]["reinstated"] == ["leakage", "supply"]


def test_a_reference_that_repeats_is_drawn_at_the_default_share(service, line, station):
    service.amend(line, fully_tested_share=None)
    assert service.get(f"/v1/problems/{line}")["definition"]["fully_tested_share"] == 0.02
    station().close()
    offline = station(nowhere())
    drawn = (offline.run("always the same", GOOD_UNIT.get).fully_tested for _ in range(2000))
    assert any(drawn)
    assert not all(drawn)


def test_a_station_refers_what_the_service_would(service, line, station):
    bench = station()
    unit = bench.run("A", (GOOD_UNIT | {"ripple": -900}).get)
    assert (unit.status, unit.referral["cause"]) == ("referred", "unusual-value")
    assert bench.flush()
    case = stored(service, line, "A")
    assert (
        service.act(case, "confirm", attribute="ripple", value=-900, reason="x")["label"] == "PASS"
    )


def test_a_retest_that_is_given_up_leaves_the_unit_its_label(service, line, station):
    bench = station()
    bench.run("A", GOOD_UNIT.get)
    bench.start("A").cancel("the fixture jammed")
    assert bench.flush()
    until(lambda: not list(service.client.cases(problem=line, status="deciding")))
    since = "2020-01-01T00:00:00Z"
    [suspect] = service.client.items(f"/v1/problems/{line}/suspects", test="leakage", since=since)
    assert (suspect["label"], suspect["superseded_by"]) == ("PASS", None)
    late = {"problem": line, "reference": "A", "attribute": "leakage", "value": 50}
    service.client.post_results([late])
    assert service.settled(suspect["id"])["label"] == "FAIL"


def test_a_report_dated_in_the_future_gives_way_to_a_retest(service, line, station, report):
    ahead = (datetime.now(UTC) + timedelta(hours=2)).isoformat()
    [first] = service.post("/v1/station-reports", items=[report | {"tested_at": ahead}])["items"]
    bench = station()
    bench.run("A", (GOOD_UNIT | {"ripple": 60}).get)
    assert bench.flush()
    retest = service.settled(service.settled(first["case_id"])["superseded_by"])
    assert (retest["label"], retest["superseded_by"]) == ("FAIL", None)


@pytest.mark.parametrize("hours", [-2, 2])
def test_a_station_dates_its_tests_by_the_services_clock(
    service, line, station, monkeypatch, hours
):
    wrong = SimpleNamespace(time=lambda: time.time() + 3600 * hours, monotonic=time.monotonic)
    monkeypatch.setattr("probewise.station._terms.time", wrong)
    bench = station()
    bench.run("A", GOOD_UNIT.get)
    assert bench.flush()
    tested_at = datetime.fromisoformat(stored(service, line, "A")["tested_at"])
    assert abs(datetime.now(UTC) - tested_at) < timedelta(minutes=5)


@pytest.mark.slow
def test_a_station_in_a_forked_process_heeds_the_off_switch(service, line, tmp_path):
    environment = os.environ | service.stack.environment
    assert (
        subprocess.run(
            [sys.executable, "-c", FORK, line, tmp_path], env=environment, timeout=90
        ).returncode
        == 0
    )
    assert stored(service, line, "in the parent")["status"] == "referred"


def test_an_stdf_file_posts_its_parts_to_their_cases_once(service, name, tmp_path):
    past = Writer()
    for number in range(40):
        past.part(number, 11 if number % 4 == 0 else 5)
    (tmp_path / "past.stdf").write_bytes(past.closed())
    (tmp_path / "new.stdf").write_bytes(Writer().part("SN-1", 12).part("SN-2").closed())
    train = "train past.stdf --price-each 1 --error-cost FAIL=50 --error-cost PASS=5 --out model"
    assert service.command(*train.split(), cwd=tmp_path).returncode == 0
    service.client.publish(name, tmp_path / "model")
    case = service.open(name, reference="SN-1")
    first, second = (
        service.command("results", "post", "new.stdf", "--problem", name, cwd=tmp_path)
        for _ in range(2)
    )
    assert (first.stdout[:10], second.stdout[:25]) == ("1 accepted", "0 accepted, 1 sent before")
    assert "1 parts have no readings" in first.stderr
    expected = {"label": "FAIL", "spent": "1.00", "values": {"1 t": 12}}
    assert service.settled(case["id"]).items() >= expected.items()
