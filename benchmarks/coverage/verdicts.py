"""The verdict of `models compare`, asked for each month until one is given."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.coverage import twins
from benchmarks.live import live_cases
from benchmarks.runs import print_table, results_by_row
from probewise.learn import AcquisitionClassifier
from probewise.learn.comparison.verdict import UNDECIDED, compare
from probewise.learn.estimator import model_of

RUNS = 100
MONTHS, CASES_A_MONTH = 12, 300
PRICE = 20  # of the old model's reading


class Contest(NamedTuple):
    """The two models are twins, but for the price of their readings."""

    share: float  # fully tested
    saving: float  # the true fall in the total cost of a case


CONTESTS = {
    "Equal, all fully tested": Contest(1, 0),
    "Equal, 30% fully tested": Contest(0.3, 0),
    "10 cheaper, all fully tested": Contest(1, 10),
    "15 cheaper, 30% fully tested": Contest(0.3, 15),
}


@cache
def models(saving: float) -> list[AcquisitionClassifier]:
    X, y = twins.draw(100, np.random.default_rng(13))
    prices = [PRICE, PRICE - saving, *[PRICE] * (twins.READINGS - 2)]
    return [AcquisitionClassifier(prices, twins.COSTS, twin).fit(X, y) for twin in twins.TWINS[:2]]


def ask_monthly(name: str, seed: int) -> dict:
    contest, rng = CONTESTS[name], np.random.default_rng([seed, 14])
    old, new = models(contest.saving)
    cases = live_cases(old, *twins.draw(MONTHS * CASES_A_MONTH, rng), contest.share, rng)
    for month in range(1, MONTHS + 1):
        verdict = compare(model_of(old), model_of(new), cases[: month * CASES_A_MONTH]).verdict
        if verdict != UNDECIDED:
            return {"verdict": verdict, "month": month}
    return {"verdict": UNDECIDED, "month": np.inf}


def report(seeds: range, processes: int) -> None:
    rows = [
        [
            name,
            *((runs["verdict"] == verdict).sum() for verdict in ("better", "worse")),
            f"{runs['month'].median():g}".replace("inf", "None"),
        ]
        for name, runs in results_by_row(ask_monthly, CONTESTS, seeds, processes).items()
    ]
    header = ["The new model is", "Better", "Worse", "Median month of the verdict"]
    print_table(f"Monthly verdicts, in {len(seeds)} years", header, rows)
