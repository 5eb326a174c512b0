"""Reflex jobs on NHANES: `auto` and a chart, beside always testing and an analyst's script.

A lab has some values in hand, and a dear test defines the label. Models learn from the survey's
years before 2011, and are scored on the later ones. docs/benchmarks.md has the figures.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.pruned_tree import PrunedTree
from benchmarks.runs import parser_with_jobs, print_table, resumable
from probewise.deciding.arrays import Flags, Floats
from probewise.learn import AcquisitionClassifier, Chart

MISS, FALSE_ALARM = 300, 60
FIRST_SCORED_YEAR = 2011
SEEDS = 3
_BODY = ["age", "sex", "bmi", "waist"]
_BLOOD_COUNT = ["wbc", "rbc", "hgb", "hct", "mcv", "mch", "mchc", "rdw", "plt", "mpv"]


@dataclass(frozen=True)
class Job:
    name: str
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
        "Ferritin",
        "ferritin",
        13.63,
        {"below": 15},
        lambda ferritin: ferritin < 15,
        "sex == 'F' and age < 50",
        ["age", *_BLOOD_COUNT],
    ),
    Job(
        "HbA1c",
        "hba1c",
        9.71,
        {"at_least": 6.5},
        lambda hba1c: hba1c >= 6.5,
        "age >= 20",
        _BODY,
        {"glucose": 3.93, "triglycerides": 5.74},
    ),
    Job(
        "Early diabetes",
        "hba1c",
        9.71,
        {"at_least": 6},
        lambda hba1c: hba1c >= 6,
        "age < 40",
        [*_BODY, *_BLOOD_COUNT],
        {"glucose": 3.93},
    ),
    Job(
        "Glucose",
        "glucose",
        3.93,
        {"at_least": 126},
        lambda glucose: glucose >= 126,
        "age >= 20",
        [*_BODY, "hba1c"],
    ),
    Job(
        "Triglycerides",
        "triglycerides",
        5.74,
        {"at_least": 500},
        lambda triglycerides: triglycerides >= 500,
        "age >= 20",
        [*_BODY, *_BLOOD_COUNT, "glucose"],
    ),
    Job(
        "Anaemia",
        "hgb",
        6.47,
        {"below": 11},
        lambda hgb: hgb < 11,
        "age >= 20",
        _BODY,
        {"mcv": 2, "rdw": 2},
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


def cases_of(folder: Path, at: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the past cases of a job, and the ones that are scored."""
    job = JOBS[at]
    cases = pd.read_csv(folder / "real/nhanes.csv.gz").query(job.who).dropna(subset=job.columns)
    is_past = cases["year"] < FIRST_SCORED_YEAR
    return cases[is_past], cases[~is_past]


def reflex_job(folder: Path, at: int, seed: int) -> dict:
    warnings.simplefilter("ignore", UserWarning)  # about the table's far-out values
    given = JOBS[at], *cases_of(folder, at), seed
    return {
        "script": script(*given)._asdict(),
        "auto": ours(*given, "auto")._asdict(),
        "confirm": ours(*given, "auto", confirm=True)._asdict(),
        "chart": ours(*given, "chart")._asdict(),
        "tree": {"total": pruned_tree(*given)},
    }


def main() -> None:
    parser = parser_with_jobs(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds real/nhanes.csv.gz")
    given = parser.parse_args()
    runs = [(given.data, at, seed) for at in range(len(JOBS)) for seed in range(SEEDS)]
    done, totals = resumable(reflex_job, runs, given.jobs), []
    for at, job in enumerate(JOBS):
        means = sum(pd.DataFrame(each).T for each in done[at * SEEDS : (at + 1) * SEEDS]) / SEEDS
        past, new = cases_of(given.data, at)
        print(f"\n{job.name}: {len(past):,} past cases, {len(new):,} scored\n{means.round(3)}")
        totals.append(means["total"])
    ratios = pd.DataFrame(totals).div([each["script"] for each in totals], axis=0)
    rows = [[job.name, job.price, *own] for job, own in zip(JOBS, totals, strict=True)]
    rows.append(["Over the script", "", *gmean(ratios).tolist()])
    print_table("Total cost per case", ["Job", "Always test", *ratios.columns], rows)
    print(f"\n`auto` costs at most {ratios['auto'].max():.2f} of the script.")


if __name__ == "__main__":
    main()
