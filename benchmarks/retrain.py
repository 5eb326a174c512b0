"""A simulated year with drift: where the loop of retraining and comparing ends."""

import argparse
import warnings
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

from benchmarks import panels
from benchmarks.live import live_cases
from benchmarks.runs import print_table, resumable
from benchmarks.tables import ERROR_COSTS
from probewise.learn import AcquisitionClassifier
from probewise.learn.comparison.verdict import compare
from probewise.learn.estimator import model_of
from probewise.learn.files.past_cases import PastCases
from probewise.learn.live_case import LiveCase
from probewise.learn.retraining import retraining_table

YEARS = 5
HISTORY, CASES_A_MONTH, SHARE = 1000, 1000, 0.1
RETRAINED_AFTER = (3, 6, 9)  # months
CLEARLY_WORSE = 1.05
CASES_FOR_COSTS = 10_000
LATER_SHIFTS = np.array([1.2, 1, 0.6, 1.6, 0.8, 2.2])  # the best test fades, and the worst improves
DRIFTS: dict[str, Callable[[int], dict]] = {
    "none": lambda month: {},
    "gradual": lambda month: {
        "shifts": panels.SHIFTS + (LATER_SHIFTS - panels.SHIFTS) * month / 12
    },
    "sudden": lambda month: {"shifts": LATER_SHIFTS if month >= 3 else panels.SHIFTS},
    "prevalence": lambda month: {"share": 0.05 + 0.3 * month / 12},
}


class Year:
    """A first model, trained on the history of month 0, and the cases that follow."""

    def __init__(self, drift: str, seed: int) -> None:
        self.drift, self.seed = DRIFTS[drift], seed
        self.rng = np.random.default_rng([seed, list(DRIFTS).index(drift), 7])
        self.complete = [self.draw(HISTORY, 0)]  # by month, with every value
        self.live: list[LiveCase] = []
        self.first = self.active = self.estimator().fit(*self.complete[0])
        self.version = 1

    def draw(self, size: int, month: int) -> panels.Cases:
        return panels.shared_factor(size, self.rng, **self.drift(month))

    def estimator(self, **options: str) -> AcquisitionClassifier:
        return AcquisitionClassifier(panels.PRICES, ERROR_COSTS, random_state=self.seed, **options)

    def work(self, month: int) -> None:
        X, y = self.draw(CASES_A_MONTH, month)
        self.complete.append((X, y))
        self.live += live_cases(self.active, X, y.astype(str), SHARE, self.rng, self.version)

    def table(self) -> PastCases:
        X, y = self.complete[0]
        history = PastCases(X, pd.Series(y.astype(str)), {}, [])
        return retraining_table(model_of(self.active).problem, self.live, history, self.seed)

    def retrained(self) -> AcquisitionClassifier:
        past = self.table()
        return self.estimator().fit(past.X, past.y.astype(int), **past.about)

    def careless(self) -> list[AcquisitionClassifier]:
        """Models that should seldom be promoted: blanks as failures, and a handful of rows."""
        past = self.table()
        X, y = self.complete[-1]
        return [
            self.estimator(blank="unobtainable").fit(past.X[-2000:], past.y[-2000:].astype(int)),
            self.estimator().fit(X[:100], y[:100]),
        ]

    def trained_on_complete(self, months: slice) -> AcquisitionClassifier:
        X, y = zip(*self.complete[months], strict=True)
        return self.estimator().fit(pd.concat(X, ignore_index=True), np.concatenate(y))


def simulate_year(drift: str, seed: int) -> dict:
    """Retrain after each quarter, and run `models activate --if-better` after each month."""
    warnings.simplefilter("ignore", UserWarning)
    year, verdicts = Year(drift, seed), []
    candidates: list[AcquisitionClassifier] = []  # the loop's own comes first
    seen = 0  # of the live cases, by the candidates
    for month in range(1, 13):
        year.work(month)
        now = year.draw(CASES_FOR_COSTS, month)
        active, has_own = year.active, bool(candidates) and candidates[0] is not year.active
        active_cost = active.simulate(*now).mean_total_cost
        for candidate in candidates[not has_own :]:
            verdict = compare(model_of(active), model_of(candidate), year.live[seen:]).verdict
            verdicts.append((verdict, candidate.simulate(*now).mean_total_cost / active_cost))
            if verdict == "better" and candidate is candidates[0]:
                year.active, year.version = candidate, year.version + 1
        if month in RETRAINED_AFTER:
            candidates, seen = [year.retrained(), *year.careless()], len(year.live)
    models = {
        "complete": year.trained_on_complete(slice(None)),
        "loop": year.active,
        "last candidate": candidates[0],
        "first": year.first,
        "last quarter": year.trained_on_complete(slice(-3, None)),
    }
    costs = {name: model.simulate(*now).mean_total_cost for name, model in models.items()}
    return {"costs": costs, "verdicts": verdicts, "promotions": year.version - 1}


def summary(name: str, years: list[dict]) -> list[object]:
    costs = pd.DataFrame([year["costs"] for year in years])
    ratios = costs.drop(columns="complete").div(costs["complete"], axis=0)
    loop = ratios.pop("loop")
    promotions = sum(year["promotions"] for year in years)
    return [name, f"{loop.mean():.2f} ({loop.max():.2f})", *ratios.mean().tolist(), promotions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--years", type=int, default=YEARS, help="for each kind of drift")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; one per core by default")
    given = parser.parse_args()
    jobs = list(product(DRIFTS, range(given.first_seed, given.first_seed + given.years)))
    done = resumable(simulate_year, jobs, given.jobs)
    rows = [
        summary(drift, [year for job, year in zip(jobs, done, strict=True) if job[0] == drift])
        for drift in DRIFTS
    ]
    header = ["Drift", "The loop (worst)", "Its last candidate", "Never retrained"]
    header += ["Complete, last quarter", "Promotions"]
    title = "Cost in the last month, over that of a model trained on the complete year"
    print_table(title, header, [*rows, summary("All", done)])

    verdicts = pd.DataFrame(
        [v for year in done for v in year["verdicts"]], columns=["said", "ratio"]
    )
    edges = [0, 1 / CLEARLY_WORSE, CLEARLY_WORSE, np.inf]
    truth = pd.cut(verdicts["ratio"], edges, labels=["clearly better", "close", "clearly worse"])
    counts = pd.crosstab(truth, verdicts["said"])
    print_table("Verdicts", ["The candidate is", *counts.columns], counts.itertuples())


if __name__ == "__main__":
    main()
