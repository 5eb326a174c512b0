"""Selectively tested histories: what a model trained on one costs, and what `evaluate` claims."""

import warnings
from copy import copy
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks import histories
from benchmarks.panels import PRICES, line, shared_factor
from benchmarks.runs import print_table, resumable
from benchmarks.tables import ERROR_COSTS, Table, load, load_large, parser_with_data
from probewise.learn import AcquisitionClassifier, Auto
from probewise.learn.estimator import model_of
from probewise.learn.evaluation.figures import policy_figures
from probewise.learn.evaluation.splits import validation_splits
from probewise.learn.evaluation.validation import trials_of
from probewise.progress import unreported
from probewise.training.cases import About
from probewise.training.replay.practice import PastPractice

SEEDS = 3
MAIN = ("spam", "thyroid", "ada", "satimage")
FURTHER = ("splice", "digits")
POSITIVE = {
    "ada": ("pos",),
    "satimage": ("k4", "k5"),
    "splice": ("EI", "IE"),
    "digits": ("k3", "k8", "k9"),
}
KINDS = ("reflex", "crude reflex", "sparse", "own")
FIRST_MODELS_ROWS = 300


def table_named(folder: Path, name: str) -> Table:
    return load_large(folder, name, POSITIVE[name]) if name in POSITIVE else load(folder, name)


