"""Shadow mode in a running service: today's results open their own cases, and nothing is done."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from probewise.cases.history.chain import instant
from probewise.cases.state import Case
from probewise.errors import ConflictError
from probewise.learn import evaluate
from probewise.station import Station
from probewise.usecases.watching import _settled
from tests.connectors import hl7
from tests.going_live.driver import answer_orders, post_todays, report, said
from tests.support import programs, reflex
from tests.support.metrics import samples
from tests.support.samples import GOOD_UNIT, clinic, fit, trained, trained_line, with_limit
from tests.support.service import ROW, cloud_event, until

X, y = clinic(200, seed=11)


def announced(service, problem):
    with service.http_as(service.key("operator", problems=[problem])) as reader:
        return reader.get("/v1/events").json()["items"]


@pytest.fixture
def silent(service, name):
    return service.publish(name, trained(), shadow=True)


@pytest.fixture(scope="module")
def watched(service):
    """200 fully tested cases. Today's practice goes by the scan."""
    name = service.publish("watched", with_limit(), shadow=True)
    post_todays(service, name, X, y, np.where(X["scan"] > 1.25, "sick", "well"))
    return name


def test_the_model_sees_only_what_it_would_have_ordered(service, watched):
    run, figures = with_limit().simulate(X, y), report(service, watched)
    [own], shadow = figures["policies"], figures["shadow"]
    assert own["spend"]["mean"] == pytest.approx(run.mean_spend)
    assert figures["today"]["spend"]["mean"] == pytest.approx(1 + 2 + 5.17 + 3.10 + 2.10 + 30)
    assert (shadow["orders"], shadow["todays_orders"]) == (sum(map(len, run.orders)), 1000)
    assert own["errors_by_label"]["well"]["wrong"] == sum((y == "well") & (run.labels == "sick"))
    differing = X.index[run.labels != np.where(X["scan"] > 1.25, "sick", "well")]
    assert {each["reference"] for each in shadow["disagreements"]} == {f"S{n}" for n in differing}
    first = shadow["disagreements"][0]
    assert tuple(first["orders"]) == run.orders[int(first["reference"][1:])]


def test_the_report_is_the_evaluations(service, watched):
    given = np.where(X["scan"] > 1.25, "sick", "well")
    evaluated, figures = (
        evaluate(with_limit(), X, y, given=given, prefit=True),
        report(service, watched),
    )
    assert figures.keys() - {"shadow"} == evaluated.keys() - {"choice", "blind_cost"} | {
        "missed_cases"
    }
    assert (figures["policies"], figures["today"]) == (evaluated["policies"], evaluated["today"])


def test_nothing_is_ordered_labelled_charged_or_announced(service, watched):
    cases = list(service.client.cases(problem=watched, limit=1000))
    assert {(c.status, c.label, c.spent, len(c.orders)) for c in cases} == {("shadow", None, 0, 0)}
    assert announced(service, watched) == []
    refused = service.http.post(
        f"/v1/cases/{cases[0].id}/orders", json={"test": "age", "reason": "x"}
    )
    assert (refused.status_code, "in shadow" in refused.text) == (409, True)


def test_the_report_is_in_the_command_and_the_metrics(service, watched, tmp_path):
    shown = said(service, "problems", "show", "--problem", watched)
    assert all(
        text in shown for text in ("Of 200 cases in shadow", "Drift from training", "Verdict")
    )
    page = tmp_path / "shadow.html"
    assert "Disagreements" in said(
        service, "problems", "shadow", "--problem", watched, "--report", page
    )
    assert all(text in page.read_text() for text in ("Shadow report", "Disagreements"))
    spend = ("shadow_spend", "model", "1")
    found = until(
        lambda: spend in (found := samples(service.http.get("/metrics").text, watched)) and found
    )
    assert found[spend] == pytest.approx(with_limit().simulate(X, y).mean_spend)
    assert ("shadow_drift", "scan", "1") in found


