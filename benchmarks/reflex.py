"""Reflex jobs on NHANES: `auto` and a chart, beside always testing and an analyst's script.

A lab has some values in hand, and a dear test defines the label. Models learn from the survey's
years before 2011, and are scored on the later ones. docs/benchmarks.md has the figures.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.pruned_tree import PrunedTree
from probewise.deciding.arrays import Flags, Floats
from probewise.learn import AcquisitionClassifier, Chart

MISS, FALSE_ALARM = 300, 60
FIRST_SCORED_YEAR = 2011
SEEDS = range(5)
_BLOOD_COUNT = ["wbc", "rbc", "hgb", "hct", "mcv", "mch", "mchc", "rdw", "plt", "mpv"]


@dataclass(frozen=True)
class Job:
    test: str
    price: float
    condition: dict[str, float]  # as in `label_from`
    is_positive: Callable[[pd.Series], pd.Series]  # the same, for the scoring's own truth
    who: str  # a query
    in_hand: list[str]
    cheap_tests: dict[str, float] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return [*self.in_hand, *self.cheap_tests, self.test]


JOBS = [
    Job(
        "ferritin",
        13.63,
        {"below": 15},
        lambda ferritin: ferritin < 15,
        "sex == 'F' and age < 50",
        ["age", *_BLOOD_COUNT],
    ),
    Job(
        "hba1c",
        9.71,
        {"at_least": 6.5},
        lambda hba1c: hba1c >= 6.5,
        "age >= 20",
        ["age", "sex", "bmi", "waist"],
        {"glucose": 3.93, "triglycerides": 5.74},
    ),
]


class Scores(NamedTuple):
    """Means over the scored cases."""

    total: float
    spend: float
    measured: float
    missed: float  # of the positive cases
    false_alarms: float  # of the negative ones
    referred: float
    contradicted: float  # a count: cases that got the wrong label after their test was paid for


def scores(
    truth: Flags, called: Flags, measured: Flags, spend: Floats, referred: Flags | bool = False
) -> Scores:
    """Score the calls. A referred case is charged for its best guess."""
    missed, alarms = truth & ~called, ~truth & called
    return Scores(
        total=float(np.mean(spend + MISS * missed + FALSE_ALARM * alarms)),
        spend=float(np.mean(spend)),
        measured=float(measured.mean()),
        missed=float(missed[truth].mean()),
        false_alarms=float(alarms[~truth].mean()),
        referred=float(np.mean(referred)),
        contradicted=float(((missed | alarms) & measured).sum()),
    )


def boosted_trees(
    job: Job, past: pd.DataFrame, new: pd.DataFrame, first: list[str], seed: int
) -> Scores:
    """Run the tests in `first` on everyone, and then take the cheapest of three calls."""

    def features(cases: pd.DataFrame) -> pd.DataFrame:
        return cases.assign(sex=cases["sex"] == "F")[[*job.in_hand, *first]]

    trees = HistGradientBoostingClassifier(
        max_depth=3, learning_rate=0.05, early_stopping=True, random_state=seed
    ).fit(features(past), job.is_positive(past[job.test]))
    chance = trees.predict_proba(features(new))[:, 1]
    call = np.argmin([chance * MISS, (1 - chance) * FALSE_ALARM, [job.price] * len(new)], axis=0)
    truth, measured = job.is_positive(new[job.test]).to_numpy(), call == 2
    spend = sum(job.cheap_tests[name] for name in first) + job.price * measured
    return scores(truth, np.where(measured, truth, call == 1), measured, spend)


def script(job: Job, past: pd.DataFrame, new: pd.DataFrame, seed: int) -> Scores:
    """Do what an analyst would. The last past year tells whether a cheap test should come first."""
    is_last = past["year"] == past["year"].max()
    first = min(
        [[], *([name] for name in job.cheap_tests)],
        key=lambda tests: boosted_trees(job, past[~is_last], past[is_last], tests, seed).total,
    )
    return boosted_trees(job, past, new, first, seed)


def pruned_tree(job: Job, past: pd.DataFrame, new: pd.DataFrame, seed: int) -> float:
    """Return the total cost of a scikit-learn tree whose ends may also run the test."""
    columns = [*job.in_hand, *job.cheap_tests]
    prices = np.array([job.cheap_tests.get(name, 0) for name in columns])
    endings = np.array([[0, MISS], [FALSE_ALARM, 0], [job.price, job.price]])
    y, y_new = (job.is_positive(cases[job.test]).to_numpy(int) for cases in (past, new))
    tree = PrunedTree(prices, endings, Chart.max_ends, seed)
    return float(tree.costs(past[columns], y, new[columns], y_new).mean())


def ours(
    job: Job, past: pd.DataFrame, new: pd.DataFrame, seed: int, policy: str, confirm: bool = False
) -> Scores:
    model = AcquisitionClassifier(
        {**job.cheap_tests, job.test: job.price},
        {"positive": MISS, "negative": FALSE_ALARM},
        policy,
        known=job.in_hand,
        label_from={
            "attribute": job.test,
            "label": "positive",
            "otherwise": "negative",
            **job.condition,
        },
        confirm=["positive"] if confirm else None,
        random_state=seed,
    ).fit(past[job.columns])
    run = model.simulate(new[job.columns])
    measured = run.round_ordered[:, run.tests.index(job.test)] > 0
    called = model.classes_[run.best_guess] == "positive"
    truth = job.is_positive(new[job.test]).to_numpy()
    return scores(truth, called, measured, run.spend, run.referred)


def compare(job: Job, past: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    truth = job.is_positive(new[job.test]).to_numpy()
    runs = {
        "always test": [scores(truth, truth, np.ones_like(truth), np.full(len(new), job.price))],
        "the script": [script(job, past, new, seed) for seed in SEEDS],
        "auto": [ours(job, past, new, seed, "auto") for seed in SEEDS],
        "auto, confirm": [ours(job, past, new, seed, "auto", confirm=True) for seed in SEEDS],
        "chart": [ours(job, past, new, seed, "chart") for seed in SEEDS],
    }
    means = pd.DataFrame({name: pd.DataFrame(each).mean() for name, each in runs.items()}).T
    totals = [[run.total for run in each] for each in runs.values()]
    return means.assign(least=list(map(min, totals)), most=list(map(max, totals)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds real/nhanes.csv.gz")
    people = pd.read_csv(parser.parse_args().data / "real" / "nhanes.csv.gz")
    for job in JOBS:
        cases = people.query(job.who).dropna(subset=job.columns)
        is_past = cases["year"] < FIRST_SCORED_YEAR
        print(f"\n{job.test}: {is_past.sum():,} past cases, {(~is_past).sum():,} scored")
        print(compare(job, cases[is_past], cases[~is_past]).round(3).to_string())
        totals = [pruned_tree(job, cases[is_past], cases[~is_past], seed) for seed in SEEDS]
        print(f"A pruned scikit-learn tree costs {np.mean(totals):.3f} in total.")


if __name__ == "__main__":
    main()
