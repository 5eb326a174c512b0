"""The bound on misses, for one fixed model on many histories with weights or groups."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.panels import Cases
from benchmarks.runs import print_table, results_by_row
from probewise.learn import AcquisitionClassifier
from probewise.learn.estimator import model_of
from probewise.terms.blanks import NOT_ORDERED
from probewise.training.labels import rows_for_problem
from probewise.training.past_table import PastTable
from probewise.training.replay.cases import Replay, WeightedReplay
from probewise.training.tuning.scoring import Scorer

RUNS = 200


class Design(NamedTuple):
    """A free screen flags suspects, who all get an assay. It is 0 for the well, and 5 for the
    suspect sick."""

    cases: int
    tested: float  # the share of the others who get the assay
    quiet_assay: float  # its mean for the sick who are no suspects
    limit: float  # to which the model is trained, on a complete table
    samples: int = 1  # of each patient, which differ little


DESIGNS = {
    "Complete": Design(4000, 1, 1.5, 0.08),
    "A tenth of the others tested": Design(4000, 0.1, 1.5, 0.08),
    "The same, with rare misses": Design(4000, 0.1, 3, 0.025),
    "The same, on 1,000 cases": Design(1000, 0.1, 3, 0.025),
    "Five samples a patient": Design(1000, 1, 3, 0.025, samples=5),
}


def draw(design: Design, size: int, rng: np.random.Generator) -> Cases:
    patients = size // design.samples
    is_sick = rng.random(patients) < 0.3
    is_suspect = rng.random(patients) < np.where(is_sick, 0.85, 0.3)
    level = np.where(is_sick, np.where(is_suspect, 5, design.quiet_assay), 0)
    level = np.repeat(level + 0.95 * rng.normal(size=patients), design.samples)
    X = pd.DataFrame(
        {
            "screen": np.repeat(np.where(is_suspect, "suspect", "quiet"), design.samples),
            "assay": level + np.sqrt(1 - 0.95**2) * rng.normal(size=size),
        }
    )
    return X, np.repeat(np.where(is_sick, "sick", "well"), design.samples)


@cache
def model_and_miss_rate(design: Design) -> tuple[AcquisitionClassifier, float]:
    rng, single = np.random.default_rng(9), design._replace(samples=1)
    model = AcquisitionClassifier(
        {"screen": 0, "assay": 5}, 100, "all", max_miss={"sick": design.limit}, random_state=0
    ).fit(*draw(single, 4000, rng))
    X, y = draw(single, 400_000, rng)
    labels = model.simulate(X[y == "sick"], y[y == "sick"]).labels
    return model, float(np.mean(labels != "sick"))


def score_history(name: str, seed: int) -> dict:
    design, rng = DESIGNS[name], np.random.default_rng([seed, 10])
    estimator, truth = model_and_miss_rate(design)
    X, y = draw(design, design.cases, rng)
    X.loc[(X["screen"] == "quiet") & (rng.random(len(X)) >= design.tested), "assay"] = np.nan
    groups = np.arange(len(X)) // design.samples if design.samples > 1 else None
    model = model_of(estimator)
    table = PastTable.of(model.problem, *rows_for_problem(model.problem, X, y), NOT_ORDERED)
    sick, replay = model.problem.labels.index("sick"), Replay.of(model, table)
    found = WeightedReplay(replay, table, groups).sample.rate(y == "sick", replay.given == sick)
    return {
        "truth": truth,
        "bound": Scorer(table, groups).misses(model)[sick].bound(0.95),
        "interval_fails": not found["low"] <= 1 - truth <= found["high"],
    }


def report(seeds: range, processes: int) -> None:
    rows = [
        [
            name,
            f"{runs['truth'].mean():.1%}",
            (runs["bound"] < runs["truth"]).sum(),
            f"{runs['bound'].median():.1%}",
            runs["interval_fails"].sum(),
        ]
        for name, runs in results_by_row(score_history, DESIGNS, seeds, processes).items()
    ]
    header = ["History", "True miss rate", "Bound fails", "Median bound"]
    title = f"Weights and groups, in {len(seeds)} histories"
    print_table(title, [*header, "Sensitivity's interval fails"], rows)