def test_a_test_that_was_never_run_cannot_be_told_and_one_that_failed_can(service, name):
    service.publish(name, trained("all"), shadow=True)
    post_todays(service, name, X[:10].assign(scan=None), y[:10])
    failed = {"problem": name, "reference": "S0", "attribute": "scan", "status": "unobtainable"}
    service.client.post_results([failed])
    service.all_settled(name)
    figures = report(service, name)
    [own] = figures["policies"]
    assert (figures["shadow"]["cannot_tell"], own["cannot_tell"]["tests"]) == (9, {"scan": 0.9})
    assert sum(each["cases"] for each in own["errors_by_label"].values()) == 1
    assert "Cannot tell for 9 cases" in said(service, "problems", "shadow", "--problem", name)


def test_a_report_without_cases_or_outcomes_says_what_it_can(service, silent):
    assert "No case has come yet." in said(service, "problems", "shadow", "--problem", silent)
    post_todays(service, silent, X[:30])
    [own] = report(service, silent)["policies"]
    assert own["spend"]["mean"] == pytest.approx(trained().simulate(X[:30], y[:30]).mean_spend)
    assert (own["error_cost"], own["errors_by_label"]) == (None, None)
    assert "No case has an outcome yet." in said(service, "problems", "shadow", "--problem", silent)


def test_a_result_opens_its_case_by_any_transport(service, silent, tmp_path):
    about = {"problem": silent, "attribute": "age", "value": 61}
    service.send(cloud_event(about | {"reference": "stream"}))
    hl7.post(service, hl7.oru("OBR|1||hl7", hl7.obx("age", 61)), problem=silent)
    observation = {"resourceType": "Observation", "status": "final", "valueQuantity": {"value": 61}}
    observation |= {
        "code": {"coding": [{"code": "age"}]},
        "specimen": {"identifier": {"value": "fhir"}},
    }
    with service.http_as(service.key("instrument", problems=[silent])) as lab:
        assert lab.post("/fhir/Observation", json=observation).status_code == 201
    (table := tmp_path / "results.csv").write_text("reference,age\nfile,61\n")
    said(service, "results", "post", table, "--problem", silent)
    service.all_settled(silent)
    found = {c.reference: (c.status, c.values) for c in service.client.cases(problem=silent)}
    assert found == dict.fromkeys(["stream", "hl7", "fhir", "file"], ("shadow", {"age": 61}))


def test_an_opening_joins_the_case_of_an_earlier_result_and_gives_nothing_for_free(service, silent):
    service.client.post_results([{"problem": silent, "reference": "A", "values": {"age": 61}}])
    case = service.open(silent, reference="A", values=ROW)
    assert (len(list(service.client.cases(problem=silent))), case["values"]) == (1, ROW)
    assert report(service, silent)["policies"][0]["spend"]["mean"] > 0
    again = service.http.post("/v1/cases", json={"problem": silent, "reference": "A"})
    assert again.status_code == 409


def test_a_problem_in_shadow_neither_holds_up_another_nor_loses_results_to_it(service, name):
    live, line, twin = (f"{name}-{each}" for each in ("live", "line", "twin"))
    service.publish(live, trained("all"))
    service.publish(line, trained_line(), shadow=True)
    service.publish(twin, trained(), shadow=True)
    cases = [service.open(live, reference=reference) for reference in ("A", "B")]
    service.open(twin, reference="A")
    with service.http_as(service.key("instrument", problems=[live, line, twin])) as lab:
        for values in ({"supply": 3.3}, ROW):
            sent = lab.post("/v1/results", json={"items": [{"reference": "A", "values": values}]})
            assert sent.json()["items"][0]["status"] == "accepted"
        assert "MSA|AA" in lab.post("/hl7", content=hl7.oru("OBR|1||B", hl7.obx("supply", 3))).text
        lab.post("/v1/outcomes", json={"items": [{"reference": "A", "label": "sick"}]})
        service.open(twin, reference="early")
        lab.post("/v1/results", json={"items": [{"reference": "early", "values": ROW}]})
    assert service.open(live, reference="early")["values"] == ROW
    assert service.settled(cases[0]["id"])["outcome"] == "sick"
    assert service.settled(cases[0]["id"])["status"] == "labelled"
    service.all_settled(line)
    found = {case.reference: case.values for case in service.client.cases(problem=line)}
    assert found == {"A": {"supply": 3.3}, "B": {"supply": 3}}


