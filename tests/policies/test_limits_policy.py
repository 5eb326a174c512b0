"""The limits policy, on lines whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier, evaluate
from tests.support.samples import (
    GOOD_UNIT,
    LINE_COSTS,
    LINE_LIMITS,
    fit_line,
    line,
    trained_line,
    work_up,
)

DEAR = {"FAIL": 100_000, "PASS": 20}


def chance(model, values, test):
    """That the test fails, from what it is said to save."""
    candidates = model.decide(values).reasons["candidates"]
    saving = next(each["expected_saving"] for each in candidates if each["test"] == test)
    return saving / float(model._model.problem.error_costs["FAIL"])


def labelled(X, fails):
    return pd.DataFrame(X), np.where(fails, "FAIL", "PASS")


def test_the_likeliest_failure_for_its_price_comes_first_and_the_rest_is_skipped():
    ordered, last = work_up(trained_line(), GOOD_UNIT)
    assert (ordered, last.label) == (("ripple", "contact"), "PASS")
    assert work_up(trained_line().amend(prices={"contact": 0.1}), GOOD_UNIT)[0][0] == "contact"
    assert work_up(trained_line().amend(prices={"ripple": 15}), GOOD_UNIT)[0] == ("contact",)


@pytest.mark.parametrize(
    ("ripple", "label"),
    [(40.001, "FAIL"), (">40", "FAIL"), (40, None), (">39", None), (None, None)],
)
def test_a_unit_fails_at_once_on_a_broken_limit_and_on_nothing_less(ripple, label):
    assert trained_line().decide({"ripple": ripple}, pending=["contact"]).label == label


def test_a_failure_names_its_limit_and_is_certain():
    decision = trained_line().decide({"supply": 3.0})
    assert decision.reasons["summary"] == "Label FAIL. Required by rule: supply below 3.1."
    assert decision.probabilities == {"FAIL": 1, "PASS": 0}


def test_a_unit_is_not_scrapped_on_a_guess_even_where_that_would_be_cheaper():
    model = fit_line(costs={"FAIL": 1000, "PASS": 1}, budget=0)
    assert set(model.simulate(*line(200, seed=1)).labels) == {"PASS"}


def test_a_test_that_never_failed_has_a_chance_by_its_units_whatever_its_margin():
    rng = np.random.default_rng(0)
    X = {"a": rng.normal(size=1000), "wide": rng.normal(size=1000), "seldom": np.nan}
    X, y = labelled(X, X["a"] > 2)
    X.loc[::10, "seldom"] = rng.normal(size=100)
    limits = {"a": (None, 2), "wide": (-1000, 1000), "seldom": (-1000, 1000)}
    model = fit_line((X, y), DEAR, limits=limits)
    assert chance(model, {}, "wide") == pytest.approx(0.5 / 1001, rel=1e-3)
    assert chance(model, {}, "seldom") == pytest.approx(0.5 / 101, rel=1e-3)


def test_only_the_units_that_got_a_test_count_for_it():
    rng = np.random.default_rng(0)
    first, second = rng.random(4000) < 0.5, rng.random(4000) < 0.2
    X = {"first": first * 9.0, "second": np.where(first, np.nan, second * 9.0)}
    model = fit_line(labelled(X, first | second), limits=dict.fromkeys(X, (None, 1)))
    assert chance(model, {}, "second") == pytest.approx(0.2, abs=0.02)


def test_a_related_reading_moves_the_chance_as_it_truly_does():
    rng = np.random.default_rng(0)
    a = rng.normal(size=20_000)
    b = 0.9 * a + np.sqrt(0.19) * rng.normal(size=20_000)
    model = fit_line(labelled({"a": a, "b": b}, b > 2), limits={"a": (-9, 9), "b": (None, 2)})
    for seen in (1.5, 2.0, 2.5):
        truth = norm.sf(2, 0.9 * seen, np.sqrt(0.19))
        assert chance(model, {"a": seen}, "b") == pytest.approx(truth, rel=0.15)
    assert [model.decide({"a": seen}).order for seen in (0, 2)] == [(), ("b",)]


def test_a_defect_that_breaks_two_limits_needs_only_one_of_the_tests():
    dead = np.arange(1000) % 10 == 0
    X = {"a": dead * 9.0, "b": dead * 9.0}
    model = fit_line(labelled(X, dead), limits=dict.fromkeys(X, (None, 1)))
    assert work_up(model, {"a": 0, "b": 0})[0] == ("a",)


def test_a_test_is_left_out_for_the_units_that_it_does_not_apply_to():
    model = trained_line().amend(error_costs=DEAR)
    with_trim, without = (work_up(model, GOOD_UNIT | {"supply": v})[0] for v in (3.31, 3.29))
    assert with_trim.index("supply") < with_trim.index("trim")
    assert set(without) == {"contact", "supply", "ripple", "leakage"}
    assert "trim" in model.amend(max_rounds=1).decide({}).order


def test_a_variant_tells_which_tests_apply_and_blanks_at_random_tell_nothing():
    X, y = line()
    rng = np.random.default_rng(1)
    X["variant"] = rng.choice(["basic", "radio"], len(X))
    X["radio"] = np.where((X["variant"] == "radio") & (y == "PASS"), 1.0, np.nan)
    X["leakage"] = X["leakage"].mask(rng.random(len(X)) < 0.7)
    model = fit_line((X, y), DEAR, limits={**LINE_LIMITS, "radio": (0, 2)})
    for variant in ("basic", "radio"):
        ordered, _ = work_up(model, GOOD_UNIT | {"variant": variant, "radio": 1})
        assert ("radio" in ordered, "leakage" in ordered) == (variant == "radio", True)


@pytest.mark.parametrize("shared", [{"fees": ["rig"]}, {"requires": ["mount"]}])
@pytest.mark.parametrize(("set_up", "runs"), [(20, True), (35, False)])
def test_a_set_up_is_paid_if_its_tests_are_worth_it_together(shared, set_up, runs):
    """Each of three tests saves 10 for a price of 1."""
    X = {name: (np.arange(1000) % 10 == at) * 9.0 for at, name in enumerate("abc")}
    table = labelled({**X, "mount": 0.0}, np.arange(1000) % 10 < 3)
    tests = {**{name: {"price": 1, **shared} for name in X}, "mount": set_up}
    prices = {"tests": tests, "fees": {"rig": set_up}}
    model = fit_line(table, prices=prices, limits=dict.fromkeys(X, (None, 1)))
    ordered, _ = work_up(model, dict.fromkeys([*X, "mount"], 0))
    assert set(ordered) - {"mount"} == ({"a", "b", "c"} if runs else set())


def test_a_unit_never_passes_without_a_reading_unless_that_test_does_not_always_apply():
    model = trained_line().amend(error_costs=DEAR)
    assert work_up(model, GOOD_UNIT | {"trim": None})[1].label == "PASS"
    assert work_up(model, GOOD_UNIT | {"ripple": None, "leakage": 50})[1].label == "FAIL"
    last = work_up(model, GOOD_UNIT | {"ripple": None})[1]
    assert (last.referred, "no reading" in last.reasons["summary"]) == (True, True)


@pytest.mark.parametrize(("supply", "label"), [(3.29, "PASS"), (3.31, None)])
def test_a_reinstated_test_comes_after_the_one_that_tells_whether_it_applies(supply, label):
    model = trained_line().amend(reinstated=["trim"])  # it applies where supply is above 3.3
    tests, last = work_up(model, GOOD_UNIT | {"supply": supply, "trim": None})
    assert (tests[:2], last.label) == (("supply", "trim"), label)


def test_a_reinstated_test_runs_for_every_unit():
    assert work_up(trained_line().amend(reinstated=["leakage"]), GOOD_UNIT)[0][0] == "leakage"


def test_a_limit_on_misses_adds_tests_and_never_scraps():
    cheap = {"FAIL": 20, "PASS": 0.01}
    X, y = line(3000, seed=1)
    loose, strict = fit_line((X, y), cheap), fit_line((X, y), cheap, max_miss={"FAIL": 0.05})
    X, y = line(2000, seed=2)
    for model, missed in ((loose, (X["contact"] > 1).sum()), (strict, 0)):
        labels = model.simulate(X, y).labels
        assert ((labels != y) & (y == "FAIL")).sum() == missed
        assert (labels[y == "PASS"] == "PASS").all()


def test_escapes_are_a_range_where_the_history_stopped_early():
    """The model runs ripple and contact. Of two units that fail leakage, one never got ripple."""
    units = [GOOD_UNIT] * 7 + [{"contact": 5.0}]
    units += [GOOD_UNIT | {"leakage": 50}, {"contact": 0, "leakage": 50}]
    X, y = pd.DataFrame(units), ["PASS"] * 7 + ["FAIL"] * 3
    figures = evaluate(trained_line(), X, y, prefit=True)
    own = figures["policies"][0]["line"]
    assert own["escapes"] == {"low": 1, "high": 2}
    assert own["escapes_ppm"] == {"low": 100_000, "high": 200_000}
    assert (own["seconds"]["high"], own["good_scrapped"]) == (2, 0)
    assert figures["today"]["line"]["seconds"]["high"] == (8 * 5 + 1 + 2) / 10


def test_labels_that_disagree_with_the_limits_are_pointed_out():
    X = pd.DataFrame([GOOD_UNIT] * 3 + [GOOD_UNIT | {"ripple": 41}])
    figures = evaluate(trained_line(), X, ["PASS", "PASS", "FAIL", "PASS"], prefit=True)
    unexplained, scrapped = figures["notes"]
    assert unexplained.startswith("1 of the 1 failed units break no limit")
    assert scrapped.startswith("1 units passed although they break the limits of 'ripple'")
    assert figures["policies"][0]["line"]["good_scrapped"] == 1


@pytest.mark.parametrize("bad", [0, 1])
def test_the_failing_label_is_the_one_whose_units_break_limits(bad):
    X, y = line()
    model = fit_line((X, np.where(y == "FAIL", bad, 1 - bad)), {bad: 100, 1 - bad: 20})
    assert model.decide({"ripple": 50}).label == bad


@pytest.mark.parametrize(
    "text",
    [
        "attribute,low,high\nripple,,40\ncontact,-1,1\nsupply,,\n",
        "Test name;LSL;USL;Note\nRIPPLE;-;40,0;x\ncontact;-1,0;1,0;\n",
        "attribute,min,max,unit\nripple,,0.04,V\ncontact,-1,1,\n",
    ],
)
def test_limits_come_from_a_table_in_any_usual_form(text, tmp_path):
    (tmp_path / "limits.csv").write_text(text)
    problem = {"attributes": {"ripple": {"unit": "mV"}}}
    model = fit_line(limits=tmp_path / "limits.csv", problem=problem)
    cases = [{"ripple": 40.5}, {"ripple": 39.5}, {"contact": -1.5}, {"supply": 99}]
    assert [each.label for each in model.decide_many(cases)] == ["FAIL", None, "FAIL", None]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("attribute,low,high\nriple,,40\n", "did you mean 'ripple'"),
        ("attribute,low,high\nripple,41,40\n", "row 2: .*low is above high"),
        ("attribute,low,high\nripple,,4O\n", "row 2: '4O' is not a number"),
        ("attribute,low,high\nripple,,40\nRipple,,50\n", "row 3: gives 'Ripple' a second set"),
        ("attribute,low,ceiling\nripple,0,40\n", "there is no column 'high'"),
    ],
)
def test_a_table_of_limits_that_could_be_misread_is_refused(text, cause, tmp_path):
    (tmp_path / "limits.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        fit_line(limits=tmp_path / "limits.csv")


def test_limits_on_a_category_come_from_the_problem_file():
    X, y = line()
    X["selftest"] = np.where(y == "FAIL", "bad", "ok")
    problem = {"attributes": {"selftest": {"limits": {"one_of": ["OK"]}}}}
    model = fit_line((X, y), limits=None, problem=problem)
    assert [model.decide({"selftest": word}).label for word in ("bad", "ok")] == ["FAIL", "PASS"]


def test_the_policy_is_refused_without_limits_or_with_three_labels():
    X, y = line()
    with pytest.raises(InputError, match="needs spec limits"):
        AcquisitionClassifier(None, LINE_COSTS, "limits", price_each=1).fit(X, y)
    with pytest.raises(InputError, match="two labels"):
        fit_line((X, np.where(X["contact"] > 1, "OPEN", y)), {**LINE_COSTS, "OPEN": 1})
