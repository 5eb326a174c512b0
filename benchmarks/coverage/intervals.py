"""The interval of a difference in total cost, in a comparison and in shadow, as cases come.

The old model orders the first reading. The new one orders a second where the first is in doubt.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.coverage import twins
from benchmarks.live import live_cases
from benchmarks.runs import print_table, results_by_row
from probewise.learn import AcquisitionClassifier, Policy, PolicyDecisions
from probewise.learn.comparison.verdict import compare
from probewise.learn.estimator import model_of
from probewise.learn.shadow.report import shadow_report
from probewise.learn.shadow.shapes import Shadow, WatchedCase

RUNS = 100
LOOKS = (100, 200, 400, 800, 1200, 1600, 2400)
PRICE, CASES_FOR_THE_TRUTH = 10, 400_000
_MIDDLE = twins.SHIFT / 2


@dataclass
class SecondIfInDoubt(Policy):
    name = "second-if-in-doubt"
    doubt: float = 0  # how near to the middle the first reading must be
    is_faulty: bool = False  # it then calls every case well

    def fit(self, training):
        return {"doubt": np.array(self.doubt), "is_faulty": np.array(self.is_faulty)}

    @staticmethod
    def bind(arrays, tariff):
        return _Decider(float(arrays["doubt"]), bool(arrays["is_faulty"]))


class _Decider(NamedTuple):
    doubt: float
    is_faulty: bool

    def decide(self, cases, offer):
        first, second = (cases.values[:, at] - _MIDDLE for at in (0, 1))
        is_in_doubt, order = np.abs(first) < self.doubt, np.zeros_like(offer.open)
        order[:, 0], order[:, 1] = offer.open[:, 0], offer.open[:, 1] & is_in_doubt
        is_sick = (first + np.nan_to_num(second) > 0) & ~(is_in_doubt & self.is_faulty)
        probabilities = np.column_stack([is_sick, ~is_sick]).astype(float)
        return PolicyDecisions(order, (~is_sick).astype(np.intp), probabilities)


class Contest(NamedTuple):
    doubt: float
    is_faulty: bool = False
    told: float = 1  # the share of cases that have an outcome
    in_shadow: bool = False  # every case then has both readings, and the old model's label


CONTESTS = {
    "6% lack a test": Contest(0.15),
    "6% lack a test, and it misses the sick among them": Contest(0.15, is_faulty=True),
    "30% lack a test": Contest(0.7),
    "6% lack a test, and 30% have an outcome": Contest(0.15, told=0.3),
    "In shadow": Contest(0.7, in_shadow=True),
    "In shadow, and 30% have an outcome": Contest(0.7, told=0.3, in_shadow=True),
}


@cache
def model_and_costs(doubt: float, is_faulty: bool) -> tuple[AcquisitionClassifier, float, float]:
    """Return a model, with its true spend and error cost."""
    rng, policy = np.random.default_rng(13), SecondIfInDoubt(doubt, is_faulty)
    model = AcquisitionClassifier([PRICE] * twins.READINGS, twins.COSTS, policy)
    run = model.fit(*twins.draw(2000, rng)).simulate(*twins.draw(CASES_FOR_THE_TRUTH, rng))
    return model, run.mean_spend, run.mean_total_cost - run.mean_spend


def look_often(name: str, seed: int) -> dict:
    contest, rng = CONTESTS[name], np.random.default_rng([seed, 35])
    (old, *before), (new, *after) = model_and_costs(0, False), model_and_costs(*contest[:2])
    cases = live_cases(old, *twins.draw(LOOKS[-1], rng), 1 if contest.in_shadow else 0.1, rng)
    for case in cases:
        case.outcome = case.outcome if rng.random() < contest.told else ""
    truth = sum(after) - (before[1] + twins.READINGS * PRICE if contest.in_shadow else sum(before))
    watched = [WatchedCase(c.case_id, None, "", c.values, c.answer, c.outcome) for c in cases]

    def interval(size: int) -> dict | None:
        if contest.in_shadow:
            shadow = Shadow(model_version=1, source="shadow")
            return shadow_report(model_of(new), "", watched[:size], shadow)["shadow"][
                "total_cost_change"
            ]
        found = compare(model_of(old), model_of(new), cases[:size]).total_cost
        return found and dict(found.difference)

    found = {size: ends for size in LOOKS if (ends := interval(size)) and ends["low"] is not None}
    held = all(ends["low"] <= truth <= ends["high"] for ends in found.values())
    width = found[800]["high"] - found[800]["low"] if 800 in found else np.inf
    return {"truth": truth, "held": held, "width": width}


def report(seeds: range, processes: int) -> None:
    rows = [
        [name, f"{runs['truth'][0]:+.1f}", runs["held"].sum(), f"{runs['width'].median():.1f}"]
        for name, runs in results_by_row(look_often, CONTESTS, seeds, processes).items()
    ]
    header = ["Cases", "True difference", "Held at every look", "Median width at 800 cases"]
    print_table(f"The interval of the difference in total cost, in {len(seeds)} runs", header, rows)
