"""A live share: who follows the model, and the difference that is measured."""

import numpy as np
import pytest

from probewise.station import Station
from tests.going_live.driver import answer_orders, post_todays, report, said, set_share
from tests.support.samples import (
    GOOD_UNIT,
    clinic,
    fit,
    fit_line,
    trained,
    trained_line,
    with_limit,
)
from tests.support.service import until

X, y = clinic(120, seed=12)
FULL_PRICE = 43.37


def roll_out(service, name):
    return service.get(f"/v1/problems/{name}/roll-out")


def test_a_share_follows_the_model_and_the_difference_is_that_of_the_two_arms(service, name):
    service.publish(name, trained(), shadow=True)
    assert service.http.get(f"/v1/problems/{name}/roll-out").status_code == 404
    assert "50% of new cases follow" in said(
        service, "problems", "set", "--problem", name, "--live-share", "50%"
    )
    service.open_many(name, [f"S{n}" for n in X.index])
    answer_orders(service, name, X)
    statuses = {case.reference: case.status for case in service.client.cases(problem=name)}
    is_live = np.array([statuses[f"S{n}"] != "shadow" for n in X.index])
    assert 30 < is_live.sum() < 90
    post_todays(service, name, X[~is_live])
    assert "has not told its labels" in roll_out(service, name)["reason"]
    given = np.where(X["scan"] > 1.25, "sick", "well")
    told = ({"reference": f"S{n}", "label": y[n], "given_label": given[n]} for n in X.index)
    service.client.post_outcomes({"problem": name} | each for each in told)
    service.all_settled(name)

    found, run = roll_out(service, name), trained().simulate(X[is_live], y[is_live])
    assert (found["spend"]["old"], found["spend"]["new"]) == pytest.approx(
        (FULL_PRICE, run.mean_spend)
    )
    wrong = np.mean((given != y)[~is_live]), np.mean(run.labels != y[is_live])
    assert (found["wrong_labels"]["old"], found["wrong_labels"]["new"]) == pytest.approx(
        wrong, abs=1e-5
    )
    assert found["seconds_to_label"]["old"] > found["seconds_to_label"]["new"] > 0
    assert "Time to label" in said(service, "problems", "show", "--problem", name)


def test_tests_that_the_lab_runs_anyway_are_not_saved(service, name):
    service.publish(name, trained("none"), shadow=True)
    service.amend(name, live_share=0.5)
    post_todays(service, name, X[:40])
    assert (
        roll_out(service, name)["spend"].items() >= {"old": FULL_PRICE, "new": FULL_PRICE}.items()
    )


def test_a_rework_is_not_drawn_again(service, name):
    service.publish(name, shadow=True)
    service.amend(name, live_share=0.5)
    first = case = service.open(name, reference="A")
    for _ in range(8):
        case = service.open(name, reference="A", supersedes=case["id"])
        assert case["status"] == first["status"]


def test_a_reworked_case_stays_in_its_arm_with_all_that_it_has_cost(service, name):
    service.publish(name, trained("all"), shadow=True)
    service.amend(name, live_share=0.5)
    statuses = []
    for row in X.index[:20]:
        case = service.open(name, reference=f"S{row}")
        service.result(case, values={"age": 50})
        statuses.append(service.open(name, reference=f"S{row}", supersedes=case["id"])["status"])
    post_todays(service, name, X[:20])
    found, in_shadow = roll_out(service, name), statuses.count("shadow")
    assert (found["control"]["cases"], found["treated"]["cases"]) == (in_shadow, 20 - in_shadow)
    assert (found["spend"]["old"], found["spend"]["new"]) == pytest.approx([FULL_PRICE + 1] * 2)
    assert report(service, name)["shadow"]["cases"] == in_shadow


def test_orders_that_are_still_open_are_no_saving(service, name):
    service.publish(name, trained("all"), shadow=True)
    service.amend(name, live_share=0.5)
    service.open_many(name, [f"S{n}" for n in X.index])
    service.all_settled(name)
    cases = list(service.client.cases(problem=name))
    waiting = [case for case in cases if case.status == "waiting"][5:]
    post_todays(service, name, X.drop([int(case.reference[1:]) for case in waiting]))
    found = roll_out(service, name)
    assert found["spend"]["difference"]["high"] > 0 > found["spend"]["difference"]["mean"]
    assert found["seconds_to_label"]["difference"]["high"] is None


