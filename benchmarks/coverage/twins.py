"""Policies that are exactly as good as each other, and whose errors are independent.

Each reading is 0 for the well and `SHIFT` for the sick, plus noise of its own. Each policy orders
one reading. Among such twins only luck makes a winner, which is the hardest test of a confidence.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.panels import Cases
from probewise.learn import Policy, PolicyDecisions

READINGS, SHIFT, SICK_SHARE = 5, 2.5, 0.3
COSTS = {"sick": 600, "well": 200}


def draw(size: int, rng: np.random.Generator) -> Cases:
    is_sick = rng.random(size) < SICK_SHARE
    readings = rng.normal(size=(size, READINGS)) + SHIFT * is_sick[:, None]
    return pd.DataFrame(readings).add_prefix("x"), np.where(is_sick, "sick", "well")


@dataclass
class OneReading(Policy):
    """Orders one reading, and gives the cheapest label by the true probabilities."""

    reading: int = 0

    def fit(self, training):
        return {"reading": np.array(self.reading)}

    @staticmethod
    def bind(arrays, tariff):
        return _Decider(int(arrays["reading"]), tariff)


@dataclass
class _Decider:
    reading: int
    tariff: object

    def decide(self, cases, offer):
        evidence = np.nan_to_num(SHIFT * (cases.values[:, self.reading] - SHIFT / 2))
        sick = expit(logit(SICK_SHARE) + evidence)
        probabilities = np.column_stack([sick, 1 - sick])
        order = offer.open & (np.arange(READINGS) == self.reading)
        return PolicyDecisions(order, self.tariff.cheapest_label(probabilities), probabilities)


TWINS = [type("Twin", (OneReading,), {"name": f"only-x{at}"})(at) for at in range(READINGS)]
"""Each has a class of its own, since reports tell policies apart by their classes' names."""
