"""Worklists, people, and problems and models over time."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import pytest

from probewise.learn import AcquisitionClassifier, read_table
from tests.support.samples import ERROR_COSTS, PRICE_FILE, PRICES, clinic, records, trained
from tests.support.service import ROW, open_orders, until


def test_two_stations_never_hold_the_same_order(service, problem):
    cases = [service.open(problem) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        claims = list(
            pool.map(
                lambda n: service.client.claim(
                    problem, f"station-{n}", tests=["age", "scan"], limit=3
                ),
                range(8),
            )
        )
    claimed = {order.id: order.station for claim in claims for order in claim}
    assert len(claimed) == sum(map(len, claims)) == 16
    assert {
        order.id: order.station
        for order in service.client.orders(problem=problem, test=["age", "scan"], limit=5)
    } == claimed
    assert len(service.history(service.settled(cases[0]["id"]), "order.claimed")) == 2


def test_a_lease_can_be_extended_or_given_back_and_runs_out(service, problem):
    service.open(problem)
    (order,) = service.client.claim(problem, "one", tests=["scan"])
    path = f"/v1/orders/{order.id}/lease"
    assert service.http.post(path, json={"station": "two"}).status_code == 409
    assert service.post(path, station="one", lease_seconds=0)["station"] is None
    service.post(path, station="two", lease_seconds=0.2)
    assert until(lambda: service.client.claim(problem, "three", tests=["scan"]))[0].id == order.id


def test_a_deadline_fires_once_for_each_attempt_and_is_announced(service, problem):
    service.amend(problem, tests={"scan": {"deadline": 0.2, "reorders": 1}})
    case = service.open(problem, values={name: ROW[name] for name in ROW if name != "scan"})
    until(lambda: service.stream("probewise.referral", case))
    assert [order["status"] for order in service.settled(case["id"])["orders"]] == [
        "expired",
        "expired",
    ]
    assert len(service.stream("probewise.order.cancelled", case)) == 2


def test_waiting_cases_are_planned_again_when_a_test_goes_down(service, name):
    case = service.open(service.publish(name, trained()))
    down = open_orders(case)[0]["test"]
    service.post(f"/v1/problems/{name}/availability", test=down, available=False)
    assert down not in [order["test"] for order in open_orders(service.settled(case["id"]))]
    service.post(f"/v1/problems/{name}/availability", test=down, available=True)
    assert open_orders(service.open(name))[0]["test"] == down


def test_marking_one_test_down_brings_no_other_back_on_any_model(service, problem):
    def down(version):
        model = service.get(f"/v1/problems/{problem}/models")["items"][version - 1]
        revision = service.get(f"/v1/problems/{problem}/revisions/{model['revision']}")
        return sorted(revision["definition"].get("unavailable", []))

    def mark(test, available):
        service.post(f"/v1/problems/{problem}/availability", test=test, available=available)

    mark("scan", available=False)
    X, y = clinic()
    without_scan = AcquisitionClassifier({"age": 1, "iron": 3}, ERROR_COSTS, "all")
    service.publish(problem, without_scan.fit(X[["age", "iron"]], y))
    mark("age", available=False)
    assert (down(1), down(2)) == (["age", "scan"], ["age"])
    service.amend(problem, unavailable=["iron"])
    assert (down(1), down(2)) == (["iron", "scan"], ["iron"])
    service.publish(problem, trained("none"))
    service.post(f"/v1/problems/{problem}/models/2/activate")
    service.post(f"/v1/problems/{problem}/models/1/activate")
    assert down(1) == down(3) == ["iron", "scan"]
    service.post(f"/v1/problems/{problem}/models/2/activate")
    mark("scan", available=True)  # which the active model does not have
    assert down(1) == down(2) == down(3) == ["iron"]


def test_a_referred_case_waits_for_a_person_who_may_order_a_test_first(service, problem):
    service.amend(problem, mode="refer-everything")
    case = service.open(problem)
    assert (case["status"], bool(until(lambda: service.stream("probewise.referral", case)))) == (
        "referred",
        True,
    )
    case = service.result(
        service.act(case, "orders", test="scan", reason="to be sure"), attribute="scan", value=3
    )
    assert (case["status"], case["spent"]) == ("referred", "30.00")
    case = service.act(case, "label", label="Sick", reason="clear on the scan")
    assert (case["label"], case["automatic"]) == ("sick", False)
    assert service.history(case, "label")[0]["actor"] == "key:admin"


def test_a_changed_label_is_announced_and_stays_flagged_until_a_person_has_looked(service, problem):
    case = service.finish(service.open(problem))
    service.result(case, values={"scan": -3, "glucose": 80}, status="corrected")
    until(
        lambda: (
            [m["data"]["label"] for m in service.stream("probewise.label", case)]
            == ["sick", "well"]
        )
    )
    assert [found.id for found in service.client.cases(problem=problem, flagged=True)] == [
        case["id"]
    ]
    assert service.act(case, "label", label="well", reason="agreed")["flagged"] is False


def test_open_cases_keep_their_model_through_publishing_and_rolling_back(service, problem):
    first = service.open(problem)
    service.publish(problem, trained("none"))
    second = service.open(problem)
    service.amend(problem, mode="refer-everything")
    assert service.command("models", "activate", 1, "--problem", problem).returncode == 0
    assert service.open(problem)["status"] == "referred"
    service.amend(problem, mode=None)
    assert [
        case["model_version"] for case in (service.finish(first), second, service.open(problem))
    ] == [1, 2, 1]
    service.publish(problem, trained("none"))
    assert [
        model["active"] for model in service.get(f"/v1/problems/{problem}/models")["items"]
    ] == [False, True]


def test_new_prices_hold_from_now_on_and_an_order_keeps_its_quote(service, problem):
    before = service.open(problem)
    service.amend(problem, prices={"scan": "40.000001"})
    assert [service.finish(case)["spent"] for case in (before, service.open(problem))] == [
        "43.37",
        "53.370001",
    ]
    spend = service.get("/v1/spend", problem=problem)["items"]
    assert sum(Decimal(row["amount"]) for row in spend) == Decimal("96.740001")
    assert [row["charges"] for row in spend if row["kind"] == "fee"] == [2]


def test_what_needs_retraining_or_makes_no_sense_cannot_be_amended(service, problem):
    for changes in (
        {"labels": ["a", "b"]},
        {"prices": {"scam": 1}},
        {"prices": 3},
        {"budget": -1},
        {"tests": {"age": None}},
        {"tests": 3},
        {"attributes": {"colour": {"unit": "a"}}},
    ):
        assert service.http.patch(f"/v1/problems/{problem}", json=changes).status_code == 422, (
            changes
        )
    assert service.get(f"/v1/problems/{problem}")["revision"] == 1


def test_fully_tested_cases_give_real_savings_and_a_table_to_train_on(service, name, tmp_path):
    service.publish(name, trained("none"))
    service.act(service.open(name, reference="=1+1"), "outcome", label="well")
    service.amend(name, fully_tested_share=1)
    for outcome in ("sick", "well"):
        service.act(service.finish(service.open(name)), "outcome", label=outcome)
    (figures,) = service.get(f"/v1/problems/{name}/savings")["items"]
    assert (
        figures["cases"],
        figures["spend_saved"]["mean"],
        figures["policy_error_cost"]["mean"],
    ) == (2, 43.37, 100)
    exported = service.client.request("GET", f"/v1/problems/{name}/training-table")
    assert b'"\'=1+1"' in exported
    (tmp_path / "table.csv").write_bytes(exported)
    table = read_table(tmp_path / "table.csv", label="outcome")
    assert table["fully_tested"].tolist() == ["yes", "yes", "no"]
    assert table.iloc[0][list(ROW)].to_dict() == ROW


def test_the_training_table_trains_the_next_model_as_it_is(service, name, tmp_path):
    service.publish(name, trained("none"))
    service.open(name)  # it never gets an outcome
    X, y = clinic(8, seed=3)
    for number, (row, outcome) in enumerate(zip(records(X), y, strict=True)):
        service.amend(name, fully_tested_share=number // 4)
        service.act(service.finish(service.open(name), row), "outcome", label=outcome)
    exported = service.client.request("GET", f"/v1/problems/{name}/training-table")
    (tmp_path / "table.csv").write_bytes(exported)
    (tmp_path / "prices.csv").write_text(PRICE_FILE)
    command = (
        "evaluate table.csv --label outcome --prices prices.csv --error-cost sick=600 "
        "--error-cost well=200 --policy none --folds 2 --json"
    )
    done = service.command(*command.split(), cwd=tmp_path)
    assert "1 of 9 cases have no label" in done.stderr
    figures = json.loads(done.stdout)
    assert (figures["cases"], figures["blanks"]["sampled_cases"]) == (8, 4)
    assert figures["today"]["spend"]["mean"] == pytest.approx(43.37 / 2)
    assert figures["today"]["errors_by_label"]["well"]["wrong"] >= (y[:4] == "well").sum() > 0


def test_the_training_table_tells_a_failed_test_from_one_not_ordered(service, problem, tmp_path):
    service.finish(service.open(problem), ROW | {"iron": None})
    service.act(service.open(problem, values={"age": 50}), "label", label="well", reason="seen")
    service.amend(problem, tests={"iron": {"deadline": 0.1}})
    expiring = service.open(problem, values={n: ROW[n] for n in ROW if n != "iron"})
    until(lambda: service.settled(expiring["id"])["status"] != "waiting")
    exported = service.http.get(f"/v1/problems/{problem}/training-table")
    (tmp_path / "table.csv").write_bytes(exported.content)
    cells = read_table(tmp_path / "table.csv")["iron"].astype(object).fillna("empty").tolist()
    assert cells == ["unobtainable", "empty", "unobtainable"]


def test_savings_and_metrics_compare_with_the_practice_in_the_models_table(service, name):
    X, y = clinic()
    X.loc[X.index >= 75, "scan"] = None
    service.publish(name, AcquisitionClassifier(PRICES, ERROR_COSTS, "none").fit(X, y))
    service.open(name)
    service.amend(name, prices={"scan": 60})
    service.open(name, values={"glucose": 90})  # neither it nor the blood draw would be bought
    (figures,) = service.get(f"/v1/problems/{name}/savings")["items"]
    first, second = 13.37 + 30 / 4, 1 + 2 + 3.10 + 60 / 4
    assert figures["today"]["spend"]["mean"] == pytest.approx(first)
    assert figures["today"]["spend_saved"] == pytest.approx((first + second) / 2)
    line = f'probewise_baseline_spend{{against="today",model_version="1",problem="{name}"}} 41.97'
    assert line in service.http.get("/metrics").text


def test_a_titre_is_taken_as_the_lab_writes_it(service, name):
    X = pd.DataFrame({"ana": ["<1:40", "1:40", "1:320", "1:640"] * 10})
    model = AcquisitionClassifier({"ana": 1}, ERROR_COSTS, "all")
    service.publish(name, model.fit(X, ["well", "well", "sick", "sick"] * 10))
    cases = [service.finish(service.open(name), {"ana": titre}) for titre in ("1:1280", "<1:20")]
    assert [(c["values"]["ana"], c["label"]) for c in cases] == [(1280, "sick"), ("<20", "well")]


def test_cases_are_searched_with_cursors_that_new_cases_do_not_disturb(service, problem):
    with service.http_as(key := service.key("instrument")) as instrument:
        cases = [
            service.open(problem, reference=f"S-{n}", values={"scan": 1} if n else {})
            for n in range(5)
        ]
        instrument.post(f"/v1/cases/{cases[1]['id']}/results", json={"values": ROW})
    labelled = service.settled(cases[1]["id"])
    actor = service.history(labelled, "charge") and service.history(labelled, "result")[-1]["actor"]
    assert key not in actor

    def found(**filters):
        return [case.reference for case in service.client.cases(problem=problem, **filters)]

    assert (
        found(test="scan")
        == found(reference="S-0")
        == found(opened_before=cases[1]["opened_at"])
        == ["S-0"]
    )
    assert found(status="labelled") == found(label="sick") == found(actor=actor) == ["S-1"]
    assert (found(model_version=2), found(opened_from=cases[4]["opened_at"])) == ([], ["S-4"])
    page = service.get("/v1/cases", problem=problem, limit=2)
    service.open(problem)
    assert found(after=page["next"], limit=2) == ["S-2", "S-1", "S-0"]


def test_a_case_can_be_read_as_it_stood(service, problem):
    before = service.result(service.open(problem), attribute="age", value=50)
    moment = service.history(before)[-1]["time"]
    service.finish(before)
    assert service.get(f"/v1/cases/{before['id']}", at=moment) == before
    assert (
        service.http.get(
            f"/v1/cases/{before['id']}", params={"at": "2001-01-01T00:00:00Z"}
        ).status_code
        == 404
    )
