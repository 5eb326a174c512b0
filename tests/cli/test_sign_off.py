"""Outcomes, the watch on misses, terms across models, and retraining, on a running service."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from probewise.errors import ConflictError
from probewise.learn import AcquisitionClassifier
from tests.support.metrics import samples
from tests.support.samples import (
    LINE_LIMITS,
    PRICES,
    clinic,
    fit,
    fit_line,
    records,
    trained,
    trained_line,
    with_limit,
)
from tests.support.service import ROW, until

pytestmark = pytest.mark.slow
HEALTHY = {"age": 40, "colour": "green", "glucose": 80, "iron": 20, "scan": -2}


def work_up(service, name, rows):
    """`rows` by reference. All cases go through each round together."""
    service.open_many(name, rows)
    while orders := service.all_orders(name):
        service.client.post_results(
            {"order_id": o.id, "values": {a: rows[o.reference][a] for a in o.attributes}}
            for o in orders
        )


def post_outcomes(service, name, labels):
    items = [{"problem": name, "reference": r, "label": label} for r, label in labels.items()]
    assert {answer.status for answer in service.client.post_outcomes(items)} == {"accepted"}
    service.all_settled(name)


def savings(service, name):
    return service.get(f"/v1/problems/{name}/savings")["items"][0]


def terms(service, name):
    return service.get(f"/v1/problems/{name}")["definition"]


def said(service, *arguments, code=0):
    done = service.command(*arguments)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_each_outcome_of_a_batch_gets_its_own_answer(service, problem):
    a, b, c = (service.open(problem, reference=f"{problem}-{n}") for n in "abc")
    items = [
        {"case_id": a["id"], "label": "SICK"},
        {"reference": a["reference"], "label": "sick"},
        {"case_id": b["id"], "label": "sick"},
        {"reference": b["reference"], "label": "well"},
        {"case_id": c["id"], "label": "ill"},
        {"case_id": c["id"], "reference": a["reference"], "label": "well"},
        {"reference": "nobody", "label": "sick"},
        {"label": "sick"},
        {"case_id": c["id"], "label": None},
        7,
    ]
    answers = service.post("/v1/outcomes", items=items)["items"]
    assert [each["status"] for each in answers] == ["accepted", "repeat", *["refused"] * 8]
    assert "more than one outcome" in answers[2]["reason"]
    assert "unknown label 'ill'" in answers[4]["reason"]
    again, corrected = (
        service.client.post_outcomes([{"case_id": a["id"], "label": label}])[0]
        for label in ("sick", "well")
    )
    assert (again.status, corrected.status, corrected.replaces) == ("repeat", "accepted", "sick")
    assert [service.settled(case["id"])["outcome"] for case in (a, b, c)] == ["well", None, None]
    assert len(service.history(a, "outcome")) == 2
    with service.http_as(service.key("instrument", problems=["another"])) as stranger:
        answer = stranger.post("/v1/outcomes", json={"items": items[:1]}).json()["items"][0]
    assert (answer["status"], answer["case_id"]) == ("refused", None)


def test_a_file_of_outcomes_is_posted_and_each_refused_row_is_named(service, problem, tmp_path):
    cases = [service.open(problem, reference=reference) for reference in ("007", "008", "009")]
    rows = ["Barcode;Outcome;Ward", "007;sick;A", "008;well;A", "008;sick;B", "009;;A", "7;well;A"]
    (tmp_path / "outcomes.csv").write_text("\n".join(rows))
    command = "outcomes", "post", tmp_path / "outcomes.csv", "--problem", problem
    text = said(service, *command, "--reference-column", "barcode", code=1)
    assert "1 accepted, 0 sent before, 3 refused." in text
    assert "Row 3 is refused: rows 3, 4 give" in text
    assert "Row 6 is refused: reference: no case has the reference '7'" in text
    assert [service.settled(case["id"])["outcome"] for case in cases] == ["sick", None, None]


def test_the_watch_counts_every_case_that_the_model_answered(service, name):
    service.publish(name, with_limit())
    work_up(service, name, {"found": ROW, "missed": HEALTHY, "cancelled": HEALTHY, "well": HEALTHY})
    service.amend(name, fully_tested_share=1)
    work_up(service, name, {"sampled": ROW})
    service.amend(name, mode="order-everything")
    work_up(service, name, {"off": HEALTHY})
    sick = dict.fromkeys(["found", "missed", "cancelled", "sampled", "off"], "sick")
    post_outcomes(service, name, {**sick, "well": "well"})
    cases = {case["reference"]: case for case in service.get("/v1/cases", problem=name)["items"]}
    service.act(cases["cancelled"], "cancel", reason="the wrong tube")

    figures = savings(service, name)
    assert (figures["cases"], figures["by_outcome"][0]["missed_by_policy"]) == (1, 0)
    expected = {"cases": 3, "missed": 1, "cases_left_out": 1, "known_misses": 2, "limit": 0.1}
    assert figures["misses"][0].items() >= expected.items()
    assert figures["miss_limit"]["changed_terms"] == ["mode"]
    metrics = samples(service.http.get("/metrics").text, name)
    assert (metrics["known_misses", "sick"], metrics["miss_limit", "sick"]) == (2, 0.1)
    assert metrics["miss_rate_low", "sick"] < 1 / 3 < metrics["miss_rate_high", "sick"]

    service.act(cases["missed"], "label", label="sick", reason="put right")
    rate = savings(service, name)["misses"][0]
    assert (rate["missed"], rate["known_misses"]) == (1, 1)


def switch_off_for_a_second(service, problem):
    ends = datetime.now(UTC) + timedelta(seconds=1.5)
    service.amend(problem, mode="refer-everything", mode_until=ends.isoformat())
    until(lambda: "mode_until" not in terms(service, problem))
    assert datetime.now(UTC) >= ends


def test_a_broken_limit_falls_back_until_an_admin_turns_the_model_on(service, name):
    service.publish(name, with_limit())
    assert terms(service, name)["fallback"] == "order-everything"
    rows = {f"s{n}": HEALTHY if n % 2 else ROW for n in range(24)}
    work_up(service, name, rows)
    post_outcomes(service, name, dict.fromkeys(rows, "sick"))
    until(lambda: terms(service, name).get("mode") == "order-everything")
    assert len(service.open(name)["orders"]) == 5

    switch_off_for_a_second(service, name)
    assert terms(service, name)["mode"] == "order-everything"

    service.amend(name, mode="model")
    switch_off_for_a_second(service, name)
    assert "mode" not in terms(service, name)
    events = service.client.items("/v1/administration/events")
    (broken,) = (e for e in events if e["type"] == "limit.broken" and e["data"]["problem"] == name)
    expected = {"label": "sick", "missed": 12, "cases": 24, "fallback": "order-everything"}
    assert broken["data"].items() >= expected.items()


def test_problems_set_changes_the_terms_and_the_switch_outlasts_a_new_model(service, name):
    service.publish(name, with_limit())
    options = "--price scan=45 --share 5% --unavailable iron --mode order-everything --until 2h"
    text = said(service, "problems", "set", "--problem", name, *options.split())
    assert "This evidence is no longer current: prices, unavailable, mode changed" in text
    now = terms(service, name)
    assert (now["tests"]["scan"]["price"], now["fully_tested_share"]) == ("45.00", 0.05)
    left = datetime.fromisoformat(now["mode_until"]) - datetime.now(UTC)
    assert timedelta(minutes=110) < left < timedelta(minutes=120)
    service.publish(name, trained())
    switches = ("mode", "mode_until", "unavailable")
    assert [terms(service, name)[each] for each in switches] == [now[each] for each in switches]

    past = service.http.patch(f"/v1/problems/{name}", json={"mode_until": "2020-01-01T00:00:00Z"})
    assert (past.status_code, past.json()["field"]) == (422, "mode_until")
    service.amend(name, mode="refer-everything")
    assert "mode_until" not in terms(service, name)


@pytest.mark.parametrize("options", [[], ["--keep-terms"], ["--no-keep-terms"]], ids=str)
def test_amendments_are_kept_or_named_as_dropped(service, name, tmp_path, options):
    keep = options != ["--no-keep-terms"]
    service.publish(name, trained())
    service.amend(name, prices={"scan": 45, "age": 2}, fully_tested_share=0.05, budget=80)
    service.amend(name, budget=None)
    fit("all", {**PRICES, "tests": {**PRICES["tests"], "age": 3}}).save(tmp_path / "model")
    text = said(service, "publish", tmp_path / "model", "--problem", name, *options)
    now = terms(service, name)
    assert now["tests"]["scan"]["price"] == ("45.00" if keep else "30.00")
    assert now.get("fully_tested_share") == (0.05 if keep else None)
    assert now["tests"]["age"]["price"] == "3.00"
    for amendment in ("tests.scan.price = 45.00", "fully_tested_share = 0.05"):
        assert f"{'Kept' if keep else 'Dropped'} the amendment {amendment}" in text
    assert "Dropped the amendment tests.age.price = 2.00; this model has 3.00.\n" in text
    assert "budget" not in text


def test_an_amendment_that_a_retrained_model_has_in_its_file_is_still_one(service, name, tmp_path):
    service.publish(name, trained())
    service.amend(name, prices={"scan": 45})
    service.publish(name, trained().amend(prices={"scan": 45}))
    trained("all").save(tmp_path / "model")
    service.client.publish(name, tmp_path / "model")
    assert terms(service, name)["tests"]["scan"]["price"] == "45.00"


def test_a_model_that_cannot_keep_a_safeguard_does_not_go_live(service, name, tmp_path):
    def ripple_limit():
        return terms(service, name)["attributes"]["ripple"]["limits"]["high"]

    service.publish(name, trained_line())
    service.amend(name, attributes={"ripple": {"limits": {"high": 35}}})
    service.publish(name, fit_line(price_each=2))
    assert ripple_limit() == 35

    fit_line(limits=LINE_LIMITS | {"ripple": (None, 45)}).save(tmp_path / "model")
    with pytest.raises(ConflictError, match=r"attributes\.ripple\.limits") as refusal:
        service.client.publish(name, tmp_path / "model")
    assert [each["term"] for each in refusal.value.facts["dropped"]] == ["attributes.ripple.limits"]
    refused = service.command("publish", tmp_path / "model", "--problem", name)
    assert (refused.returncode > 0, "--no-keep-terms" in refused.stderr) == (True, True)
    assert ripple_limit() == 35
    said(service, "models", "activate", 3, "--problem", name, "--no-keep-terms")
    assert ripple_limit() == 45


def test_a_share_and_a_fallback_that_were_turned_off_stay_off(service, name):
    service.publish(name, trained_line().amend(fully_tested_share=None))
    service.amend(name, fully_tested_share=0, fallback="none")
    service.publish(name, trained_line().amend(fully_tested_share=None, budget=9))
    assert terms(service, name).items() >= {"fully_tested_share": 0, "fallback": "none"}.items()


def test_amended_rules_are_kept_or_stop_a_model_that_has_other_ones(service, name):
    old, colour = ({"name": test, "order": [test]} for test in ("age", "colour"))
    service.amend(service.publish(name, trained()), rules=[old])
    service.publish(name, trained("all"))
    assert terms(service, name)["rules"] == [old]
    with pytest.raises(ConflictError, match="rules"):
        service.publish(name, trained().amend(rules=[colour]))
    service.publish(name, trained().amend(rules=[old, colour]))
    assert terms(service, name)["rules"] == [old, colour]


def test_the_live_cases_say_how_they_were_tested(service, name):
    service.publish(name, fit(budget=3))
    work_up(service, name, {"routine": ROW})
    service.amend(name, fully_tested_share=1)
    work_up(service, name, {"sampled": {**ROW, "iron": None}})
    service.amend(name, fully_tested_share=0, mode="order-everything")
    service.finish(service.open(name, reference="off", values={"age": 61}))
    post_outcomes(service, name, dict.fromkeys(["routine", "sampled", "off"], "sick"))
    off, sampled, routine = service.client.items("/v1/outcomes", problem=name, limit=2)
    assert [(c["chance"], c["fully_tested"]) for c in (off, sampled, routine)] == [
        (1, True),
        (1, True),
        (0, False),
    ]
    assert (off["given"], off["only_by_chance"], off["values"]) == (["age"], [], ROW)
    assert sampled["values"] == {**ROW, "iron": None}
    assert set(sampled["only_by_chance"]) == ROW.keys() - routine["values"].keys() >= {"scan"}


def test_a_live_case_has_its_models_own_answer(service, name):
    service.publish(name, trained())
    work_up(service, name, {"sick": ROW, **dict.fromkeys("abcd", HEALTHY)})
    post_outcomes(service, name, {"sick": "sick", "a": "sick"})
    listed = service.client.items("/v1/outcomes", problem=name)
    assert {case["reference"]: case["answer"] for case in listed} == {"sick": "sick", "a": "well"}


def test_the_loop_from_a_poor_model_to_a_better_one(service, tmp_path):
    """The first model learned from a table whose labels were mixed up."""
    name = "the-loop"  # the fully tested cases are chosen by a hash of it
    X, y = clinic(50, seed=7)
    history = X.sample(frac=1, random_state=0, ignore_index=True)
    history.assign(diagnosis=y).to_csv(tmp_path / "history.csv", index=False)
    first = AcquisitionClassifier(PRICES, {"sick": 900, "well": 900}, "fixed-panel", random_state=0)
    service.publish(name, first.fit(history, y))
    service.amend(name, prices={"scan": 35}, fully_tested_share=0.7)
    X, y = clinic(600, seed=9)
    # A case whose few values equal a training row's would be left out, so no two numbers are equal.
    numbers = X.select_dtypes("number").columns
    X[numbers] += np.random.default_rng(0).uniform(0, 0.01, (len(X), len(numbers)))
    rows, truth = (dict(zip(map(str, X.index), each, strict=True)) for each in (records(X), y))

    def live(references):
        work_up(service, name, {each: rows[each] for each in references})
        post_outcomes(service, name, {each: truth[each] for each in references})

    live(list(rows)[:200])
    text = said(service, "retrain", "--problem", name, "--history", tmp_path / "history.csv")
    assert "on 200 cases of the service" in text
    assert "50 of the history" in text
    assert "Version 2 against version 1: too few cases to tell" in text
    activate = "models", "activate", 2, "--problem", name, "--if-better"
    assert "is not activated" in said(service, *activate)

    live(list(rows)[200:])
    found = json.loads(said(service, "models", "compare", "--problem", name, "--json"))
    assert (found["cases"], found["verdict"]) == (400, "better"), found
    assert "Dropped" not in said(service, *activate)
    assert service.get(f"/v1/problems/{name}")["model_version"] == 2
    now = terms(service, name)
    assert (now["tests"]["scan"]["price"], now["fully_tested_share"]) == ("35.00", 0.7)
    before, after = service.get(f"/v1/problems/{name}/savings")["items"]
    assert after["today"]["spend"] == before["today"]["spend"]

    trained("none").save(tmp_path / "model")
    text = said(service, "publish", tmp_path / "model", "--problem", name, "--if-better")
    assert "Version 3 against version 2: worse" in text
    assert service.get(f"/v1/problems/{name}")["model_version"] == 2
