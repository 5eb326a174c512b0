"""The cost benchmark: `auto` against one fixed panel, on ten tables at two price scales."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.runs import print_table, resumable
from benchmarks.scores import score_of_seeds
from benchmarks.tables import ERROR_COSTS, TEN, load, parser_with_data
from probewise.learn import AcquisitionClassifier
from probewise.learn.evaluation.figures import calibration

SCALES = (0.1, 1.0)
SEEDS = 5
WITH_TURNEYS_PRICES = ("heart", "hepatitis", "pima", "thyroid", "bupa")
COMPARED = ("auto", "fixed-panel", "svm-linear", "all")


def cost(folder: Path, policy: str, name: str, scale: float | None, seed: int) -> dict:
    """Without a scale, the prices are Turney's."""
    table = load(folder, name)
    X_train, X_test, y_train, y_test = table.halves(seed, priced_only=scale is None)
    prices = table.turney if scale is None else table.random_prices(seed, scale)
    errors = ERROR_COSTS if set(table.y) == {0, 1} else dict.fromkeys(table.y, 400)
    started = time.perf_counter()
    model = AcquisitionClassifier(
        prices, errors, policy, blank="unobtainable", random_state=seed
    ).fit(X_train, y_train)
    seconds, run = time.perf_counter() - started, model.simulate(X_test, y_test)
    truth = model.classes_.searchsorted(y_test)
    return {
        "cost": run.mean_total_cost,
        "seconds": seconds,
        "stated": run.probabilities.round(5).tolist(),
        "truth": truth.tolist(),
    }


def calibration_error(results: list[dict]) -> float:
    stated, truth = (
        np.concatenate([result[key] for result in results]) for key in ("stated", "truth")
    )
    return calibration(stated, truth, np.ones(len(truth)))["error"]


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--policy", default="auto")
    parser.add_argument("--first-seed", type=int, default=0, help="the benchmark is 0")
    parser.add_argument("--score-only", action="store_true")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + SEEDS)

    def costs_of(policy: str) -> tuple[list[dict], np.ndarray]:
        jobs = [
            (given.data, policy, *cell, seed) for cell in product(TEN, SCALES) for seed in seeds
        ]
        results = resumable(cost, jobs, given.jobs)
        return results, np.reshape(
            [each["cost"] for each in results], (len(TEN), len(SCALES), SEEDS)
        )

    (results, by_seed), (_, panel) = costs_of(given.policy), costs_of("fixed-panel")
    costs = by_seed.mean(axis=2)
    ratios = costs / panel.mean(axis=2)
    each = len(SCALES) * SEEDS
    gaps = [calibration_error(results[at : at + each]) for at in range(0, len(results), each)]
    header = [
        "Set",
        *(f"{what} at {scale:g}" for scale in SCALES for what in ("Cost", "Ratio")),
        "Calibration error",
    ]
    rows = [
        [name, *np.column_stack([costs[i], ratios[i]]).ravel(), f"{gaps[i]:.3f}"]
        for i, name in enumerate(TEN)
    ]
    print_table(
        f"`{given.policy}`: cost per case, and its ratio to the fixed panel's", header, rows
    )

    if not given.score_only:
        others = [*((name, None) for name in WITH_TURNEYS_PRICES), *product(["steel"], SCALES)]
        jobs = [
            (given.data, policy, *other, s)
            for other in others
            for policy in COMPARED
            for s in seeds
        ]
        means = np.reshape(
            [r["cost"] for r in resumable(cost, jobs, given.jobs)], (len(others), -1, SEEDS)
        ).mean(axis=2)
        rows = [
            [name, "Turney's" if scale is None else f"scale {scale:g}", *row]
            for (name, scale), row in zip(others, means, strict=True)
        ]
        print_table(
            "Real prices, and seven labels", ["Set", "Prices", *(f"`{p}`" for p in COMPARED)], rows
        )
    print(
        f"\nScore {score_of_seeds(by_seed, panel)} against `fixed-panel` on the same seeds; "
        f"worst cell {ratios.max():.2f}; mean calibration error {np.mean(gaps):.3f}"
    )
    if given.first_seed == 0:  # the supplied figures are of these seeds, and say nothing of others
        supplied = pd.read_csv(given.data / "reference-costs.csv", index_col=["set", "scale"])
        means = supplied.loc[list(product(TEN, SCALES)), "fixed_panel"].to_numpy()
        reference = np.broadcast_to(means.reshape(*costs.shape, 1), by_seed.shape)
        print(f"Score {score_of_seeds(by_seed, reference)} against the supplied fixed panel")


if __name__ == "__main__":
    main()
