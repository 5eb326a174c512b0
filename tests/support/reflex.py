"""The ferritin job of the lab's guide."""

import tomllib
from functools import cache
from pathlib import Path

import numpy as np

from docs.examples.make_ferritin import women
from probewise.learn import AcquisitionClassifier

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
NORMAL = {"age": 62, "sex": "F", "hgb": 14.4, "mcv": 94, "rdw": 12.1}
IN_DOUBT = {"age": 31, "sex": "F", "hgb": 12.6, "mcv": 85, "rdw": 14}
ANAEMIC = {"age": 31, "sex": "F", "hgb": 10.4, "mcv": 73, "rdw": 17}


def table(size=600, seed=1):
    return women(size, seed).assign(sex="F", ferritin=lambda drawn: drawn["ferritin"].clip(0, 600))


def estimator(policy="auto", **terms):
    stated = tomllib.loads((EXAMPLES / "ferritin.toml").read_text())
    problem = stated | {"confirm": [], "fully_tested_share": 0, "table": {}} | terms
    return AcquisitionClassifier(policy=policy, problem=problem, random_state=0)


@cache
def trained(policy="auto"):
    return estimator(policy, subgroups={"age": [50]}).fit(table())


@cache
def with_more_tests():
    """A model with a cheap test that tells much of the ferritin, and one that tells nothing."""
    past, random = table(), np.random.default_rng(0)
    past["zpp"] = (80 - 10 * np.log1p(past["ferritin"]) + random.normal(0, 4, len(past))).round(1)
    past["crp"] = random.normal(5, 1, len(past)).round(1)
    tests = {"ferritin": {"price": 13.63}, "zpp": {"price": 1}, "crp": {"price": 2}}
    return estimator(tests=tests).fit(past)