def test_a_reflex_lab_is_watched_over_hl7_without_posting_any_outcome(service, name):
    service.publish(name, reflex.trained(), shadow=True)
    patient = "PID|1||M||N||19640312|F"
    for sample, values, ferritin in (("A", reflex.NORMAL, 9), ("B", reflex.IN_DOUBT, 4)):
        count = (hl7.obx(each, values[each]) for each in ("hgb", "mcv", "rdw"))
        for segments in (
            (f"OBR|1||{sample}|58410-2^CBC^LN", *count),
            (f"OBR|1||{sample}|2276-4", hl7.obx("2276-4", ferritin)),
        ):
            message = hl7.oru(*segments, sent="20260311090000+0100").replace(hl7.PERSON, patient)
            assert hl7.post(service, message, problem=name)["MSA.F1"] == "AA"
    service.all_settled(name)
    shadow = report(service, name)["shadow"]
    assert (shadow["with_outcome"], shadow["orders"], shadow["todays_orders"]) == (2, 1, 2)
    [missed] = shadow["disagreements"]
    assert (missed["reference"], missed["model"], missed["today"]) == ("A", "replete", "deficient")


def test_a_station_in_shadow_runs_todays_flow(service, name, tmp_path):
    service.publish(name, trained_line(), shadow=True)
    units = {
        "good": GOOD_UNIT,
        "leaky": GOOD_UNIT | {"leakage": 50},
        "open": GOOD_UNIT | {"contact": 5},
    }
    with Station(name, service.stack.url, service.key("instrument"), spool=tmp_path) as station:
        run = [station.run(reference, unit.get) for reference, unit in units.items()]
        assert station.flush()
    assert [(u.label, u.tests) for u in run] == [
        ("PASS", list(GOOD_UNIT)),
        ("FAIL", list(GOOD_UNIT)),
        ("FAIL", ["contact"]),
    ]
    service.all_settled(name)
    assert [each["reference"] for each in report(service, name)["shadow"]["disagreements"]] == [
        "leaky"
    ]
    service.client.post_outcomes([{"problem": name, "reference": "leaky", "given_label": "PASS"}])
    service.all_settled(name)
    figures = report(service, name)
    assert figures["policies"][0]["line"]["escapes"] == {"low": 1, "high": 1}
    assert figures["shadow"]["failed_skips"] == {"leakage": 1}
    assert announced(service, name) == []


def test_units_that_lack_the_skipped_tests_are_not_taken_for_good(service, name, tmp_path):
    programs.planned().save(model := tmp_path / "model")
    skipped = ("40 250 V", *programs.MEMBERS)
    units = [{t: v for t, v in u.items() if t not in skipped} for u in programs.units(40, seed=3)]
    (log := tmp_path / "lot.stdf").write_bytes(programs.stdf(units).closed())
    said(service, "publish", model, "--problem", name, "--shadow", "--accept-skips")
    said(service, "results", "post", log, "--problem", name)
    service.all_settled(name)
    figures = report(service, name)
    assert (figures["shadow"]["cases"], figures["cases_by_label"].get("PASS", 0)) == (40, 0)


