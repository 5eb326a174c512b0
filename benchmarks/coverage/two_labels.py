"""Maximum miss rates on both labels at once, so tight that the balance between them matters."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.runs import print_table, results_by_row
from probewise.errors import InputError
from probewise.learn import AcquisitionClassifier

RUNS = 100
ROWS, NEW_CASES = 700, 20_000
PRICES, SHIFTS = {"a": 0, "b": 2.25, "c": 9}, [0.8, 1.5, 2]
MAXIMA = {
    "10% and 25%": {"sick": 0.1, "well": 0.25},
    "15% and 15%": {"sick": 0.15, "well": 0.15},
}


def draw(size: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    is_sick = rng.random(size) < 0.27
    X = pd.DataFrame(rng.normal(np.outer(is_sick, SHIFTS)), columns=list(PRICES))
    return X, np.where(is_sick, "sick", "well")


def train_to_both(row: str, seed: int) -> dict:
    warnings.simplefilter("ignore", UserWarning)
    maxima, rng = MAXIMA[row], np.random.default_rng([seed, 13])
    model = AcquisitionClassifier(PRICES, {"sick": 150, "well": 30}, max_miss=maxima)
    try:
        model.set_params(random_state=seed).fit(*draw(ROWS, rng))
    except InputError:
        return {"refused": True, "exceeded": False}
    X, y = draw(NEW_CASES, rng)
    run = model.simulate(X, y)
    is_missed = (run.labels != y) & ~run.referred
    exceeded = any(is_missed[y == label].mean() > most for label, most in maxima.items())
    return {"refused": False, "exceeded": bool(exceeded)}


def report(seeds: range, processes: int) -> None:
    results = results_by_row(train_to_both, MAXIMA, seeds, processes)
    rows = [
        [row, len(runs), runs["refused"].sum(), runs["exceeded"].sum()]
        for row, runs in results.items()
    ]
    print_table("Two labels", ["Maxima", "Runs", "Refused", "Either is exceeded"], rows)
