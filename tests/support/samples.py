"""Small made-up tables and models that many tests share."""

from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from probewise.learn import AcquisitionClassifier, Auto

ERROR_COSTS = {"sick": 600, "well": 200}
CLINIC_LIMITS = {"glucose": (None, 135), "iron": (8, None), "scan": (None, 2)}
PRICE_FILE = """attribute,cost,group,cost_in_group
age,1.00,,1.00
colour,2.00,,2.00
glucose,7.27,blood,5.17
iron,5.20,blood,3.10
scan,30.00,,30.00
"""
PRICES = {
    "tests": {
        "age": 1,
        "colour": 2,
        "glucose": {"price": "5.17", "fees": ["blood"]},
        "iron": {"price": "3.10", "fees": ["blood"]},
        "scan": 30,
    },
    "fees": {"blood": "2.10"},
}


@dataclass(unsafe_hash=True)
class Blend(Auto):
    """`auto` as it is on a large table. It can be hashed, so its models can be shared."""

    method: str = "blend"


def clinic(size=300, seed=0, blanks=0.0):
    """Four numbers and a category, each telling something about the label."""
    rng = np.random.default_rng(seed)
    sick = rng.random(size) < 0.4
    colours = np.array(["green", "jaune pâle", "red"])
    X = pd.DataFrame(
        {
            "age": (rng.normal(50, 10, size) + 6 * sick).round(),
            "colour": colours[
                (rng.normal(0.6, 0.8, size) + 0.7 * sick).round().clip(0, 2).astype(int)
            ],
            "glucose": (rng.normal(100, 15, size) + 20 * sick).round(1),
            "iron": (rng.normal(15, 3, size) - 3 * sick).round(2),
            "scan": (rng.normal(0, 1, size) + 2.5 * sick).round(4),
        }
    )
    return X.mask(rng.random(X.shape) < blanks), np.where(sick, "sick", "well")


@cache
def trained(policy="svm-linear"):
    return fit(policy)


@cache
def with_limit():
    """Misses at most 10% of the sick."""
    return fit(max_miss={"sick": 0.1})


def fit(policy="svm-linear", prices=PRICES, **terms):
    return estimator(policy, prices, **terms).fit(*clinic())


LINE_POLICIES = ("limits", "plan", "drop-by-cpk", "stop-on-first-fail")


def estimator(policy, prices=PRICES, **terms):
    if policy in LINE_POLICIES:
        problem = {"fail_label": "sick", "fully_tested_share": 0}
        terms = {"limits": CLINIC_LIMITS, "problem": problem, **terms}
    return AcquisitionClassifier(prices, ERROR_COSTS, policy, random_state=0, **terms)


def taking_blanks_for_failures(model):
    return copy(model).set_params(blank="unobtainable")


def records(X):
    """Rows as dicts, with None for a blank."""
    return X.astype(object).where(X.notna(), None).to_dict("records")


def work_up(model, row, **options):
    """Drive `decide` as a lab would: the tests ordered, and the last step."""
    values, ordered, rounds = {}, [], 0
    while (step := model.decide(values, rounds=rounds, **options)).order:
        ordered, rounds = [*ordered, *step.order], rounds + 1
        for test in step.order:
            values |= {name: row[name] for name in model._model.problem.tests[test].attributes}
    return tuple(ordered), step


LINE_COSTS = {"FAIL": 100, "PASS": 20}
LINE_LIMITS = {
    "contact": (-1, 1),
    "supply": (3.1, 3.5),
    "trim": (-5, 5),
    "ripple": (None, 40),
    "leakage": (-np.inf, 10),
}
GOOD_UNIT = {"contact": 0.0, "supply": 3.31, "trim": 0.5, "ripple": 20.0, "leakage": 1.0}


def line(size=1000, seed=0):
    """Units of a line that stops at the first failure. 2% fail contact, 10% ripple, and none the
    others. trim applies only where supply is above 3.3."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "contact": rng.normal(0, 0.1, size) + 5 * (rng.random(size) < 0.02),
            "supply": rng.normal(3.3, 0.02, size),
            "trim": rng.normal(0, 0.5, size),
            "ripple": rng.normal(20, 2, size) + 40 * (rng.random(size) < 0.1),
            "leakage": rng.normal(1, 0.1, size),
        }
    ).round(3)
    X.loc[X["supply"] <= 3.3, "trim"] = np.nan
    X.loc[X["contact"] > 1, "supply":] = np.nan
    X.loc[X["ripple"] > 40, "leakage"] = np.nan
    return X, np.where((X["contact"] > 1) | (X["ripple"] > 40), "FAIL", "PASS")


def fit_line(table=None, costs=LINE_COSTS, **terms):
    """At a price of 1 each, it runs ripple and then contact, and skips the others."""
    terms = {"limits": LINE_LIMITS, "price_each": 1, "random_state": 0, **terms}
    terms["problem"] = {"fully_tested_share": 0, **terms.get("problem", {})}  # no unit by chance
    return AcquisitionClassifier(error_costs=costs, policy="limits", **terms).fit(
        *(table or line())
    )


@cache
def trained_line():
    return fit_line()
