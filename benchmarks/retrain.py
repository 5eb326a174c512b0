"""A simulated year with drift: where the loop of retraining and comparing ends."""

import warnings
from collections.abc import Callable
from itertools import chain, product

import numpy as np
import pandas as pd

from benchmarks import panels
from benchmarks.live import live_cases
from benchmarks.runs import parser_with_jobs, print_table, resumable
from benchmarks.tables import ERROR_COSTS
from probewise.learn import AcquisitionClassifier
from probewise.learn.comparison.verdict import UNDECIDED, compare
from probewise.learn.estimator import model_of
from probewise.tables.past_cases import PastCases
from probewise.training.retraining.history import History
from probewise.training.retraining.live_case import LiveCase
from probewise.training.retraining.staleness import Staleness
from probewise.training.retraining.table import retraining_table, without_first

YEARS = 3
HISTORY, CASES_A_MONTH, SHARE = 1000, 1000, 0.1
MONTHS_TO_TELL = 3  # after which a candidate without a verdict gives way to a new one
CLEARLY_WORSE = 1.05
CASES_FOR_COSTS = 10_000
CONTESTS = 40  # each has two directions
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

    def estimator(self) -> AcquisitionClassifier:
        return AcquisitionClassifier(panels.PRICES, ERROR_COSTS, random_state=self.seed)

    def work(self, month: int) -> None:
        X, y = self.draw(CASES_A_MONTH, month)
        self.complete.append((X, y))
        self.live += live_cases(self.active, X, y.astype(str), SHARE, self.rng, self.version)

    def retrained(self) -> AcquisitionClassifier:
        """As `probewise retrain --history` does."""
        (X, y), problem = self.complete[0], model_of(self.active).problem
        history = PastCases(X, pd.Series(y.astype(str)), {}, [])
        past = retraining_table(problem, self.live, History.of(problem, history, self.seed))
        check = Staleness(problem, past, self.seed)
        past = without_first(check.best([check.loss(*each) for each in check.trials]).rows, past)
        return self.estimator().fit(past.X, past.y.astype(int), **past.about)

    def trained_on_complete(self, months: slice) -> AcquisitionClassifier:
        X, y = zip(*self.complete[months], strict=True)
        return self.estimator().fit(pd.concat(X, ignore_index=True), np.concatenate(y))


def simulate_year(drift: str, seed: int) -> dict:
    """After each month, `models activate --if-better`; then `retrain`, unless a candidate waits."""
    warnings.simplefilter("ignore", UserWarning)
    year, promotions = Year(drift, seed), []
    candidate, trained_after = None, 0
    for month in range(1, 13):
        year.work(month)
        now, verdict = year.draw(CASES_FOR_COSTS, month), None
        if candidate is not None:
            later = year.live[trained_after * CASES_A_MONTH :]
            verdict = compare(model_of(year.active), model_of(candidate), later).verdict
            if verdict == "better":
                promotions.append(true_cost(candidate, now) / true_cost(year.active, now))
                year.active, year.version = candidate, year.version + 1
        waits = verdict == UNDECIDED and month - trained_after < MONTHS_TO_TELL
        if month < 12 and not waits:
            candidate, trained_after = year.retrained(), month
    models = {
        "complete": year.trained_on_complete(slice(None)),
        "loop": year.active,
        "first": year.first,
        "last quarter": year.trained_on_complete(slice(-3, None)),
    }
    costs = {name: true_cost(model, now) for name, model in models.items()}
    return {"costs": costs, "promotions": promotions}


def true_cost(model: AcquisitionClassifier, cases: panels.Cases) -> float:
    return model.simulate(*cases).mean_total_cost


def contest(seed: int) -> list[tuple[str | None, float]]:
    """Two models of small tables, each in turn the active one: the verdicts and the true ratios.

    The verdict is asked for as the cases grow, and the first that is given stands.
    """
    warnings.simplefilter("ignore", UserWarning)
    rng, found = np.random.default_rng([seed, 8]), []
    models = [
        AcquisitionClassifier(panels.PRICES, ERROR_COSTS, random_state=seed).fit(
            *panels.shared_factor(size, rng)
        )
        for size in (40, 300)
    ]
    new_cases = panels.shared_factor(CASES_FOR_COSTS, rng)
    costs = [true_cost(model, new_cases) for model in models]
    for old, new in ((0, 1), (1, 0)):
        X, y = panels.shared_factor(3 * CASES_A_MONTH, rng)
        live = live_cases(models[old], X, y.astype(str), SHARE, rng)
        verdicts = (
            compare(model_of(models[old]), model_of(models[new]), live[:size]).verdict
            for size in (300, 1000, 2000, 3000)
        )
        verdict = next((each for each in verdicts if each != UNDECIDED), UNDECIDED)
        found.append((verdict, costs[new] / costs[old]))
    return found


def summary(name: str, years: list[dict]) -> list[object]:
    costs = pd.DataFrame([year["costs"] for year in years])
    ratios = costs.drop(columns="complete").div(costs["complete"], axis=0)
    loop = ratios.pop("loop")
    promotions = [ratio for year in years for ratio in year["promotions"]]
    worse = f"{sum(ratio > CLEARLY_WORSE for ratio in promotions)} of {len(promotions)}"
    return [name, f"{loop.mean():.2f} ({loop.max():.2f})", *ratios.mean().tolist(), worse]


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--years", type=int, default=YEARS, help="for each kind of drift")
    given = parser.parse_args()
    jobs = list(product(DRIFTS, range(given.first_seed, given.first_seed + given.years)))
    done = resumable(simulate_year, jobs, given.jobs)
    rows = [
        summary(drift, [year for job, year in zip(jobs, done, strict=True) if job[0] == drift])
        for drift in DRIFTS
    ]
    header = ["Drift", "The loop (worst)", "Never retrained", "Complete, last quarter"]
    header += ["Clearly worse promotions"]
    title = "Cost in the last month, over that of a model trained on the complete year"
    print_table(title, header, [*rows, summary("All", done)])

    seeds = [(seed,) for seed in range(given.first_seed, given.first_seed + CONTESTS)]
    found = chain.from_iterable(resumable(contest, seeds, given.jobs))
    verdicts = pd.DataFrame(list(found), columns=["said", "ratio"])
    edges = [0, 1 / CLEARLY_WORSE, CLEARLY_WORSE, np.inf]
    truth = pd.cut(verdicts["ratio"], edges, labels=["clearly better", "close", "clearly worse"])
    counts = pd.crosstab(truth, verdicts["said"])
    print_table("Verdicts", ["The candidate is", *counts.columns], counts.itertuples())


if __name__ == "__main__":
    main()