@pytest.mark.parametrize("command", [("results", "post"), ("cases", "replay")])
def test_a_testers_log_is_watched_as_it_would_be_evaluated(service, name, tmp_path, command):
    programs.planned().save(model := tmp_path / "model")
    (log := tmp_path / "lot.stdf").write_bytes(programs.stdf(programs.units(40, seed=3)).closed())
    said(service, "publish", model, "--problem", name, "--shadow", "--accept-skips")
    said(service, *command, log, "--problem", name)
    service.all_settled(name)
    [evaluated] = json.loads(service.command("evaluate", log, "--model", model, "--json").stdout)[
        "policies"
    ]
    [own] = report(service, name)["policies"]
    assert (own["spend"], own["confusion"]) == (evaluated["spend"], evaluated["confusion"])


def test_a_past_export_is_rehearsed_even_on_a_live_problem(service, name, tmp_path):
    service.publish(name, trained())
    past = X[:40].assign(truth=[None, *y[1:40]], note="x")
    past.to_csv(table := tmp_path / "past.csv", index=False)
    X[40:45].to_csv(other := tmp_path / "other.csv", index=False)
    first = service.command("cases", "replay", table, "--problem", name, "--json")
    assert "Of 5 cases of a rehearsal" in said(service, "cases", "replay", other, "--problem", name)
    again = service.command("cases", "replay", table, "--problem", name, "--json")
    assert (first.stdout, "40 were there already" in again.stderr) == (again.stdout, True)
    figures = json.loads(first.stdout)
    assert (figures["shadow"]["cases"], figures["shadow"]["with_outcome"]) == (40, 39)
    expected = trained().simulate(X[:40], y[:40]).mean_spend
    assert figures["policies"][0]["spend"]["mean"] == pytest.approx(expected)
    assert service.all_orders(name) == []
    assert len(service.http.get(f"/v1/problems/{name}/training-table").text.splitlines()) == 1


def test_a_new_version_runs_in_shadow_beside_the_live_one(service, name):
    service.publish(name, trained("all"))
    service.amend(name, prices={"age": 4})
    service.publish(name, cheap := fit(budget=10), shadow=True)
    service.open_many(name, [f"S{n}" for n in range(60)])
    answer_orders(service, name, X[:60])
    told = ({"problem": name, "reference": f"S{n}", "label": y[n]} for n in range(60))
    service.client.post_outcomes(told)
    service.all_settled(name)
    assert {case.model_version for case in service.client.cases(problem=name)} == {1}
    figures = report(service, name)
    assert (figures["shadow"]["source"], figures["shadow"]["comparison"]["cases"]) == ("live", 60)
    expected = cheap.amend(prices={"age": 4}).simulate(X[:60], y[:60]).mean_spend
    assert figures["policies"][0]["spend"]["mean"] == pytest.approx(expected)
    assert figures["today"]["spend"]["mean"] == pytest.approx(46.37)
    assert "Live model" in said(service, "problems", "shadow", "--problem", name)
    said(service, "models", "shadow", 2, "--problem", name, "--stop")
    assert service.model(name, 2)["stage"] == "published"
    with pytest.raises(ConflictError, match="--mode shadow"):
        service.publish(name, trained("all"), shadow=True)


def test_turning_the_off_switch_back_takes_no_model_out_of_shadow(service, silent):
    for mode in ("order-everything", "model"):
        service.amend(silent, mode=mode)
        assert service.open(silent)["status"] == "shadow"
    service.publish(silent, trained("all"))
    assert service.open(silent).items() >= {"status": "shadow", "model_version": 2}.items()


def test_a_case_counts_only_once_a_slow_test_would_have_come():
    now = datetime(2030, 1, 10, tzinfo=UTC)

    def case(age, wait):
        opened = now - timedelta(hours=age)
        times = {
            "opened_at": instant(opened),
            "last_news_at": instant(opened + timedelta(hours=wait)),
        }
        return Case(str(age), "p", None, 1, **times)

    cases = [case(100, 48), case(50, 0), case(47, 0), case(1, 0)]
    assert [each.id for each in _settled(cases, now)] == ["100", "50"]