class Run:
    """One table's halves and prices. The first half becomes a history; the second stays whole."""

    def __init__(self, folder: Path, name: str, seed: int) -> None:
        warnings.simplefilter("ignore", UserWarning)  # about the tables' far-out values
        table, self.seed = table_named(folder, name), seed
        self.X, self.X_new, self.y, self.y_new = table.halves(seed)
        self.prices = table.random_prices(seed, 0.1)
        # Among few tested rows, a repeated high value would be refused as a code.
        ranges = {column: {"range": [0, 100]} for column in table.X if "_freq_" in column}
        if name == "ada":
            ranges = {column: {"range": [0, 1]} for column in table.X}
        self._problem = {"attributes": ranges} if ranges else None

    def estimator(self, **options: str) -> AcquisitionClassifier:
        return AcquisitionClassifier(
            self.prices, ERROR_COSTS, problem=self._problem, random_state=self.seed, **options
        )

    def history(self, kind: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The first half with its blanks, and which of its rows were fully tested at random."""
        if kind == "own":
            first = self.estimator().fit(self.X[:FIRST_MODELS_ROWS], self.y[:FIRST_MODELS_ROWS])
            measured, sampled = histories.own(self.X, self.y, self.seed, first)
        else:
            blank = getattr(histories, kind.replace(" ", "_"))
            measured, sampled = blank(self.X, self.y, self.seed)
        return self.X.where(measured), sampled

    def live_cost(self, model: AcquisitionClassifier) -> float:
        return model.simulate(self.X_new, self.y_new).mean_total_cost


def unblanked(folder: Path, name: str, seed: int) -> float:
    run = Run(folder, name, seed)
    return run.live_cost(run.estimator().fit(run.X, run.y))


def on_history(folder: Path, name: str, kind: str, seed: int) -> dict:
    """The live cost after training on the history.

    Then the model is scored on a history of cases drawn anew from the second half.
    So its true cost there is known exactly: it is its cost on all of that half.
    """
    run = Run(folder, name, seed)
    X, _ = run.history(kind)
    model = run.estimator().fit(X, run.y)
    cost = run.live_cost(model)
    if name not in MAIN:
        return {"cost": cost}
    drawn = np.random.default_rng([seed, 4]).integers(len(run.y_new), size=len(run.y_new))
    run.X, run.y = run.X_new.iloc[drawn].reset_index(drop=True), run.y_new[drawn]
    X, sampled = run.history(kind)
    return {
        "cost": cost,
        "truth": cost,
        "replayed": copy(model).set_params(blank="unobtainable").simulate(X, run.y).mean_total_cost,
        "marked": claim(model, X, run.y, sampled, prefit=True),
        "unmarked": claim(model, X, run.y, None, prefit=True),
    }


def workarounds(folder: Path, name: str, seed: int) -> list[float]:
    """The live costs after a reflex history's blanks are taken as failures, or left out."""
    run = Run(folder, name, seed)
    X, _ = run.history("reflex")
    whole = X.notna().all(axis=1).to_numpy()
    return [
        run.live_cost(run.estimator(blank="unobtainable").fit(X, run.y)),
        run.live_cost(run.estimator().fit(X[whole], run.y[whole])),
    ]


def claim(
    model: AcquisitionClassifier, X: pd.DataFrame, y: np.ndarray, sampled: Any, *, prefit: bool
) -> dict:
    """The total cost that `evaluate` gives, without the time that its curve and paths take."""
    trials = trials_of(model, X, y, About(sampled), prefit=prefit)
    if prefit:
        by_fold = trials.replay([model_of(model)], np.arange(len(y)), unreported)
    else:
        splits = validation_splits(trials.table, 5, trials.seed, None, None)
        by_fold = [trials.train_and_replay([Auto()], split, unreported)[0] for split in splits]
    evidence = trials.weighted(by_fold)
    return policy_figures("auto", evidence, PastPractice(evidence.table))["total_cost"]


def cross_validation(kind: str, seed: int) -> dict:
    """What plain `evaluate` says of 2,000 generated cases, and what the model of them costs."""
    warnings.simplefilter("ignore", UserWarning)
    rng, source = (
        np.random.default_rng([seed, 5]),
        line if kind == "stop on fail" else shared_factor,
    )
    X, y = source(2000, rng)
    sampled = None
    if source is line:
        X = X.mask((X > 0).cumsum(axis=1).shift(axis=1, fill_value=0) > 0)
    else:
        measured, sampled = histories.reflex(X, y, seed)
        X = X.where(measured)
    estimator = AcquisitionClassifier(PRICES, ERROR_COSTS, random_state=seed)
    marks = sampled if kind == "reflex, marked" else None
    return {
        "truth": estimator.fit(X, y).simulate(*source(10_000, rng)).mean_total_cost,
        "replayed": copy(estimator).set_params(blank="unobtainable").simulate(X, y).mean_total_cost,
        "claimed": claim(estimator, X, y, marks, prefit=False),
    }


def claim_row(results: list[dict], key: str) -> list:
    """How often the interval holds the truth; the mean, and the interval's width, over it."""
    truth = np.array([result["truth"] for result in results])
    mean, low, high = (np.array([r[key][end] for r in results]) for end in ("mean", "low", "high"))
    covered = int(((low <= truth) & (truth <= high)).sum())
    replayed = np.mean([result["replayed"] for result in results] / truth)
    ratios = np.mean(mean / truth), np.median((high - low) / truth), replayed
    return [f"{covered} of {len(results)}", *map(float, ratios)]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    given = parser.parse_args()
    seeds, names = range(given.first_seed, given.first_seed + SEEDS), (*MAIN, *FURTHER)

    jobs = list(product([given.data], names, seeds))
    best = np.reshape(resumable(unblanked, jobs, given.jobs), (len(names), SEEDS)).mean(axis=1)
    others = np.reshape(resumable(workarounds, jobs, given.jobs), (len(names), SEEDS, -1))
    jobs = list(product([given.data], names, KINDS, seeds))
    done = resumable(on_history, jobs, given.jobs)
    costs = np.reshape([each["cost"] for each in done], (len(names), len(KINDS), SEEDS))
    ratios = np.hstack([costs.mean(axis=2), others.mean(axis=1)]).T / best
    ways = (*KINDS, "reflex, blanks as failures", "reflex, whole rows only")
    rows = [["Cost, trained unblanked", *best.tolist(), ""]]
    rows += [[way, *own.tolist(), float(gmean(own))] for way, own in zip(ways, ratios, strict=True)]
    header = ["History", *names, "All"]
    print_table("Live cost, over that of training on the same rows unblanked", header, rows)

    header = ["Covered", "Claim over truth", "Width over truth", "Plain replay over truth"]
    rows = []
    for kind in KINDS:
        results = [
            r for job, r in zip(jobs, done, strict=True) if job[1] in MAIN and job[2] == kind
        ]
        rows += [[kind, key, *claim_row(results, key)] for key in ("marked", "unmarked")]
    print_table("A saved model on a history", ["History", "Sample", *header], rows)
    rows = []
    for kind in ("reflex, marked", "reflex, unmarked", "stop on fail"):
        jobs = [(kind, 100 * given.first_seed + seed) for seed in range(10)]
        rows.append([kind, *claim_row(resumable(cross_validation, jobs, given.jobs), "claimed")])
    print_table("Cross-validation on generated histories", ["History", *header], rows)


if __name__ == "__main__":
    main()