def test_beside_a_live_model_the_share_is_the_new_ones_and_the_rest_stay_live(service, name):
    service.publish(name, trained("all"))
    service.publish(name, trained("none"), shadow=True)
    share = ("problems", "set", "--problem", name, "--live-share", "50%")
    assert "with --version" in said(service, *share, code=1)
    said(service, *share, "--version", 2)
    service.open_many(name, [f"S{n}" for n in range(40)])
    answer_orders(service, name, X)
    found = {(case.model_version, case.status) for case in service.client.cases(problem=name)}
    assert found == {(1, "labelled"), (2, "labelled")}
    assert roll_out(service, name)["spend"].items() >= {"old": FULL_PRICE, "new": 0}.items()
    first = next(c for c in service.client.cases(problem=name) if c.model_version == 2)
    assert service.open(name, reference=first.reference, supersedes=first.id)["model_version"] == 2
    service.publish(name, fit(budget=10))  # the trial loses its control
    assert (service.model(name, 2)["stage"], service.model(name, 3)["stage"]) == (
        "in shadow",
        "live",
    )


@pytest.mark.slow
def test_a_new_model_that_breaks_its_limit_falls_back_into_shadow(service, name):
    service.publish(name, trained("none"))
    service.publish(name, with_limit(), shadow=True)
    set_share(service, name, 2, 0.9)
    healthy = X[:40].assign(age=40, colour="green", glucose=80, iron=20, scan=-2)
    service.open_many(name, [f"S{n}" for n in healthy.index])
    answer_orders(service, name, healthy)
    told = ({"problem": name, "reference": f"S{n}", "label": "sick"} for n in healthy.index)
    service.client.post_outcomes(told)
    until(lambda: service.model(name, 2)["live_share"] == 0)
    assert "mode" not in service.get(f"/v1/problems/{name}")["definition"]


def test_a_station_draws_its_units_as_the_service_does(service, name, tmp_path):
    service.publish(name, trained_line(), shadow=True)
    service.amend(name, live_share=0.5)
    with Station(name, service.stack.url, service.key("instrument"), spool=tmp_path) as station:
        units = [station.run(f"U{n}", GOOD_UNIT.get) for n in range(40)]
        assert station.flush()
    assert {(unit.shadow, len(unit.tests)) for unit in units} == {(True, 5), (False, 2)}
    service.all_settled(name)
    found = roll_out(service, name)
    assert found["control"]["cases"] == sum(unit.shadow for unit in units)
    assert (found["spend"]["old"], found["spend"]["new"]) == (5, 2)
    returned = ({"problem": name, "reference": f"U{n}", "label": "FAIL"} for n in range(40))
    service.client.post_outcomes(returned)
    service.all_settled(name)
    assert roll_out(service, name)["wrong_labels"].items() >= {"old": 1, "new": 1}.items()


def test_a_unit_in_shadow_trips_the_safety_net_once_others_follow_the_model(
    service, name, tmp_path
):
    service.publish(name, trained_line(), shadow=True)
    leaky = GOOD_UNIT | {"leakage": 50}
    for share, reinstated in ((0, None), (1e-6, ["leakage"])):
        service.amend(name, live_share=share)
        with Station(name, service.stack.url, service.key("instrument"), spool=tmp_path) as station:
            assert station.run(f"U{share}", leaky.get).shadow
            assert station.flush()
        service.all_settled(name)
        assert service.get(f"/v1/problems/{name}")["definition"].get("reinstated") == reinstated
        assert len(list(tmp_path.glob("*/safety-net.json"))) == bool(share)
    service.amend(name, reinstated=None)
    service.client.post_results(
        [{"problem": name, "reference": "U0", "values": {"trim": GOOD_UNIT["trim"] + 0.01}}]
    )
    service.all_settled(name)
    assert "reinstated" not in service.get(f"/v1/problems/{name}")["definition"]


def test_on_a_line_the_fully_tested_units_show_what_escapes(service, name, tmp_path):
    service.publish(name, fit_line(problem={"fully_tested_share": 0.5}), shadow=True)
    service.amend(name, live_share=0.5)
    with Station(name, service.stack.url, service.key("instrument"), spool=tmp_path) as station:
        # All begin before the safety net can hear of a failure.
        units = [station.start(f"U{n}") for n in range(60)]
        for unit in units:
            while unit.next_test:
                unit.record((GOOD_UNIT | {"leakage": 50})[unit.next_test])
        assert station.flush()
    service.all_settled(name)
    assert roll_out(service, name)["wrong_labels"].items() >= {"old": 0, "new": 1}.items()
