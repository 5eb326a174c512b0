"""An evaluation's subgroups, its search for one that fares worse, and its missed cases."""

import numpy as np
import pandas as pd
import pytest

from probewise.learn import AcquisitionClassifier, evaluate
from probewise.policies.model_file import read_model
from tests.support import reflex


@pytest.fixture(scope="module")
def scored():
    new = reflex.table(6000, seed=3)
    figures = evaluate(reflex.trained(), new, prefit=True)
    run = reflex.trained().simulate(new)
    return figures, new.assign(given=run.labels, spend=run.spend, low=new["ferritin"] < 15)


def test_each_subgroup_has_its_own_spend_misses_and_false_alarms(scored):
    figures, cases = scored
    parts = {"under 50": cases[cases["age"] < 50], "50 and over": cases[cases["age"] >= 50]}
    assert [each["subgroup"] for each in figures["subgroups"]] == list(parts)
    for found, part in zip(figures["subgroups"], parts.values(), strict=True):
        errors, is_replete = found["labels"]["deficient"], part["given"] == "replete"
        assert found["spend"]["mean"] == pytest.approx(part["spend"].mean(), abs=1e-5)
        assert (errors["cases"], errors["missed"]) == (
            part["low"].sum(),
            (part["low"] & is_replete).sum(),
        )
        alarms = (~is_replete[~part["low"]]).mean()
        assert errors["false_alarms"]["mean"] == pytest.approx(alarms, abs=1e-5)


def test_predictive_values_are_shares_of_the_labels_given(scored):
    figures, cases = scored
    accuracy = figures["policies"][0]["accuracy_by_label"]["deficient"]
    right = cases["low"][cases["given"] == "deficient"], ~cases["low"][cases["given"] == "replete"]
    found = [accuracy[f"{side}_predictive_value"]["mean"] for side in ("positive", "negative")]
    assert found == pytest.approx([each.mean() for each in right], abs=1e-5)


def test_missed_cases_are_listed_with_what_was_skipped_but_not_kept_in_a_model(scored, tmp_path):
    figures, cases = scored
    missed = cases[cases["low"] & (cases["given"] == "replete")]
    listed = figures["missed_cases"][: len(missed)]
    assert [each["row"] for each in listed] == list(map(str, missed.index))
    assert listed[0]["values"] == missed.iloc[0][list(reflex.NORMAL)].to_dict()
    assert listed[0]["skipped"] == {"ferritin": {"ferritin": missed["ferritin"].iloc[0]}}
    reflex.trained().save(tmp_path / "model", evaluation=figures)
    assert "missed_cases" not in read_model(tmp_path / "model").evaluation


def searched(seed, weakness):
    """The subgroups found where the assay's signal is less by `weakness` from the age of 60."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(20, 80, (1500, 4)).round(), columns=["age", "a", "b", "c"])
    is_sick = rng.random(len(X)) < 0.4
    X["assay"] = rng.normal(is_sick * (3 - weakness * (X["age"] >= 60)))
    model = AcquisitionClassifier({"assay": 1}, 100, "all", known=list(X)[:-1], random_state=0)
    y = np.where(is_sick, "sick", "well")
    return evaluate(model.fit(X[:500], y[:500]), X[500:], y[500:], prefit=True)["worse_subgroups"]


def test_the_search_finds_a_subgroup_that_fares_worse_and_seldom_one_that_does_not():
    (found,) = (each for each in searched(0, weakness=2) if each["label"] == "sick")
    assert found["attribute"] == "age"
    assert 55 <= float(found["subgroup"].removesuffix(" and over")) <= 69
    assert sum(bool(searched(seed, weakness=0)) for seed in range(20)) <= 3
